"""A decorated call while `torch.compile` traces it. The config is looked up once, as a constant."""

import enum
import sys
import weakref
from typing import Any, Protocol

from .calls.key import UNKNOWN, overlaps
from .decorated import Settings, instances


class GraphLookup(Protocol):
    def settings_in_graph(self, args: tuple[Any, ...], kwargs: dict[str, Any], device: Any) -> Settings:
        """Takes the arguments, with meta tensors. The device is None if no champion may serve."""


lookups: "weakref.WeakValueDictionary[str, GraphLookup]" = weakref.WeakValueDictionary()
"""By the function's token, since only constants can be handed out of a trace."""

_ANY_SIZE = 2


def settings(torch: Any, token: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Settings:
    """This is traced. A graph with dynamic sizes serves every row count, so it gets the default."""
    # Decorating must not load torch.
    from ..kernels.autograd.symbols import ask, fixed_values, has_private_input

    leaves: list[Any] = []
    layout = _layout([args, kwargs], leaves)
    tensors = [one for one in leaves if isinstance(one, torch.Tensor)]
    numbers = fixed_values([_numbers(torch, one) for one in leaves])
    constants: list[tuple[Any, ...]] = []
    is_dynamic = False
    for value, fixed in zip(leaves, numbers, strict=False):
        if isinstance(value, (float, torch.SymFloat)):
            constants.append(() if fixed[0] is None else fixed)
            continue
        is_dynamic = is_dynamic or None in fixed
        known = tuple([_ANY_SIZE if number is None else number for number in fixed])
        if isinstance(value, torch.Tensor):
            constants.append((known[: value.ndim], known[value.ndim :], value.dtype, value.requires_grad))
        elif value is None or isinstance(value, (bool, str, torch.dtype, torch.device, enum.Enum)):
            constants.append((value,))
        else:
            constants.append(known)
    is_served = len(tensors) > 0 and not is_dynamic and not has_private_input(tensors)
    device, shared = (tensors[0].device, ask(_shared, tensors)) if is_served else (None, ())
    return dict(_looked_up(token, layout, tuple(constants), shared, device))


def _layout(value: Any, leaves: list[Any]) -> Any:
    """The containers, as constants. Each other value goes to `leaves`, and its place stands for it."""
    if isinstance(value, dict):
        return "dict", tuple([(name, _layout(value[name], leaves)) for name in value])
    if isinstance(value, (tuple, list)):
        return "list" if isinstance(value, list) else "tuple", tuple([_layout(one, leaves) for one in value])
    leaves.append(value)
    return "leaf", len(leaves) - 1


def _numbers(torch: Any, value: Any) -> list[Any]:
    """A tensor's sizes and strides, or a number. Any of them may be a symbol."""
    if isinstance(value, torch.Tensor):
        return [*value.shape, *value.stride()]
    is_number = isinstance(value, (int, float, torch.SymInt, torch.SymFloat))
    return [value] if is_number and not isinstance(value, (bool, enum.Enum)) else []


def _shared(tensors: list[Any]) -> tuple[tuple[int, int, int], ...]:
    return tuple((at, int(first), int(gap)) for at, (first, gap) in overlaps(tensors).items())


def _looked_up(
    token: str, layout: Any, constants: tuple[Any, ...], shared: tuple[tuple[int, int, int], ...], device: Any
) -> tuple[tuple[str, Any], ...]:
    torch, within = sys.modules["torch"], {at: (first, gap) for at, first, gap in shared}
    tensors: list[Any] = []

    def leaf(constant: tuple[Any, ...]) -> object:
        if len(constant) < 2:
            return constant[0] if constant else UNKNOWN
        shape, strides, dtype, requires_grad = constant
        # Far into its storage, so that a tensor that overlaps it may begin before it.
        storage, start = torch.UntypedStorage(1 << 50, device="meta"), 1 << 48
        if len(tensors) in within:
            other, gap = tensors[within[len(tensors)][0]], within[len(tensors)][1]
            storage, start = other.untyped_storage(), other.storage_offset() * other.element_size() + gap
        empty = torch.empty(0, dtype=dtype, device="meta")
        tensors.append(
            empty.set_(storage, start // dtype.itemsize, shape, strides).requires_grad_(requires_grad)
        )
        return tensors[-1]

    def built(kind: str, content: Any) -> Any:
        if kind == "dict":
            return {name: built(*item) for name, item in content}
        if kind == "leaf":
            return leaf(constants[content])
        return (list if kind == "list" else tuple)(built(*item) for item in content)

    args, kwargs = built(*layout)
    return tuple(instances[token].as_keywords(lookups[token].settings_in_graph(args, kwargs, device)).items())


# What `torch.compiler.assume_constant_result` does, which would import the compiler into every model.
_looked_up._dynamo_marked_constant = True  # type: ignore[attr-defined]
