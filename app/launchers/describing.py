"""A call's arguments as JSON: shapes, strides, dtypes, aliasing and scalars, and no tensor's contents."""

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Any

from ..core.calls import Call
from ..core.values import DTYPE_BYTES, dtype_name
from .decorated import Arguments, Tuned, is_tensor

ALIGNMENT = 512
"""A tensor keeps its address modulo this, which is all that a compiler can specialise on."""

Described = dict[str, Any]


@dataclass
class Description:
    call: Call = field(default_factory=dict)
    storages: list[tuple[Any, int]] = field(default_factory=list)
    """Each with the byte at which the description's part of it begins."""
    objects: list[object] = field(default_factory=list)
    """The arguments that JSON cannot hold."""


def describe(function: Tuned, arguments: Arguments) -> Description:
    result = Description()
    main = function.main_tensor(arguments)
    places: dict[int, int] = {}
    views: list[Described] = []

    def described(value: Any) -> Any:
        if is_tensor(value):
            storage = value.untyped_storage()
            place = places.setdefault(storage._cdata, len(places))
            offset = value.storage_offset() * value.element_size()
            if place == len(result.storages):
                result.storages.append((storage, offset))
            result.storages[place] = storage, min(result.storages[place][1], offset) // ALIGNMENT * ALIGNMENT
            layout = {"shape": list(value.shape), "strides": list(value.stride())}
            views.append({"tensor": dtype_name(value.dtype), **layout, "storage": place, "offset": offset})
            if value.device.type != main.device.type:
                views[-1]["on_host"] = True
            return views[-1]
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, enum.Enum) and value.name in type(value).__members__:
            return {"enum": [type(value).__module__, type(value).__qualname__, value.name]}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(value)}
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return {"list" if isinstance(value, list) else "tuple": [described(item) for item in value]}
        if type(value) is dict and all(isinstance(name, str) for name in value):
            return {"dict": {name: described(item) for name, item in value.items()}}
        kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
        if kind in ("torch.dtype", "torch.device", "triton.dtype"):
            return {kind: str(value)}
        result.objects.append(value)
        return {"object": type(value).__name__, "place": len(result.objects) - 1}

    named = {name: described(value) for name, value in function.portable(arguments).items()}
    for view in views:
        view["offset"] -= result.storages[view["storage"]][1]
    fixed = {name for name in named if name in function.knobs(arguments)}
    counted = {name for name in named if function.counts(name, 0)}
    any_rows = function.any_rows and not result.objects and _mark_tensors(views, main.shape)
    any_rows = any_rows and _mark_numbers(named, fixed, counted, main.shape)
    result.call = {"arguments": named, "any_rows": any_rows}
    return result


def views_in(described: Any) -> Iterator[Described]:
    if isinstance(described, dict) and isinstance(described.get("tensor"), str) and "strides" in described:
        yield described
    elif isinstance(described, dict | list):
        for item in described.values() if isinstance(described, dict) else described:
            yield from views_in(item)


def can_be_drawn(dtype: str) -> bool:
    """Whether random values will do. Any other tensor may hold indexes, and a wrong one faults the device."""
    return dtype == "int8" or dtype.startswith(("fp", "bf", "float"))


def row_stride(view: Described) -> int | None:
    """Of a view whose first `row_axes` axes make the rows, if those lie one after another."""
    count = view["row_axes"]
    axes = list(zip(view["shape"], view["strides"], strict=True))
    leading = [(size, stride) for size, stride in axes[:count] if size > 1]
    extent = 1 + sum((size - 1) * stride for size, stride in axes[count:])
    nested = all(outer[1] == inner[0] * inner[1] for outer, inner in pairwise(leading))
    return leading[-1][1] if leading and nested and leading[-1][1] >= extent else None


def _mark_tensors(views: list[Described], shape: tuple[int, ...]) -> bool:
    """Mark those that follow the row count. False unless every size in the call is accounted for.

    A tensor that was wrongly left at its size would be read past its end.
    """
    *leading, width = shape or (1,)
    rows = math.prod(leading)
    for view in views:
        if rows < 2 or not can_be_drawn(view["tensor"]) or view["shape"] == [rows] == [width]:
            return False
        if view["shape"][: len(leading)] == leading or view["shape"][:1] == [rows]:
            view["row_axes"] = len(leading) if view["shape"][: len(leading)] == leading else 1
            if row_stride(view) is None:
                return False
        elif not set(view["shape"]) <= {1, width} or (width in leading and len(view["shape"]) > 1):
            return False
    return all(
        _grow_together(*pair) for pair in combinations(views, 2) if len({one["storage"] for one in pair}) == 1
    )


def _grow_together(first: Described, second: Described) -> bool:
    """Columns of one wider tensor, such as q, k and v, do. Its upper and lower halves do not."""
    if "row_axes" not in first or "row_axes" not in second:
        return "row_axes" not in first and "row_axes" not in second
    stride = row_stride(first) or 0
    alike = stride == row_stride(second) and first["tensor"] == second["tensor"]
    return alike and abs(first["offset"] - second["offset"]) < stride * DTYPE_BYTES.get(first["tensor"], 1)


def _mark_numbers(named: Described, fixed: set[str], counted: set[str], shape: tuple[int, ...]) -> bool:
    """Mark the argument that is the row count. False if another whole number may depend on it."""
    *leading, width = shape
    rows = math.prod(leading)
    for name, value in named.items():
        numbers: Any = value.get("tuple", value.get("list", ())) if isinstance(value, dict) else [value]
        for number in (one for one in numbers if type(one) is int and name not in fixed):
            if name not in counted and number is value and number == rows != width:
                named[name] = {"rows": rows}
            elif (name not in counted and number != width) or number in {rows, rows * width, *leading} - {1}:
                return False
    return True
