"""Turns profiles of whole models, from `msprof` or `torch_npu.profiler`, into workloads."""
