"""Which of the tried configs wins."""
