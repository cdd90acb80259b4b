"""Takes the place of torch_npu in a child process."""

from tests.support.standin import device, profiler  # noqa: F401 (the module offers it)

device.install("npu")
