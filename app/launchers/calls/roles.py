"""What an argument is likely to be, by its name and shape.

A guess only chooses among readings of a call that are all true. A wrong one makes a champion serve few calls.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .kinds import is_tensor

_WEIGHT = re.compile(r"(?i)(.*_)?(weight|bias|gamma|beta|table|cache|cos|sin)(_ptr)?|o?w(_.*)?|b")
_OUTPUT = re.compile(r"(?i)o|y|out|output")
_ONE_FOR_EACH_ROW = re.compile(r"(?i)(.*[_.])?((position|slot|label|target)s?(_ids|_mapping)?|mean|rstd)")
_ROW_COUNT = re.compile(r"(?i)(.*\.)?(m|t|(n_|num_)?(rows|tokens)|batch_size)")
_CONSTANT = re.compile(r"(?i)(.*[_.])?(dim|axis|ord|order|mode|(group|head|channel)s?)")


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


def is_of_the_rows(name: str) -> bool:
    """Whether a number or a vector of this name that matches the row count follows it, even at one row."""
    return bool(_ROW_COUNT.fullmatch(name) or _ONE_FOR_EACH_ROW.fullmatch(name))


def evidence_for(axis: int, shape: tuple[int, ...], arguments: Mapping[str, Any]) -> int:
    """1 if the main tensor's axis has a position or a label for each entry, and -1 if it has a weight."""
    size, shapes = shape[axis], {name: tuple(one.shape) for name, one in arguments.items() if is_tensor(one)}
    spanning = [(size,)] * (size != shape[-1]) + [shape[axis:]]
    if axis and any(_WEIGHT.fullmatch(name) and one in spanning for name, one in shapes.items()):
        return -1
    return size > 1 and any(
        _ONE_FOR_EACH_ROW.fullmatch(name) and one == (size,) for name, one in shapes.items()
    )


def _likeliest(arguments: Mapping[str, Any]) -> tuple[str, str, Any] | None:
    """Sizes tell little: a decode step has fewer elements than its weights."""
    found = [(top, name, one) for top, value in arguments.items() for name, one in _tensors(top, value)]
    if not found:
        return None
    first = max(found, key=lambda one: _rank(*one[1:]))
    # A stack of inputs that is summed into one output has that output's rows.
    outputs = (one for one in found if _OUTPUT.fullmatch(one[1]) and one[2].ndim > 1)
    return next((one for one in outputs if one[2].shape == first[2].shape[1:]), first)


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
