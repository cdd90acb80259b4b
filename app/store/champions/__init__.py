"""Champions: what is served, its history, and its overrides."""
