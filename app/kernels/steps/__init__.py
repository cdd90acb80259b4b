"""The `triton.jit` bodies that operators share."""
