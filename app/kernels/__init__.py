"""One plain function per operator, on NPU or CUDA tensors, or CPU tensors under TRITON_INTERPRET=1."""
