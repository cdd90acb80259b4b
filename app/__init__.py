"""Benchmarking and autotuning for Triton norm and softmax kernels on Ascend NPUs."""
