"""One definition of a differentiable operator, for eager mode and for `torch.compile`."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable

Function = Callable[..., Any]


class Opaque:
    """A function that `torch.compile` calls without tracing, so that each call asks the dispatcher."""

    def __init__(self, function: Function, fake: Function) -> None:
        self.eager = function
        name = f"tiletune::{function.__name__.lstrip('_')}"
        self.traced = torch.library.custom_op(name, function, mutates_args=())
        self.traced.register_fake(fake)


def differentiable(
    forward: Opaque, save: Function, backward: Function, gradient: Opaque | None
) -> Callable[..., torch.Tensor]:
    """`forward` returns a tensor, or a tuple of which only the first has a gradient and reaches the caller.

    `save(ctx, inputs, output)` is PyTorch's `setup_context`. `backward(ctx, dy, run)` returns a gradient
    for each input, and calls `gradient` as `run`. Eager calls avoid the custom operator, whose dispatch
    costs the host more than a small kernel costs the device.
    """
    run_eager, run_traced = (gradient.eager, gradient.traced) if gradient else (None, None)

    class Eager(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = forward.eager(*inputs)
            save(ctx, inputs, output)
            return _owned(output)

        @staticmethod
        @once_differentiable
        def backward(ctx: Any, dy: torch.Tensor) -> Any:
            return backward(ctx, dy, run_eager)

    forward.traced.register_autograd(lambda ctx, dy, *_: backward(ctx, dy, run_traced), setup_context=save)
    apply: Function = Eager.apply
    traced, eager = forward.traced, forward.eager

    def call(*inputs: Any) -> Any:
        if torch.compiler.is_compiling():
            return _first(traced(*inputs))
        if torch.is_grad_enabled() and any(getattr(value, "requires_grad", False) for value in inputs):
            return apply(*inputs)
        return _owned(eager(*inputs))

    return call


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, tuple) else output


def _owned(output: Any) -> Any:
    """A kernel's result is a view of its flat buffer, which autograd would not let be changed in place."""
    return _first(output).detach()
