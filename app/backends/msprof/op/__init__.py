"""The method `op`: each launch timed by `msprof op`."""
