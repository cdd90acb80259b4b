"""The method `trace`: a whole batch timed in one run of `torch_npu.profiler`."""
