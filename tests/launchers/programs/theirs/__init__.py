"""A package that knows nothing of tiletune."""
