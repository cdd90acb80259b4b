"""The compile screen and the estimate."""
