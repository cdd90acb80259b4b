"""A described call at another row count, and whether every size in it is accounted for.

A tensor that was wrongly left at its size would be read past its end. So where there is a doubt, the call is
marked as guessed, and `checking/guesses.py` tries it.
"""

import copy
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from ...core.calls import Call, as_guessed, is_guessed
from ...core.values import DTYPE_BYTES
from ..decorated import Arguments, Tuned
from . import roles
from .key import Rows, growing_strides, overlaps, tensors_in
from .views import ALIGNMENT, Described, can_be_drawn, leaves_in, views_in

_SMALL = 4


class Scaling:
    def __init__(self, function: Tuned, arguments: Arguments, call: Call) -> None:
        self.rows = Rows.readings(function, arguments)[0]
        self._main = function.main_name(arguments)
        self._counted = function.counted(arguments)
        # A key leaves out a number that is its parameter's default, so that one stays too.
        parameters = function.parameters.items()
        usual = (name for name, one in parameters if type(one.default) is int)
        self._fixed = {
            name for name in usual if call["arguments"].get(name) == function.parameters[name].default
        }
        self._fixed.update(function.knobs(arguments))
        self._call, self.doubts = call, list[str]()
        """The arguments that may follow the rows in a way that nothing tells, or only seem to."""
        self.obstacle = next(self._obstacles(function, arguments), None)
        """Why it can be made at no other row count."""
        self.is_certain = not (self.obstacle or self.doubts or is_guessed(call)) and self.rows.length > 1

    @property
    def followers(self) -> list[str]:
        """The numbers that are taken to follow the rows."""
        return [
            name for name, holder, at in leaves_in(self._call["arguments"]) if self._follows(name, holder[at])
        ]

    def to(self, rows: int) -> Call:
        def grown(number: int) -> int:
            return number // self.rows.length * (rows // self.rows.multiple)

        call = copy.deepcopy(self._call)
        for name, holder, at in leaves_in(call["arguments"]):
            if self._follows(name, value := holder[at]):
                holder[at] = grown(value)
            elif _is_view(value):
                axes = self.growing(name, value)
                outer = growing_strides(value["shape"], value["strides"], axes)
                value["shape"] = [grown(one) if at in axes else one for at, one in enumerate(value["shape"])]
                value["strides"] = [
                    grown(one) if at in outer else one for at, one in enumerate(value["strides"])
                ]
        return call if self.is_certain else as_guessed(call)

    def growing(self, name: str, view: Described) -> list[int]:
        return [] if _argument(name) in self._fixed else self.rows.growing(view["shape"], name)

    def _follows(self, name: str, value: Any) -> bool:
        return type(value) is int and _argument(name) not in self._fixed and self.rows.follows(value, name)

    def _obstacles(self, function: Tuned, arguments: Arguments) -> Iterator[str]:
        """It notes the doubts on its way."""
        if function.any_config_is_right:
            yield "the grid of an `autotune` kernel is its caller's, and may follow the rows in any way"
        if self.rows.axis is None:
            yield f"{self._main} has no axis of rows"
        tensors = [tensor for _, tensor in tensors_in(arguments)]
        if len(tensors) != len(list(views_in(self._call["arguments"]))):
            yield "it has tensors in a container that cannot be described"
        self._call = _separated(self._call, overlaps(tensors))
        leaves = [(name, holder[at]) for name, holder, at in leaves_in(self._call["arguments"])]
        for name, value in leaves:
            if _is_view(value) and (problem := self._layout_problem(name, value)):
                yield f"{name} {problem}"
            if self._is_unexplained(name, value):
                if _argument(name) not in self._counted:
                    yield f"`key` leaves out {name}, which may follow the rows in any way"
                self.doubts.append(name)
            elif self._is_doubtful(name, value):
                self.doubts.append(name)
        for first, second in combinations([one for one in leaves if _is_view(one[1])], 2):
            if first[1]["storage"] == second[1]["storage"] and not self._grow_together(first, second):
                yield f"{first[0]} and {second[0]} overlap, and not as columns of one tensor do"

    def _layout_problem(self, name: str, view: Described) -> str | None:
        shape, strides = view["shape"], view["strides"]
        if len(axes := self.growing(name, view)) != 1:
            return "has several axes of the rows' length" if axes else None
        outer = growing_strides(shape, strides, axes)
        inner = (at for at in range(len(shape)) if at not in {*axes, *outer})
        # An axis outside the growing one, with a gap, would be overrun.
        if 0 < strides[axes[0]] <= sum((shape[at] - 1) * strides[at] for at in inner):
            return "has strides that leave no room for more rows"
        return None

    def _is_unexplained(self, name: str, value: Any) -> bool:
        """Whether it stays as it is, with a size that the main tensor does not account for."""
        rows = self.rows
        if _is_view(value):
            sizes = set() if self.growing(name, value) else set(value["shape"])
            return not sizes <= {1, *rows.fixed} or bool(sizes & set(rows.symbols.values()))
        if type(value) is not int or _argument(name) in self._fixed or self._follows(name, value):
            return False
        return value in rows.symbols.values() or not (_argument(name) in self._counted or value in rows.fixed)

    def _is_doubtful(self, name: str, value: Any) -> bool:
        if _is_view(value):
            return not can_be_drawn(value["tensor"])
        if self._follows(name, value):
            # Either only its name tells, or only its value, which many a constant has.
            return not self.rows.follows(value) or (value <= _SMALL and not roles.is_of_the_rows(name))
        return isinstance(value, Mapping) and "object" in value

    def _grow_together(self, *pair: tuple[str, Described]) -> bool:
        """Columns of one wider tensor, such as q, k and v, do."""
        steps = [[view["strides"][at] for at in self.growing(name, view)] for name, view in pair]
        if not all(steps):
            return not any(steps)
        (_, first), (_, second) = pair
        row_bytes = steps[0][0] * DTYPE_BYTES.get(first["tensor"], 1)
        alike = steps[0] == steps[1] and first["tensor"] == second["tensor"]
        return bool(alike and abs(first["offset"] - second["offset"]) < row_bytes)


def _separated(call: Call, overlapping: Mapping[int, tuple[int, int]]) -> Call:
    """Tensors that only share a storage, such as the halves of one, would grow into each other."""
    views = list(views_in((call := copy.deepcopy(call))["arguments"]))
    firsts = {first for first, _ in overlapping.values()}
    for at, view in enumerate(views):
        view["storage"] = views[overlapping[at][0]]["storage"] if at in overlapping else at
        if at not in overlapping and at not in firsts:
            view["offset"] %= ALIGNMENT
    return call


def _argument(name: str) -> str:
    return name.partition(".")[0]


def _is_view(described: Any) -> bool:
    return isinstance(described, dict) and next(views_in(described), None) is described
