"""The search, the race and suites."""
