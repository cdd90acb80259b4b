"""Counts what each program of a launch does, by following its compiled loops."""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from ..core.integers import cdiv
from ..operators.request import KernelRequest, Pointer, triton_type
from . import hivm
from .compiled import Compiled
from .expressions import Expression, evaluate, mentions

Quantity = Literal[
    "argument_bytes",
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
    "tasks",
    "scalar_accesses",
    "scalar_memory_accesses",
]
Work = Counter[Quantity]
"""`memory_bytes` are those moved, less re-reads, which L2 serves.

`tiles` are trips of loops that load. `tasks` are trips of the loop that shares tiles among the programs.
"""

_VECTOR_BYTES = 256
_HIDDEN_ARGUMENT_BYTES, _GRID_BYTES = 24, 12
"""What Triton's launcher puts before and after a kernel's own arguments."""
_ALWAYS_TRACED, _PROBES, _MOST_TRACED = 72, 16, 192


class Load(NamedTuple):
    tile: tuple[int, ...]
    filled: tuple[int, ...]
    """What the mask leaves of each axis."""
    element_bytes: float


class ScalarLoop(NamedTuple):
    position: int
    """In `Module.scalar_loops`."""
    in_ub: bool


class Steps(NamedTuple):
    """A loop that loads, within one task."""

    trips: int


_Counted = Quantity | Load | ScalarLoop | Steps


@dataclass(frozen=True)
class Trace:
    module: hivm.Module
    programs: list[Work]
    """Those that do the same share one `Work`."""
    total: Counter[_Counted]
    """Over all programs. It also counts each kind of load, and the accesses of each scalar loop."""

    @cached_property
    def kinds(self) -> list[tuple[Work, int]]:
        """Each distinct work, with the number of programs that do it."""
        works = dict(zip(map(id, self.programs), self.programs, strict=True))
        return [(works[key], count) for key, count in Counter(map(id, self.programs)).items()]

    @property
    def busy_programs(self) -> int:
        """Those that write something. All, if the code does not tell."""
        return sum(count for work, count in self.kinds if is_busy(work)) or len(self.programs)


def is_busy(work: Work) -> bool:
    return bool(work["store_bytes"] or work["scalar_memory_accesses"])


_parse = lru_cache(maxsize=32)(hivm.parse)


def work_by_program(compiled: Compiled, request: KernelRequest) -> list[Work]:
    return trace(compiled, request).programs


def trace(compiled: Compiled, request: KernelRequest) -> Trace:
    """In a large grid a sample is traced."""
    module = _parse(compiled.hivm)
    tracer, given = (
        _Tracer(module, bool(compiled.folded_onto)),
        _flat([request.arguments[name] for name in request.parameters()]),
    )
    # A kernel with a matrix product has one entry for the cube core and one for the vector cores.
    entries = []
    for entry in (function for function in module.functions.values() if function.is_entry):
        # Code with merged programs may be told the grid that was asked for, too.
        asked = request.axes[: max(len(entry.arguments) - len(given) - 3, 0)]
        values = zip(entry.arguments, [*given, *asked, *compiled.axes(request.axes)], strict=False)
        entries.append((entry.body, {name: value for name, value in values if isinstance(value, int)}))

    @cache
    def traced(program: int) -> frozenset[tuple[_Counted, int]]:
        counts = Counter[_Counted]()
        for body, known in entries:
            tracer.add(body, {**known, "program": program}, 1, counts)
        return frozenset(counts.items())

    grid = compiled.blocks(request.axes)
    sample = _sample(grid, _ALWAYS_TRACED if grid <= _ALWAYS_TRACED else _PROBES)
    if len(sample) < grid and len({traced(one) for one in (1, grid - 2, *dict(sample[1:-1]))}) > 1:
        sample = _sample(grid, _MOST_TRACED)
    total = Counter[_Counted]()
    for program, count in sample:
        total.update({key: count * amount for key, amount in traced(program)})
    moved = total["load_bytes"] + total["store_bytes"]
    total["memory_bytes"] = min(moved, request.tensor_bytes)

    @cache
    def work_of(counts: frozenset[tuple[_Counted, int]]) -> Work:
        work = Work({key: amount for key, amount in counts if isinstance(key, str)})
        work["memory_bytes"] = (
            (work["load_bytes"] + work["store_bytes"]) * total["memory_bytes"] // (moved or 1)
        )
        work["argument_bytes"] = _argument_bytes(given)
        return work

    programs: list[Work] = []
    for program, count in sample:
        programs += [work_of(traced(program))] * count
    return Trace(module, programs, total)


def _flat(values: Sequence[object]) -> list[object]:
    """Triton passes a tuple's items one by one, and folds in each None and 1."""
    flat = []
    for value in values:
        items = _flat(value) if isinstance(value, tuple) else ()
        kept = [one for one in items if one is not None and not (type(one) is int and one == 1)]
        flat += kept if isinstance(value, tuple) else [value]
    return flat


def _argument_bytes(values: Sequence[object]) -> int:
    """Each is aligned to its own size."""
    end = _HIDDEN_ARGUMENT_BYTES
    for value in values:
        is_wide = isinstance(value, Pointer) or (isinstance(value, int) and triton_type(value).endswith("64"))
        size = 8 if is_wide else 4
        end = cdiv(end, size) * size + size
    return end + _GRID_BYTES


