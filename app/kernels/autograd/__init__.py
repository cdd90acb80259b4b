"""What makes the kernels known to PyTorch's autograd, tracers and compilers."""
