"""Takes the place of torch_npu in a child process."""

from tests.support.standin import device

device.install("npu")
