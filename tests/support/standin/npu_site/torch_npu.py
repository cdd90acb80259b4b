"""Takes the place of torch_npu in a child process."""

import torch

from tests.support.standin import device

device.install("npu")


def npu_rms_norm(x, gamma, epsilon=1e-6):
    device.launched("RmsNorm_7f3a_high_performance_30", 48, 9.0)
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon), None
