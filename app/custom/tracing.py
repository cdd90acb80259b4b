"""A decorated call while `torch.compile` traces it. The config is looked up once, as a constant."""

import enum
import sys
from collections.abc import Callable
from typing import Any

from .tuned import Settings

GraphLookup = Callable[[tuple[Any, ...], dict[str, Any], Any], Settings]
"""Takes the arguments, with meta tensors, and the device; None for that if a size is dynamic."""

lookups: dict[str, GraphLookup] = {}
"""By operator, since only constants can be handed out of a trace."""

_ANY_SIZE = 2


def settings(torch: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Settings:
    """This is traced. A graph with dynamic sizes serves every row count, so it gets the default."""
    symbols = torch.fx.experimental.symbolic_shapes
    constants: list[tuple[Any, ...]] = []
    device, is_dynamic = None, False
    for value in (*args, *kwargs.values()):
        is_tensor = isinstance(value, torch.Tensor)
        is_list = isinstance(value, (tuple, list))
        given = [*value.shape, *value.stride()] if is_tensor else value if is_list else [value]
        is_whole = all(
            isinstance(one, (int, torch.SymInt)) and not isinstance(one, (bool, enum.Enum)) for one in given
        )
        numbers = []
        for number in given if is_whole else []:
            is_dynamic = is_dynamic or not symbols.has_static_value(number)
            numbers.append(_ANY_SIZE if is_dynamic else symbols.guard_scalar(number))
        if is_tensor:
            device = device or value.device
            constants.append((tuple(numbers[: value.ndim]), tuple(numbers[value.ndim :]), value.dtype))
        elif isinstance(value, (float, torch.SymFloat)):
            constants.append((symbols.guard_scalar(value) if symbols.has_static_value(value) else 1.0,))
        elif is_whole:
            constants.append((tuple(numbers) if is_list else numbers[0],))
        elif value is None or isinstance(value, (bool, str, torch.dtype, enum.Enum)):
            constants.append((value,))
        else:
            constants.append(())
    return dict(_looked_up(name, tuple(constants), len(args), tuple(kwargs), None if is_dynamic else device))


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
