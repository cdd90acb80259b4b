"""The nightly run: time the champions again, find regressions, and tune what is worth it."""
