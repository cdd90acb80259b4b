"""Differentiable RMSNorm."""

from typing import Any

import torch
from torch import Tensor

from ..kernels import rms_norm, rms_norm_grad
from ..kernels.arguments import statistics_shape
from .differentiable import Function, Opaque, differentiable
from .vendor import COMPILED, vendor_wins

# Without these, which came with PyTorch 2.9, only an NPU has a vendor's call that gives or takes rstd.
_HAS_FUSED = hasattr(torch.ops.aten, "_fused_rms_norm_backward")


def prefers_vendor(x: Tensor, weight: Tensor, vendor: str) -> bool:
    return vendor_wins("rms_norm", x, weight.shape, weight, vendor)


def vendors_call(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """The one that the tuner timed, with its own backward pass."""
    if x.device.type == "npu":
        y: Tensor = torch.ops.npu.npu_rms_norm(x, weight, epsilon=eps)[0]
        return y
    return torch.nn.functional.rms_norm(x, list(weight.shape), weight, eps)


def _rms_norm(x: Tensor, weight: Tensor, eps: float, vendor: str) -> tuple[Tensor, Tensor]:
    on_npu = x.device.type == "npu"
    if vendor == COMPILED and (on_npu or _HAS_FUSED) and prefers_vendor(x, weight, vendor):
        if on_npu:
            y, rstd = torch.ops.npu.npu_rms_norm(x, weight, epsilon=eps)
        else:
            y, rstd = torch.ops.aten._fused_rms_norm(x, weight.shape, weight, eps)
        return y.contiguous(), rstd.float().reshape(statistics_shape(x, weight.ndim))
    y, rstd = rms_norm(x, weight, eps)
    return y, rstd


def _fake(x: Tensor, weight: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(statistics_shape(x, weight.ndim), dtype=torch.float32)


def _rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor, vendor: str) -> tuple[Tensor, Tensor]:
    on_npu = x.device.type == "npu"
    has_vendor = on_npu or (x.is_cuda and _HAS_FUSED and x.dtype == weight.dtype)
    if not (has_vendor and vendor_wins("rms_norm_grad", x, weight.shape, weight, vendor)):
        dx, dweight = rms_norm_grad(dy, x, rstd, weight)
    elif on_npu:
        dx, dweight = torch.ops.npu.npu_rms_norm_backward(dy, x, weight, rstd)
    else:
        dx, dweight = torch.ops.aten._fused_rms_norm_backward(dy, x, weight.shape, rstd, weight, [True, True])
    return dx.contiguous(), dweight.to(weight.dtype)


def _fake_grad(dy: Any, x: Tensor, rstd: Any, weight: Tensor, vendor: str) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), weight.new_empty(weight.shape)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    x, weight, _, ctx.vendor = inputs
    ctx.save_for_backward(x, output[1], weight)


def _backward(ctx: Any, dy: Tensor, run: Function) -> tuple[Tensor | None, ...]:
    return *run(dy, *ctx.saved_tensors, ctx.vendor), None, None


apply = differentiable(Opaque(_rms_norm, _fake), _save, _backward, Opaque(_rms_norm_grad, _fake_grad))
