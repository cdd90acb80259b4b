"""The ways to check and time a config: msprof, cuda and offline."""
