"""Workers, jobs and nightly runs."""
