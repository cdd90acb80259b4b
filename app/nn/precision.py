"""PyTorch's own choices of precision, which a drop-in must share."""

import torch

RMS_EPS = torch.finfo(torch.float32).eps
"""For `eps=None`: that of the type which the norm is computed in."""

_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA", "npu": "AutocastPrivateUse1"}


def widened(x: torch.Tensor, operator: str = "layer_norm") -> torch.Tensor:
    """`x` in fp32, if autocast would run this operator of PyTorch's so."""
    if not torch._C._is_any_autocast_enabled() or x.dtype not in (torch.float16, torch.bfloat16):
        return x
    kind = x.device.type
    return x.float() if torch.is_autocast_enabled(kind) and _is_cast(operator, kind) else x


def _is_cast(operator: str, kind: str) -> bool:
    """The lists differ between devices, and between releases of PyTorch and torch_npu."""
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{operator}", _AUTOCAST_KEYS[kind])


torch.compiler.assume_constant_result(_is_cast)  # type: ignore[no-untyped-call]
