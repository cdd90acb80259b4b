"""Differentiable LayerNorm."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import layer_norm, layer_norm_grad
from ..kernels.arguments import has_flags, statistics_shape
from .differentiable import Function, Opaque, differentiable
from .vendor import COMPILED, vendor_wins


def prefers_vendor(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, vendor: str
) -> bool:
    parameter = bias if weight is None else weight
    return vendor_wins("layer_norm", x, shape, parameter, vendor, **has_flags(weight=weight, bias=bias))


def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Sequence[int], eps: float, vendor: str
) -> tuple[Tensor, Tensor, Tensor]:
    if vendor == COMPILED and prefers_vendor(x, shape, weight, bias, vendor):
        y, mean, rstd = torch.native_layer_norm(x, shape, weight, bias, eps)
        return y.contiguous(), mean.float(), rstd.float()
    y, mean, rstd = layer_norm(x, shape, weight, bias, eps)
    return y, mean, rstd


def _fake(x: Tensor, weight: Any, bias: Any, shape: Sequence[int], *_: Any) -> tuple[Tensor, ...]:
    mean = x.new_empty(statistics_shape(x, len(shape)), dtype=torch.float32)
    return x.new_empty(x.shape), mean, torch.empty_like(mean)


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
        found = layer_norm_grad(dy, x, mean, rstd, weight, output_mask=mask)
    shapes = x.shape, shape, shape
    return [
        one.contiguous().view(size) for one, size, asked in zip(found, shapes, mask, strict=True) if asked
    ]


def _fake_grad(
    dy: Any, x: Tensor, mean: Any, rstd: Any, weight: Tensor | None, shape: Any, mask: Any, vendor: str
) -> list[Tensor]:
    parameter = x if weight is None else weight
    found = x.new_empty(x.shape), parameter.new_empty(shape), parameter.new_empty(shape)
    return [one for one, asked in zip(found, mask, strict=True) if asked]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    x, weight, _, ctx.shape, _, ctx.vendor = inputs
    ctx.save_for_backward(x, *output[1:], weight)


def _backward(ctx: Any, dy: Tensor, run: Function) -> tuple[Tensor | None, ...]:
    mask = list(ctx.needs_input_grad[:3])
    found = iter(run(dy, *ctx.saved_tensors, ctx.shape, mask, ctx.vendor))
    return *(next(found) if asked else None for asked in mask), None, None, None


apply = differentiable(Opaque(_layer_norm, _fake), _save, _backward, Opaque(_layer_norm_grad, _fake_grad))
