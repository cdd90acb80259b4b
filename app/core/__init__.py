"""The terms that every layer shares. Standard library only."""
