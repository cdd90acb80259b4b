"""Differentiable softmax and log-softmax."""

from typing import Any

from torch import Tensor

from ..kernels import log_softmax, softmax, softmax_grad
from .differentiable import Function, Opaque, differentiable


def _softmax(x: Tensor, dim: int, log: bool) -> Tensor:
    y: Tensor = (log_softmax if log else softmax)(x, dim)
    return y.contiguous()


def _softmax_grad(y: Tensor, dy: Tensor, dim: int, log: bool) -> Tensor:
    dx: Tensor = softmax_grad(y, dy, dim, log=log)
    return dx.contiguous()


def _fake(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


def _save(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, ctx.dim, ctx.log = inputs
    ctx.save_for_backward(output)


def _backward(ctx: Any, dy: Tensor, run: Function) -> tuple[Tensor | None, ...]:
    return run(*ctx.saved_tensors, dy, ctx.dim, ctx.log), None, None


apply = differentiable(Opaque(_softmax, _fake), _save, _backward, Opaque(_softmax_grad, _fake))
