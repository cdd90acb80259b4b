"""Differentiable RMSNorm, whose two passes each run our kernel or the vendor's."""

import math

import torch
from torch import Tensor

from ..kernels.arguments import statistics_shape
from ..kernels.autograd import formulas
from ..kernels.autograd.context import LAUNCH, is_first_order, route
from ..kernels.autograd.derivatives import Derivatives, Gradients, Saved
from ..kernels.autograd.operators import with_operator
from ..kernels.autograd.shapes import without_launches
from ..kernels.ops.rms_norm import rms_norm
from ..kernels.ops.rms_norm_grad import rms_norm_grad
from ..kernels.remembered import remembered
from . import pytorch
from .arguments import last_axes
from .fallback import suits_norm
from .vendor import COMPILED, vendor_wins

# Without these, which came with PyTorch 2.9, only an NPU has a vendor's call that gives or takes rstd.
_HAS_FUSED = hasattr(torch.ops.aten, "_fused_rms_norm_backward")
_CHOSEN = "chosen"
"""In place of a `Vendor`, once the vendor's call has won."""

_forward_kernel, _backward_kernel = remembered(rms_norm), remembered(rms_norm_grad)


def apply(x: Tensor, weight: Tensor, eps: float, vendor: str, unit_offset: bool = False) -> Tensor:
    """For tensors that suit the kernels."""
    shape = last_axes(x, weight.shape)
    if not suits_norm(x, math.prod(shape), eps):
        return pytorch.rms_norm(x, list(shape), weight, eps, unit_offset)
    y: Tensor = _forward(x, weight, float(eps), vendor, unit_offset)[0]
    return y


def prefers_vendor(x: Tensor, weight: Tensor, vendor: str) -> bool:
    return vendor_wins("rms_norm", x, weight.shape, weight, vendor)


def vendors_call(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """The one that the tuner timed, with its own backward pass."""
    if x.device.type != "npu":
        return torch.nn.functional.rms_norm(x, list(weight.shape), weight, eps)
    if route((x, weight)) != LAUNCH:  # Alone, torch_npu's operator has no second derivative.
        return apply(x, weight, eps, _CHOSEN)
    y: Tensor = torch.ops.npu.npu_rms_norm(x, weight, epsilon=eps)[0]
    return y


def _rms_norm(
    x: Tensor, weight: Tensor, eps: float, vendor: str, unit_offset: bool = False
) -> tuple[Tensor, Tensor]:
    if unit_offset:
        return _forward_kernel(x, weight, eps, unit_offset=True)
    if vendor != _CHOSEN and not (vendor == COMPILED and _has_won(x, weight)):
        return _forward_kernel(x, weight, eps)
    if x.device.type == "npu":
        y, rstd = torch.ops.npu.npu_rms_norm(x, weight, epsilon=eps)
    else:
        y, rstd = torch.ops.aten._fused_rms_norm(x, weight.shape, weight, eps)
    return y.contiguous(), rstd.float().reshape(statistics_shape(x, weight.ndim))


def _has_won(x: Tensor, weight: Tensor) -> bool:
    return (_HAS_FUSED or x.device.type == "npu") and prefers_vendor(x, weight, COMPILED)


def _fake(x: Tensor, weight: Tensor, eps: float, vendor: str, unit_offset: bool = False) -> object:
    return without_launches(rms_norm)(x, weight, eps)


def _formula(x: Tensor, weight: Tensor, eps: float, vendor: str, unit_offset: bool = False) -> object:
    return formulas.rms_norm(x, weight, eps, unit_offset=unit_offset)


def _rms_norm_grad(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor, vendor: str) -> tuple[Tensor, Tensor]:
    on_npu = x.device.type == "npu"
    has_vendor = on_npu or (x.is_cuda and _HAS_FUSED and x.dtype == weight.dtype)
    if vendor != _CHOSEN and not (
        has_vendor and vendor_wins("rms_norm_grad", x, weight.shape, weight, vendor)
    ):
        dx, dweight = _backward_kernel(dy, x, rstd, weight)
    elif on_npu:
        dx, dweight = torch.ops.npu.npu_rms_norm_backward(dy, x, weight, rstd)
    else:
        dx, dweight = torch.ops.aten._fused_rms_norm_backward(dy, x, weight.shape, rstd, weight, [True, True])
    return dx.contiguous(), dweight.to(weight.dtype)


def _fake_grad(dy: Tensor, x: Tensor, rstd: Tensor, weight: Tensor, vendor: str) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), weight.new_empty(weight.shape)


def _backward(saved: Saved, dy: Tensor | None, drstd: Tensor | None) -> Gradients:
    if not is_first_order(dy, drstd):
        return saved.through(_formula, dy, drstd)
    call = saved.arguments
    gain = formulas.gain(call["weight"], call["unit_offset"])
    dx, dweight = _gradients(dy, call["x"], saved.outputs[0], gain, call["vendor"])
    return {"x": dx, "weight": dweight}


_forward = with_operator("tiletune::rms_norm", _rms_norm, _fake, Derivatives(_formula, _backward, keeps=(1,)))
_gradients = with_operator("tiletune::rms_norm_grad", _rms_norm_grad, _fake_grad)