def _sample(grid: int, most: int) -> list[tuple[int, int]]:
    """Programs in order, each with the number that it stands for. The first and last often differ."""
    if grid <= most:
        return [(program, 1) for program in range(grid)]
    bounds = [0, *(1 + (grid - 2) * run // most for run in range(most + 1)), grid]
    # At even steps, the sample could meet only one value of an axis.
    choose = random.Random(0).randrange
    return [(choose(start, stop), stop - start) for start, stop in pairwise(bounds) if start < stop]


class _Tracer:
    def __init__(self, module: hivm.Module, folded: bool) -> None:
        self._module, self._task_loops = module, set(map(id, _task_loops(module, folded)))
        self._scalar_loops = {id(loop): position for position, loop in enumerate(module.scalar_loops)}
        self._outlined: dict[str, Counter[_Counted]] = {}
        self._priced: dict[tuple[object, ...], Mapping[_Counted, int]] = {}

    def add(
        self,
        nodes: list[hivm.Node],
        variables: Mapping[str, int],
        times: int,
        work: Counter[_Counted],
        scalar_loop: int | None = None,
    ) -> None:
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
                    self.add(node.body, variables, times, work, scalar_loop)
            elif isinstance(node, hivm.Call):
                key = (id(node), *[value_of(extent) for buffer in node.buffers for extent in buffer.extents])
                if key not in self._priced:
                    self._priced[key] = self._call(node, variables)
                for quantity, amount in self._priced[key].items():
                    work[quantity] += times * amount
            elif isinstance(node, hivm.ScalarAccess):
                work["scalar_accesses" if node.in_ub else "scalar_memory_accesses"] += times
                if scalar_loop is not None:
                    work[ScalarLoop(scalar_loop, node.in_ub)] += times
            else:
                work["register_instructions"] += times

    def _loop(
        self, loop: hivm.Loop, variables: Mapping[str, int], times: int, work: Counter[_Counted]
    ) -> None:
        start, stop, step = (evaluate(bound, variables) for bound in (loop.start, loop.stop, loop.step))
        scalar_loop = self._scalar_loops.get(id(loop))
        if start is None or stop is None or not step:
            self.add(loop.body, variables, times, work, scalar_loop)
            return
        # Only the last trip can hold a tail, so the first stands for all the others.
        trips = len(range(start, stop, step))
        loads = any(isinstance(node, hivm.Call) and _is_load(node) for node in loop.body)
        if loads:
            work["tiles"] += times * trips
        if id(loop) in self._task_loops:
            work["tasks"] += times * trips
        elif loads:
            work[Steps(trips)] += times
        for trip, count in ((0, trips - 1), (trips - 1, min(trips, 1))):
            if count > 0:
                inside = {**variables, loop.variable: start + trip * step}
                self.add(loop.body, inside, times * count, work, scalar_loop)

    def _call(self, call: hivm.Call, variables: Mapping[str, int]) -> Mapping[_Counted, int]:
        if call.name in self._module.functions:
            if call.name not in self._outlined:
                self._outlined[call.name] = Counter({"vector_calls": 1})
                self.add(self._module.functions[call.name].body, {}, 1, self._outlined[call.name])
            return self._outlined[call.name]
        sized = [(_shape(buffer.extents, variables), buffer.element_bytes) for buffer in call.buffers]
        size = int(math.prod(sized[0][0]) * sized[0][1]) if sized else 0
        if _is_load(call):
            counts: dict[_Counted, int] = {"loads": 1, "load_bytes": size}
            if size and len(sized) > 1:
                tile = call.buffers[1].tile
                whole = _shape(tile, variables) if tile else sized[1][0]
                # A mask that depends on a tensor's contents may leave all of the tile.
                is_known = all(evaluate(one, variables) is not None for one in call.buffers[1].extents)
                counts[Load(whole, sized[1][0] if is_known else whole, sized[1][1])] = 1
            return counts
        if "to_gm" in call.name or call.name.startswith("fixpipe"):
            return {"stores": 1, "store_bytes": size}
        if not any(buffer.in_ub for buffer in call.buffers):
            return {"cube_calls": 1}
        # The vector unit takes 256 bytes of one row at a time.
        repeats = max(
            math.prod(shape[:-1]) * cdiv(int(math.prod(shape[-1:]) * element_bytes), _VECTOR_BYTES)
            for shape, element_bytes in sized
        )
        return {"vector_calls": 1, "vector_repeats": repeats}


def _task_loops(module: hivm.Module, folded: bool) -> Iterator[hivm.Loop]:
    """Those that start from the program's id. In folded code, that id is the variable of a loop itself."""

    def starting_from(variable: str, nodes: list[hivm.Node]) -> list[hivm.Loop]:
        return [
            one for one in hivm.walk(nodes) if isinstance(one, hivm.Loop) and mentions(one.start, variable)
        ]

    for function in module.functions.values():
        for loop in starting_from("program", function.body):
            yield from (folded and starting_from(loop.variable, loop.body)) or [loop]


def _is_load(call: hivm.Call) -> bool:
    return "gm_to" in call.name or call.name.startswith("nd2nz")


def _shape(extents: Sequence[Expression], variables: Mapping[str, int]) -> tuple[int, ...]:
    values = (evaluate(extent, variables) for extent in extents)
    return tuple(1 if value is None else max(value, 0) for value in values)
