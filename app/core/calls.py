"""The description of one call of a user's decorated function, as it travels and is stored."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .errors import InputError, quoted
from .workload import Workload

Call = Mapping[str, Any]
"""JSON with shapes, strides, dtypes, aliasing and scalars, and no tensor's contents.

`launchers/calls/describing.py` writes it, and `examples.py` makes the call again.
"""

MAX_CALL_BYTES = 16384
MAX_NESTING = 8
MAX_AXES = 64
MAX_TENSOR_BYTES = 256 << 30
"""Of all of a call's tensors. No device holds more."""
DIFFERS_ON_A_POST = "on a call that only a client has described"
"""In an `unchecked` verdict on outputs that were compared, and would be wrong on a recorded call."""

_DTYPE = re.compile(r"bool|(?:q?u?int|bits|b?float|hifloat|fp|bf|complex)([0-9]{1,3})[a-z0-9_]{0,24}")
_WORD = re.compile(r"[\w.:<>\[\], -]{1,200}")
_VIEW = frozenset({"tensor", "shape", "strides", "storage", "offset"})


class KnownCall(NamedTuple):
    workload: Workload
    call: Call
    is_checked: bool
    """Whether it was recorded from a real call on a tuning host, or a champion was promoted with it."""


def call_text(call: Call) -> str:
    """Raises `InputError` for a description that is too large, or is not plain JSON."""
    try:
        text = json.dumps(call, separators=(",", ":"), allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the description of the call is not plain JSON: {error}") from None
    if len(text) > MAX_CALL_BYTES:
        raise InputError(f"the description of the call takes more than {MAX_CALL_BYTES} bytes")
    return text


def as_posted(call: Call) -> Call:
    """Marked as a client's word, on which no config is ever found wrong."""
    return {**call, "posted": True}


def is_posted(call: Call) -> bool:
    return bool(call.get("posted"))


def as_guessed(call: Call) -> Call:
    """Marked as made from a call of another row count, by a guess at which of its sizes follow the rows."""
    return {**call, "guessed": True}


def is_guessed(call: Call) -> bool:
    return bool(call.get("guessed"))


def ensure_valid(call: Call) -> None:
    """Raises `InputError` unless it is well formed, and its tensors are within `MAX_TENSOR_BYTES`."""
    if (size := tensor_bytes(call)) > MAX_TENSOR_BYTES:
        raise _invalid(f"its tensors take {size >> 30:,} GiB, and the limit is {MAX_TENSOR_BYTES >> 30} GiB")


def tensor_bytes(call: Call) -> int:
    """Of its storages, up to the last that a tensor covers. Raises `InputError` unless it is well formed."""
    if not isinstance(call.get("arguments"), dict) or not isinstance(call.get("context", {}), dict):
        raise _invalid("`arguments` and `context` must be objects")
    for name in call.keys() - {"arguments", "context"}:
        if not isinstance(call[name], int):
            raise _invalid(f"it has the unknown member {quoted(name)}")
    named = [*call["arguments"].items(), *call.get("context", {}).items()]
    views = [(name, view) for name, value in named for view in _views(name, value, 0)]
    ends: dict[int, int] = {}
    for name, view in views:
        end = _end_of(name, view)
        if view["storage"] >= len(views):
            raise _invalid(f"{quoted(name)} lies in storage {view['storage']}, and there are not so many")
        ends[view["storage"]] = max(end, ends.get(view["storage"], 0))
    return sum(ends.values())


def extent_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements of its storage from a tensor's first to its last."""
    steps = zip(shape, strides, strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps) if all(shape) else 0


def _views(name: str, value: Any, depth: int) -> Iterator[dict[str, Any]]:
    """The tensors in an argument. It checks all else that the argument holds."""
    if depth > MAX_NESTING:
        raise _invalid(f"{quoted(name)} is nested more than {MAX_NESTING} deep")
    if isinstance(value, dict) and "tensor" in value:
        yield value
        return
    match value:
        case {"list": list(items), **rest} | {"tuple": list(items), **rest} if not rest:
            for item in items:
                yield from _views(name, item, depth + 1)
        case {"dict": dict(members), **rest} if not rest:
            for item in members.values():
                yield from _views(name, item, depth + 1)
        case {"ctx": str(kind), "state": dict(members), **rest} if not rest and _WORD.fullmatch(kind):
            for item in members.values():
                yield from _views(name, item, depth + 1)
        case _ if not _is_plain(value):
            raise _invalid(f"{quoted(name)} holds a value of no known kind")


def _is_plain(value: Any) -> bool:
    if not isinstance(value, dict):
        return value is None or isinstance(value, int | float | str)
    if value.keys() == {"object", "place"}:
        return isinstance(value["object"], str) and _is_count(value["place"])
    match list(value.items()):
        case [("rows", rows)]:
            return _is_count(rows)
        case [("float", "inf" | "-inf" | "nan") | ("enum", [str(), str(), str()])]:
            return True
        case [("torch.dtype" | "torch.device" | "triton.dtype", str(word))]:
            return bool(_WORD.fullmatch(word))
    return False


def _end_of(name: str, view: dict[str, Any]) -> int:
    """The byte of its storage at which a tensor ends."""

    def invalid(fault: str) -> InputError:
        return _invalid(f"the tensor {quoted(name)} {fault}")

    if missing := _VIEW - view.keys():
        raise invalid(f"lacks `{min(missing)}`")
    if not (dtype := isinstance(view["tensor"], str) and _DTYPE.fullmatch(view["tensor"])):
        raise invalid(f"has the unknown dtype {quoted(view['tensor'])}")
    shape, strides = view["shape"], view["strides"]
    if not (isinstance(shape, list) and isinstance(strides, list) and len(shape) == len(strides) <= MAX_AXES):
        raise invalid(f"needs a `shape` and `strides` of the same length, which is at most {MAX_AXES}")
    if not all(map(_is_count, [*shape, *strides, view["storage"], view["offset"]])):
        raise invalid("has a size, stride, storage or offset that is not a whole number from 0")
    if not _is_count(math.prod(shape)):
        raise invalid("has too many elements")
    if not all(isinstance(view[extra], int) for extra in view.keys() - _VIEW):
        raise invalid("has an unknown member")
    return int(view["offset"] + extent_of(shape, strides) * max(int(dtype[1] or 8) // 8, 1))


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _invalid(fault: str) -> InputError:
    return InputError(f"the description of the call is not valid: {fault}")
