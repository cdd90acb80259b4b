"""How a function is differentiated, and the one autograd node that does it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo

Function = Callable[..., Any]
Gradients = Mapping[str, Tensor | None]


@dataclass(frozen=True)
class Derivatives:
    formula: Function
    """The function in PyTorch's own operations, with the same parameters. It gives every derivative."""
    backward: Callable[..., Gradients] | None = None
    """A faster way. It takes the `Saved` call and each output's gradient or None."""
    keeps: tuple[int, ...] = ()
    """The outputs that `backward` needs, by position."""
    reads: Callable[[str, Tensor], bool] = lambda name, tensor: True
    """Whether it needs an input. One that it does not may be freed or overwritten."""


@dataclass
class Saved:
    """A call, as its backward pass sees it."""

    arguments: dict[str, Any]
    outputs: Sequence[Tensor]
    needs: Collection[str]

    @_disable_dynamo  # Compiled autograd would split it, and lose the gradients.
    def through(self, formula: Function, *gradients: Tensor | None) -> Gradients:
        """The gradients of the arguments, by running `formula` on them again."""
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            inputs = {name: _alias(self.arguments[name]) for name in self.needs}
            results = _as_tuple(formula(**self.arguments | inputs))
        pairs = [
            (y, dy) for y, dy in zip(results, gradients, strict=True) if dy is not None and y.requires_grad
        ]
        if not pairs or not inputs:
            return {}
        ys, dys = zip(*pairs, strict=True)
        found = torch.autograd.grad(ys, [*inputs.values()], dys, create_graph=create_graph, allow_unused=True)
        return dict(zip(inputs, found, strict=True))


def _alias(x: Tensor) -> Tensor:
    """Keeps a derivative partial where one argument is another, or was computed from it."""
    # Compiled autograd hands saved tensors over without their history.
    return x.view_as(x) if x.requires_grad else x.detach().requires_grad_()


def autograd_function(
    name: str, parameters: Sequence[str], defaults: Mapping[str, Any], derivatives: Derivatives | None
) -> Function:
    """Takes what runs the call, its positional and keyword arguments, and then all their values."""

    def forward(ctx: Any, run: Function, args: Any, kwargs: Any, *values: Any) -> Any:
        result = run(*args, **kwargs)
        ctx.set_materialize_grads(False)
        ctx.names = (*parameters[: len(args)], *kwargs)
        given = dict(zip(ctx.names, values, strict=True))
        tensors = {key: value for key, value in given.items() if isinstance(value, Tensor)}
        if derivatives is None:
            ctx.layouts = {key: (tensor.shape, tensor.dtype) for key, tensor in tensors.items()}
        else:
            ctx.constants = {key: value for key, value in {**defaults, **given}.items() if key not in tensors}
            ctx.kept = [key for key, tensor in tensors.items() if derivatives.reads(key, tensor)]
            outputs = [_as_tuple(result)[position] for position in derivatives.keeps]
            ctx.save_for_backward(*map(tensors.get, ctx.kept), *outputs)
        return result

    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = [key for key, needed in zip(ctx.names, ctx.needs_input_grad[3:], strict=True) if needed]
        first = next((one for one in gradients if one is not None), None)
        found: Gradients
        if first is None:
            found = {}
        elif derivatives is None:
            found = {key: _no_gradient(first, name, *ctx.layouts[key]) for key in needs}
        else:
            tensors = ctx.saved_tensors  # Once: a checkpoint lets each be unpacked only once.
            arguments = ctx.constants | dict(zip(ctx.kept, tensors, strict=False))
            saved = Saved(arguments, tensors[len(ctx.kept) :], needs)
            if derivatives.backward is None:
                found = saved.through(derivatives.formula, *gradients)
            else:
                found = derivatives.backward(saved, *gradients)
        return None, None, None, *(found.get(key) if key in needs else None for key in ctx.names)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    node: Any = type(f"Tiletune{name.title().replace('_', '')}", (torch.autograd.Function,), members)
    apply: Function = node.apply
    return apply


def not_differentiable(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"tiletune.kernels.{name} has no derivative; call it under torch.no_grad(), or detach its inputs"
    )


@torch.library.custom_op(
    "tiletune::no_gradient",
    mutates_args=(),
    schema="(Tensor gradient, str name, SymInt[] shape, ScalarType dtype) -> Tensor",
)
def _no_gradient(gradient: Tensor, name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An operator, so that a compiled graph fails only if its backward pass is really run."""
    raise not_differentiable(name)


_no_gradient.register_fake(lambda gradient, name, shape, dtype: gradient.new_empty(shape, dtype=dtype))


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)
