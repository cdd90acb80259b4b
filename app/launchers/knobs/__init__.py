"""Knobs that a launcher does not take as keywords: finding them, and setting them without an edit."""
