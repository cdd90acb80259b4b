"""A described call at another row count, where every size in it is accounted for.

A tensor that was wrongly left at its size would be read past its end.
"""

import copy
from collections.abc import Mapping
from itertools import combinations
from typing import Any

from ...core.calls import Call
from ...core.values import DTYPE_BYTES
from ..decorated import Arguments, Tuned
from .key import Rows, growing_strides, overlaps, tensors_in
from .views import ALIGNMENT, Described, can_be_drawn, views_in


class Scaling:
    def __init__(self, function: Tuned, arguments: Arguments, call: Call) -> None:
        self._rows = Rows.readings(function.main_tensor(arguments).shape)[0]
        self._fixed = set(function.knobs(arguments))
        self._counted = function.counted(arguments)
        self._call = _separated(call, overlaps([tensor for _, tensor in tensors_in(arguments)]))
        views = list(views_in(self._call["arguments"]))
        shared = (pair for pair in combinations(views, 2) if pair[0]["storage"] == pair[1]["storage"])
        self.is_possible = (
            # An autotuned kernel's grid is the caller's, and nothing tells how it follows the rows.
            not function.any_config_is_right
            and self._rows.length > 1
            and all(map(self._is_clear_view, views))
            and all(self._grow_together(*pair) for pair in shared)
            and all(self._is_clear(name, value) for name, value in call["arguments"].items())
        )

    def to(self, rows: int) -> Call:
        length, described = rows // self._rows.multiple, self._call["arguments"].items()
        scaled = {name: one if name in self._fixed else self._scaled(one, length) for name, one in described}
        return {**self._call, "arguments": scaled}

    def _scaled(self, value: Any, length: int) -> Any:
        def grown(number: int) -> int:
            return number // self._rows.length * length

        if type(value) is int:
            return grown(value) if self._rows.follows(value) else value
        if isinstance(value, list):
            return [self._scaled(item, length) for item in value]
        if not isinstance(value, Mapping):
            return value
        if not _is_view(value):
            return {name: self._scaled(item, length) for name, item in value.items()}
        axes = self._rows.growing(value["shape"])
        outer = growing_strides(value["shape"], value["strides"], axes)
        return {
            **value,
            "shape": [grown(size) if at in axes else size for at, size in enumerate(value["shape"])],
            "strides": [grown(step) if at in outer else step for at, step in enumerate(value["strides"])],
        }

    def _is_clear_view(self, view: Described) -> bool:
        rows, shape, strides = self._rows, view["shape"], view["strides"]
        axes = rows.growing(shape)
        if not can_be_drawn(view["tensor"]) or len(axes) > 1:
            return False
        if not axes:
            return set(shape) <= {1, *rows.fixed} and not set(shape) & set(rows.symbols.values())
        outer = growing_strides(shape, strides, axes)
        inner = (at for at in range(len(shape)) if at not in {*axes, *outer})
        # An axis outside the growing one, with a gap, would be overrun.
        return bool(strides[axes[0]] > sum((shape[at] - 1) * strides[at] for at in inner))

    def _grow_together(self, first: Described, second: Described) -> bool:
        """Columns of one wider tensor, such as q, k and v, do."""
        steps = [
            [view["strides"][at] for at in self._rows.growing(view["shape"])] for view in (first, second)
        ]
        if not all(steps):
            return not any(steps)
        row_bytes = steps[0][0] * DTYPE_BYTES.get(first["tensor"], 1)
        alike = steps[0] == steps[1] and first["tensor"] == second["tensor"]
        return bool(alike and abs(first["offset"] - second["offset"]) < row_bytes)

    def _is_clear(self, name: str, value: Any) -> bool:
        """A whole number that `key` leaves out may depend on the rows in any way."""
        rows = self._rows
        if type(value) is int and name not in self._fixed and not rows.follows(value):
            return value not in rows.symbols.values() and (name in self._counted or value in rows.fixed)
        if isinstance(value, Mapping) and not _is_view(value):
            return "object" not in value and all(self._is_clear(name, item) for item in value.values())
        return not isinstance(value, list) or all(self._is_clear(name, item) for item in value)


def _separated(call: Call, overlapping: Mapping[int, tuple[int, int]]) -> Call:
    """Tensors that only share a storage, such as the halves of one, would grow into each other."""
    views = list(views_in((call := copy.deepcopy(call))["arguments"]))
    firsts = {first for first, _ in overlapping.values()}
    for at, view in enumerate(views):
        view["storage"] = views[overlapping[at][0]]["storage"] if at in overlapping else at
        if at not in overlapping and at not in firsts:
            view["offset"] %= ALIGNMENT
    return call


def _is_view(described: Mapping[str, Any]) -> bool:
    return next(views_in(described), None) is described
