"""A call of a user's function: its key, its description, and making it again."""
