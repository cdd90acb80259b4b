"""Differentiable LayerNorm, whose two passes each run our kernel or the vendor's."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..kernels.autograd import formulas
from ..kernels.autograd.context import is_first_order
from ..kernels.autograd.derivatives import Derivatives, Gradients, Saved
from ..kernels.autograd.operators import with_operator
from ..kernels.autograd.shapes import without_launches
from ..kernels.ops.layer_norm import layer_norm
from ..kernels.ops.layer_norm_grad import layer_norm_grad
from ..kernels.remembered import remembered
from .arguments import last_axes, wrong_shape
from .fallback import suits_norm
from .vendor import COMPILED, vendor_wins

_forward_kernel, _backward_kernel = remembered(layer_norm), remembered(layer_norm_grad)


def apply(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> Tensor:
    """For tensors that suit the kernels."""
    shape = last_axes(x, shape)
    # The kernel would take parameters of more or fewer axes, which PyTorch refuses.
    if weight is not None and weight.shape != shape:
        raise wrong_shape("weight", weight, shape)
    if bias is not None and bias.shape != shape:
        raise wrong_shape("bias", bias, shape)
    is_mixed = weight is not None and bias is not None and weight.dtype != bias.dtype
    if is_mixed or not suits_norm(x, math.prod(shape), eps):
        return torch.nn.functional.layer_norm(x, shape, weight, bias, eps)
    y: Tensor = _forward(x, weight, bias, shape, float(eps), vendor)[0]
    return y


def prefers_vendor(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, vendor: str
) -> bool:
    parameter = bias if weight is None else weight
    return vendor_wins(
        "layer_norm", x, shape, parameter, vendor, has_weight=weight is not None, has_bias=bias is not None
    )


def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> tuple[Tensor, Tensor, Tensor]:
    if vendor == COMPILED and prefers_vendor(x, shape, weight, bias, vendor):
        y, mean, rstd = torch.native_layer_norm(x, shape, weight, bias, eps)
        return y.contiguous(), mean.float(), rstd.float()
    return _forward_kernel(x, shape, weight, bias, eps)


def _fake(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> object:
    return without_launches(layer_norm)(x, shape, weight, bias, eps)


def _formula(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> object:
    return formulas.layer_norm(x, shape, weight, bias, eps)


def _layer_norm_grad(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None,
    shape: Sequence[int], mask: Sequence[bool], vendor: str,
) -> list[Tensor]:  # fmt: skip
    """Those of dx, dweight and dbias that `mask` asks for."""
    spelled = "".join("01"[flag] for flag in mask)
    if weight is not None and vendor_wins("layer_norm_grad", x, shape, weight, vendor, output_mask=spelled):
        # PyTorch's statistics are like the parameters on the CPU. Of the bias it reads only the shape.
        statistics = (one.to(weight.dtype) if x.is_cpu else one for one in (mean, rstd))
        found = torch.ops.aten.native_layer_norm_backward(dy, x, shape, *statistics, weight, weight, mask)
    else:
        found = _backward_kernel(dy, x, mean, rstd, weight, output_mask=mask)
    shapes = x.shape, shape, shape
    return [
        one.contiguous().view(size) for one, size, asked in zip(found, shapes, mask, strict=True) if asked
    ]


def _fake_grad(
    dy: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None,
    shape: Sequence[int], mask: Sequence[bool], vendor: str,
) -> list[Tensor]:  # fmt: skip
    parameter = x if weight is None else weight
    found = x.new_empty(x.shape), parameter.new_empty(shape), parameter.new_empty(shape)
    return [one for one, asked in zip(found, mask, strict=True) if asked]


def _backward(saved: Saved, dy: Tensor | None, *dstatistics: Tensor | None) -> Gradients:
    if not is_first_order(dy, *dstatistics):
        return saved.through(_formula, dy, *dstatistics)
    call, names = saved.arguments, ("x", "weight", "bias")
    mask = [name in saved.needs for name in names]
    found = _gradients(dy, call["x"], *saved.outputs, call["weight"], call["shape"], mask, call["vendor"])
    return dict(zip((name for name in names if name in saved.needs), found, strict=True))


_forward = with_operator(
    "tiletune::layer_norm", _layer_norm, _fake, Derivatives(_formula, _backward, keeps=(1, 2))
)
_gradients = with_operator("tiletune::layer_norm_grad", _layer_norm_grad, _fake_grad)
