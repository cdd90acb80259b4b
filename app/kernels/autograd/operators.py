"""A function on plain tensors, made into one that PyTorch can trace, transform and differentiate."""

import inspect
from collections.abc import Sequence
from typing import Any, get_args, get_type_hints

import torch
from torch import Tensor

from .context import AUTOGRAD, LAUNCH, has_tangent, in_place_of, is_transformed, needs_gradient, route
from .derivatives import Derivatives, Function, autograd_function, not_differentiable

_LIBRARY: Any = torch.library.Library("tiletune_kernels", "FRAGMENT")  # type: ignore[no-untyped-call]
_SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    bool: "bool",
    int: "int",
    float: "float",
    str: "str",
    Sequence[bool]: "bool[]",
    int | Sequence[int]: "SymInt[]",
}


def with_operator(name: str, function: Function, fake: Function, derivatives: Derivatives | None) -> Function:
    """`function`, and behind it the custom operator of that name, whose schema is its annotations.

    A graph holds the operator and not its launches, so each run asks the dispatcher. An eager call avoids
    the operator, whose dispatch costs the host more than a small kernel costs the device.
    """
    parameters = inspect.signature(function).parameters
    names = list(parameters)
    defaults = {key: one.default for key, one in parameters.items() if one.default is not one.empty}
    differentiated = autograd_function(name, names, defaults, derivatives)
    operator = _define(name, function, fake, differentiated, derivatives)
    shapes = [key for key, hint in get_type_hints(function).items() if hint == int | Sequence[int]]

    def listed(key: str, value: Any) -> Any:
        """A schema has no type for one size or several."""
        return [value] if key in shapes and not isinstance(value, Sequence) else value

    def call(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        way = route(values)
        if way == LAUNCH:
            return function(*args, **kwargs)
        if way == AUTOGRAD:
            return differentiated(function, args, kwargs, *values)
        if derivatives is not None and is_transformed():
            return derivatives.formula(*args, **kwargs)
        args = (*map(listed, names, args), *args[len(names) :])
        return operator(*args, **{key: listed(key, value) for key, value in kwargs.items()})

    return in_place_of(function, call)


def _define(
    name: str, function: Function, fake: Function, differentiated: Function, derivatives: Derivatives | None
) -> Function:
    """Not `torch.library.custom_op`, whose operators drop a forward-mode tangent in silence."""
    _LIBRARY.define(name + _schema(function), tags=(torch.Tag.pt2_compliant_tag,))
    operator: Function = getattr(torch.ops.tiletune_kernels, name).default

    def below_autograd(*args: Any, **kwargs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args, **kwargs)

    def with_autograd(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values())
        is_needed = needs_gradient(values)
        if is_transformed():
            if derivatives is not None:
                return derivatives.formula(*args, **kwargs)
            if has_tangent(values) or (is_needed and torch._C._are_functorch_transforms_active()):
                raise not_differentiable(name)
        if is_needed:
            return differentiated(below_autograd, args, kwargs, *values)
        return below_autograd(*args, **kwargs)

    _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    _LIBRARY.impl(name, with_autograd, "Autograd")
    if derivatives is not None:  # Otherwise `vmap` calls the operator for each sample.
        _LIBRARY.impl(name, derivatives.formula, "FuncTorchBatched")
    torch.library.register_fake(f"{_LIBRARY.ns}::{name}", fake, lib=_LIBRARY)
    return operator


def _schema(function: Function) -> str:
    """An output that was not asked for is an undefined tensor, as in PyTorch's own operators."""
    hints, parameters = get_type_hints(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        default = list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default
        spelled = "" if default is parameter.empty else f"={default!r}"
        parameters.append(f"{_SCHEMA_TYPES[hints[name]]} {name}{spelled}")
    outputs = get_args(hints["return"])
    if ... in outputs:
        returns = ", ".join("Tensor" for _ in inspect.unwrap(function).__globals__["OUTPUTS"])
    else:
        returns = ", ".join(["Tensor"] * max(1, len(outputs)))
    return f"({', '.join(parameters)}) -> ({returns})"
