"""A decorated call while `torch.compile` traces it. The config is looked up once, as a constant."""

import enum
import sys
from collections.abc import Callable
from typing import Any

from .decorated import Settings

GraphLookup = Callable[[tuple[Any, ...], dict[str, Any], Any], Settings]
"""Takes the arguments, with meta tensors, and the device; None for that if no champion may serve."""

lookups: dict[str, GraphLookup] = {}
"""By operator, since only constants can be handed out of a trace."""

_ANY_SIZE = 2


def settings(torch: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Settings:
    """This is traced. A graph with dynamic sizes serves every row count, so it gets the default."""
    from ..kernels.autograd.symbols import fixed_values, has_private_input  # Decorating must not load torch.

    values = [*args, *kwargs.values()]
    constants: list[tuple[Any, ...]] = []
    device, is_dynamic = None, False
    for value, fixed in zip(values, fixed_values([_numbers(torch, one) for one in values]), strict=False):
        if isinstance(value, (float, torch.SymFloat)):
            constants.append((1.0 if fixed[0] is None else fixed[0],))
            continue
        is_dynamic = is_dynamic or None in fixed
        numbers = tuple([_ANY_SIZE if is_dynamic else number for number in fixed])
        if isinstance(value, torch.Tensor):
            device = device or value.device
            constants.append((numbers[: value.ndim], numbers[value.ndim :], value.dtype))
        elif isinstance(value, (tuple, list)):
            constants.append((numbers,) if len(numbers) == len(value) else ())
        elif value is None or isinstance(value, (bool, str, torch.dtype, enum.Enum)):
            constants.append((value,))
        else:
            constants.append(numbers)
    if is_dynamic or has_private_input(_tensors(torch, values)):
        device = None
    return dict(_looked_up(name, tuple(constants), len(args), tuple(kwargs), device))


def _numbers(torch: Any, value: Any) -> list[Any]:
    """A tensor's sizes and strides, a float, or whole numbers. Any of them may be a symbol."""
    if isinstance(value, torch.Tensor):
        return [*value.shape, *value.stride()]
    if isinstance(value, (float, torch.SymFloat)):
        return [value]
    given = [*value] if isinstance(value, (tuple, list)) else [value]
    is_whole = all(
        isinstance(one, (int, torch.SymInt)) and not isinstance(one, (bool, enum.Enum)) for one in given
    )
    return given if is_whole else []


def _tensors(torch: Any, value: Any) -> list[Any]:
    if isinstance(value, (tuple, list, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for one in items for tensor in _tensors(torch, one)]
    return [value] if isinstance(value, torch.Tensor) else []


def _looked_up(
    name: str, constants: tuple[Any, ...], positional: int, keywords: tuple[str, ...], device: Any
) -> tuple[tuple[str, Any], ...]:
    def value_of(constant: tuple[Any, ...]) -> object:
        if len(constant) > 1:
            shape, strides, dtype = constant
            return sys.modules["torch"].empty_strided(shape, strides, dtype=dtype, device="meta")
        return constant[0] if constant else object()

    values = [value_of(constant) for constant in constants]
    kwargs = dict(zip(keywords, values[positional:], strict=True))
    return tuple(lookups[name](tuple(values[:positional]), kwargs, device).items())


# What `torch.compiler.assume_constant_result` does, which would import the compiler into every model.
_looked_up._dynamo_marked_constant = True  # type: ignore[attr-defined]
