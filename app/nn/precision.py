"""PyTorch's own choices of precision, which a drop-in must share."""

import torch

RMS_EPS = torch.finfo(torch.float32).eps
"""For `eps=None`: that of the type which the norm is computed in."""


def widened(x: torch.Tensor, on_cpu: bool = False) -> torch.Tensor:
    """Autocast runs LayerNorm, softmax and losses in fp32 on a device, and only the losses on the CPU."""
    kind = x.device.type
    is_cast = (kind in ("npu", "cuda") or (on_cpu and kind == "cpu")) and torch.is_autocast_enabled(kind)
    return x.float() if is_cast and x.dtype in (torch.float16, torch.bfloat16) else x
