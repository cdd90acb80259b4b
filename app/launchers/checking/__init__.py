"""Checking a config of a user's function against its default."""
