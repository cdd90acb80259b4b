"""Counts what each program of a launch does, by following its compiled loops."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from ..core.integers import cdiv
from ..operators.request import KernelRequest
from . import hivm
from .compiled import Compiled
from .expressions import Expression, evaluate

Quantity = Literal[
    "vector_calls",
    "vector_repeats",
    "register_instructions",
    "cube_calls",
    "loads",
    "load_bytes",
    "stores",
    "store_bytes",
    "memory_bytes",
    "tiles",
    "scalar_accesses",
    "scalar_memory_accesses",
]
Work = Counter[Quantity]
"""`tiles` are trips of loops that load. `memory_bytes` are those moved, less re-reads, which L2 serves."""

Price = Callable[[hivm.Call, Sequence[Sequence[int]]], int]
"""What a vector call counts in `vector_repeats`, given the shapes of its buffers."""

_VECTOR_BYTES = 256
_MOST_TRACED = 512


def vector_repeats(call: hivm.Call, shapes: Sequence[Sequence[int]]) -> int:
    """The vector unit takes 256 bytes of one row at a time."""
    return max(
        math.prod(shape[:-1]) * cdiv(int(math.prod(shape[-1:]) * buffer.element_bytes), _VECTOR_BYTES)
        for shape, buffer in zip(shapes, call.buffers, strict=True)
    )


def work_by_program(compiled: Compiled, request: KernelRequest, price: Price = vector_repeats) -> list[Work]:
    """In a large grid a sample is traced, and neighbouring programs share one `Work`."""
    module = hivm.parse(compiled.hivm)
    given = _flat([request.arguments[name] for name in request.parameters()])
    sample = [(program, count, Work()) for program, count in _sample(compiled.blocks(request.axes))]
    # A kernel with a matrix product has one entry for the cube core and one for the vector cores.
    for entry in (function for function in module.functions.values() if function.is_entry):
        # Code with merged programs may be told the grid that was asked for, too.
        asked = request.axes[: max(len(entry.arguments) - len(given) - 3, 0)]
        values = [*given, *asked, *compiled.axes(request.axes)]
        known = {
            name: value
            for name, value in zip(entry.arguments, values, strict=False)
            if isinstance(value, int)
        }
        tracer = _Tracer(module, price)
        for program, _, work in sample:
            tracer.add(entry.body, {**known, "program": program}, 1, work)
    moved = sum(count * (work["load_bytes"] + work["store_bytes"]) for _, count, work in sample)
    programs: list[Work] = []
    for _, count, work in sample:
        work["memory_bytes"] = (
            (work["load_bytes"] + work["store_bytes"]) * min(moved, request.tensor_bytes) // max(moved, 1)
        )
        programs += [work] * count
    return programs


def _flat(values: Sequence[object]) -> list[object]:
    """Triton passes a tuple's items one by one, and folds in each None and 1."""
    flat = []
    for value in values:
        items = _flat(value) if isinstance(value, tuple) else ()
        kept = [one for one in items if one is not None and not (type(one) is int and one == 1)]
        flat += kept if isinstance(value, tuple) else [value]
    return flat


def _sample(grid: int) -> list[tuple[int, int]]:
    """Programs in order, each with the number that it stands for. The first and last often differ."""
    if grid <= _MOST_TRACED:
        return [(program, 1) for program in range(grid)]
    bounds = [0, *(1 + (grid - 2) * run // _MOST_TRACED for run in range(_MOST_TRACED + 1)), grid]
    # At even steps, the sample could meet only one value of an axis.
    choose = random.Random(0).randrange
    return [(choose(start, stop), stop - start) for start, stop in pairwise(bounds) if start < stop]


class _Tracer:
    def __init__(self, module: hivm.Module, price: Price) -> None:
        self._module, self._price = module, price
        self._outlined: dict[str, Work] = {}
        self._priced: dict[tuple[object, ...], Mapping[Quantity, int]] = {}

    def add(self, nodes: list[hivm.Node], variables: Mapping[str, int], times: int, work: Work) -> None:
        # A loop's calls share a few extents, and most programs give those the same values.
        values: dict[int, int | None] = {}

        def value_of(extent: Expression) -> int | None:
            if id(extent) not in values:
                values[id(extent)] = evaluate(extent, variables)
            return values[id(extent)]

        for node in nodes:
            if isinstance(node, hivm.Loop):
                self._loop(node, variables, times, work)
            elif isinstance(node, hivm.Branch):
                if evaluate(node.condition, variables) != 0:
                    self.add(node.body, variables, times, work)
            elif isinstance(node, hivm.Call):
                key = (id(node), *[value_of(extent) for buffer in node.buffers for extent in buffer.extents])
                if key not in self._priced:
                    self._priced[key] = self._call(node, variables)
                for quantity, amount in self._priced[key].items():
                    work[quantity] += times * amount
            elif isinstance(node, hivm.ScalarAccess):
                work["scalar_accesses" if node.in_ub else "scalar_memory_accesses"] += times
            else:
                work["register_instructions"] += times

    def _loop(self, loop: hivm.Loop, variables: Mapping[str, int], times: int, work: Work) -> None:
        start, stop, step = (evaluate(bound, variables) for bound in (loop.start, loop.stop, loop.step))
        if start is None or stop is None or not step:
            self.add(loop.body, variables, times, work)
            return
        # Only the last trip can hold a tail, so the first stands for all the others.
        trips = len(range(start, stop, step))
        if any(isinstance(node, hivm.Call) and _is_load(node) for node in loop.body):
            work["tiles"] += times * trips
        for trip, count in ((0, trips - 1), (trips - 1, min(trips, 1))):
            if count > 0:
                self.add(loop.body, {**variables, loop.variable: start + trip * step}, times * count, work)

    def _call(self, call: hivm.Call, variables: Mapping[str, int]) -> Mapping[Quantity, int]:
        if call.name in self._module.functions:
            if call.name not in self._outlined:
                self._outlined[call.name] = Work({"vector_calls": 1})
                self.add(self._module.functions[call.name].body, {}, 1, self._outlined[call.name])
            return self._outlined[call.name]
        if _is_load(call):
            return {"loads": 1, "load_bytes": _size(call.buffers[0], variables) if call.buffers else 0}
        if "to_gm" in call.name or call.name.startswith("fixpipe"):
            return {"stores": 1, "store_bytes": _size(call.buffers[0], variables) if call.buffers else 0}
        if not any(buffer.in_ub for buffer in call.buffers):
            return {"cube_calls": 1}
        shapes = [_shape(buffer, variables) for buffer in call.buffers]
        return {"vector_calls": 1, "vector_repeats": self._price(call, shapes)}


def _is_load(call: hivm.Call) -> bool:
    return "gm_to" in call.name or call.name.startswith("nd2nz")


def _shape(buffer: hivm.Buffer, variables: Mapping[str, int]) -> list[int]:
    extents = (evaluate(extent, variables) for extent in buffer.extents)
    return [1 if extent is None else max(extent, 0) for extent in extents]


def _size(buffer: hivm.Buffer, variables: Mapping[str, int]) -> int:
    return int(math.prod(_shape(buffer, variables)) * buffer.element_bytes)
