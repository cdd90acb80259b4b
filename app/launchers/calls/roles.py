"""What an argument is likely to be, by its name and shape.

A guess only chooses among readings of a call that are all true. A wrong one makes a champion serve few calls.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .kinds import is_tensor

_WEIGHT = re.compile(r"(.*_)?(weight|bias|gamma|beta|table|cache|cos|sin)(_ptr)?|o?w(_.*)?|b", re.IGNORECASE)
_OUTPUT = re.compile(r"o|y|out|output", re.IGNORECASE)
_ONE_FOR_EACH_ROW = re.compile(r"(.*_)?(pos|position|slot|label|target)s?(_.*)?", re.IGNORECASE)
_CONSTANT = re.compile(r"(.*[_.])?(dim|axis|ord|order|mode|(group|head|channel)s?)", re.IGNORECASE)


def rows_parameter(arguments: Mapping[str, Any]) -> str | None:
    """The argument with the rows. It may be a list or a dictionary, whose tensor `rows_tensor` then gives."""
    found = _likeliest(arguments)
    return found[0] if found else None


def rows_tensor(value: Any) -> Any:
    """A tensor itself, or the one with the rows in a list or a dictionary. None if there is none."""
    found = _likeliest({"": value})
    return found[2] if found else None


def is_constant(name: str) -> bool:
    """Whether a number of this name that equals the row count does so by chance."""
    return bool(_CONSTANT.fullmatch(name))


def evidence_for(axis: int, shape: tuple[int, ...], arguments: Mapping[str, Any]) -> int:
    """Positive if the main tensor's axis has a position or a label for each entry, and negative if a weight."""
    size, tensors = shape[axis], [(name, one) for name, one in arguments.items() if is_tensor(one)]
    spanning = [(size,)] * (size != shape[-1]) + [shape[axis:]]
    if axis and any(_WEIGHT.fullmatch(name) and tuple(one.shape) in spanning for name, one in tensors):
        return -1
    return size > 1 and any(
        _ONE_FOR_EACH_ROW.fullmatch(name) and one.shape == (size,) for name, one in tensors
    )


def _likeliest(arguments: Mapping[str, Any]) -> tuple[str, str, Any] | None:
    """Sizes tell little: a decode step has fewer elements than its weights."""
    found = [(top, name, one) for top, value in arguments.items() for name, one in _tensors(top, value)]
    first = max(found, key=lambda one: _rank(*one[1:]), default=None)
    # A stack of inputs that is summed into one output has that output's rows.
    for one in found if first else ():
        assert first
        if _OUTPUT.fullmatch(one[1]) and one[2].ndim > 1 and one[2].shape == first[2].shape[1:]:
            return one
    return first


def _rank(name: str, tensor: Any) -> tuple[bool, ...]:
    is_weight = bool(_WEIGHT.fullmatch(name)) or type(tensor).__name__ == "Parameter"
    holds_values = tensor.is_floating_point() or tensor.element_size() == 1
    return tensor.ndim > 1 and not is_weight and holds_values, not is_weight, holds_values, tensor.ndim > 1


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if is_tensor(value):
        yield name, value
    elif isinstance(value, tuple | list | dict):
        for place, item in value.items() if isinstance(value, dict) else ((name, one) for one in value):
            yield from _tensors(str(place), item)
