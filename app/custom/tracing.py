"""A decorated call while `torch.compile` traces it. The config is looked up once, as a constant."""

import sys
from collections.abc import Callable
from typing import Any

from .tuned import Settings

_TENSOR = "tensor"
_lookups: list[Callable[[tuple[Any, ...], dict[str, Any], Any], Settings]] = []


def enrol(lookup: Callable[[tuple[Any, ...], dict[str, Any], Any], Settings]) -> int:
    """A number for it, since only constants can be handed out of a trace."""
    _lookups.append(lookup)
    return len(_lookups) - 1


def settings(torch: Any, number: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Settings:
    """This is traced. A graph with dynamic sizes serves every row count, so it gets the default."""
    is_static = torch.fx.experimental.symbolic_shapes.has_static_value
    constants, device, has_symbols = [], None, False
    for value in (*args, *kwargs.values()):
        if isinstance(value, torch.Tensor):
            device = device or value.device
            numbers = [*value.shape, *value.stride()]
            known = [int(one) if is_static(one) else 2 for one in numbers]
            constants.append((_TENSOR, tuple(known[: value.ndim]), tuple(known[value.ndim :]), value.dtype))
        elif isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
            numbers = [] if isinstance(value, (bool, float, torch.SymFloat)) else [value]
            constants.append((value if is_static(value) else 2 if numbers else 1.0,))
        elif value is None or isinstance(value, (str, torch.dtype)):
            numbers = []
            constants.append((value,))
        else:
            numbers = []
            constants.append(())
        has_symbols = has_symbols or not all([is_static(one) for one in numbers])  # noqa: C419 (traceable)
    return dict(
        _looked_up(number, tuple(constants), len(args), tuple(kwargs), None if has_symbols else device)
    )


def _looked_up(
    number: int, constants: tuple[Any, ...], positional: int, names: tuple[str, ...], device: Any
) -> tuple[tuple[str, Any], ...]:
    torch = sys.modules["torch"]

    def value_of(constant: tuple[Any, ...]) -> object:
        if len(constant) > 1:
            return torch.empty_strided(constant[1], constant[2], dtype=constant[3], device="meta")
        return constant[0] if constant else object()

    values = [value_of(constant) for constant in constants]
    kwargs = dict(zip(names, values[positional:], strict=True))
    return tuple(_lookups[number](tuple(values[:positional]), kwargs, device).items())


# What `torch.compiler.assume_constant_result` does, which would import the compiler into every model.
_looked_up._dynamo_marked_constant = True  # type: ignore[attr-defined]
