"""LayerNorm and RMSNorm of tensors that suit the kernels, with PyTorch's checks.

In eager mode, a vendor's call that was measured faster runs here, with its own backward pass. In a compiled
graph the operator decides at each run.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.compiler import is_compiling

from ..kernels import layer_norm as layer_norm_kernel
from ..kernels import rms_norm as rms_norm_kernel
from ..kernels.autograd.context import LAUNCH, route
from ..kernels.autograd.vendor import CHOSEN, wins, wins_layer_norm
from . import pytorch
from .arguments import last_axes, wrong_shape
from .fallback import suits_norm


def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> Tensor:
    shape = last_axes(x, shape)
    # The kernel would take parameters of more or fewer axes, which PyTorch refuses.
    if weight is not None and weight.shape != shape:
        raise wrong_shape("weight", weight, shape)
    if bias is not None and bias.shape != shape:
        raise wrong_shape("bias", bias, shape)
    if (
        (weight is not None and bias is not None and weight.dtype != bias.dtype)
        or not suits_norm(x, math.prod(shape), eps)
        or (not is_compiling() and wins_layer_norm(x, shape, weight, bias, vendor))
    ):
        return torch.nn.functional.layer_norm(x, shape, weight, bias, eps)
    y: Tensor = layer_norm_kernel(x, shape, weight, bias, float(eps), vendor=_in_effect(vendor))[0]
    return y


def rms_norm(x: Tensor, weight: Tensor, eps: float, vendor: str, unit_offset: bool = False) -> Tensor:
    shape = last_axes(x, weight.shape)
    if not suits_norm(x, math.prod(shape), eps):
        return pytorch.rms_norm(x, list(shape), weight, eps, unit_offset)
    y: Tensor
    if is_compiling() or unit_offset or not wins("rms_norm", x, shape, weight, vendor):
        y = rms_norm_kernel(x, weight, float(eps), unit_offset=unit_offset, vendor=_in_effect(vendor))[0]
    elif x.device.type != "npu":
        y = torch.nn.functional.rms_norm(x, list(shape), weight, eps)
    elif route((x, weight)) == LAUNCH:
        y = torch.ops.npu.npu_rms_norm(x, weight, epsilon=eps)[0]
    else:  # Alone, torch_npu's operator has no second derivative.
        y = rms_norm_kernel(x, weight, float(eps), vendor=CHOSEN)[0]
    return y


def _in_effect(vendor: str) -> str:
    return "graph" if vendor == "auto" and is_compiling() else vendor
