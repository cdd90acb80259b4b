"""One module per operator, or per family that shares its kernels."""
