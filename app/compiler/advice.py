"""The one change most likely to speed a launch up.

Each change is tried on the counted work of the busiest program and priced by the estimate. Nothing is
compiled, so a changed kernel may gain less, or not fit.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..core.chips import Chip
from ..core.diagnosis import Bound
from ..core.integers import cdiv
from ..operators.request import KernelRequest
from . import hivm
from .estimate import estimate_us
from .tile_arguments import Role, TileArgument, tile_arguments
from .work import Load, Quantity, ScalarLoop, Steps, Trace, Work, is_busy

_LEAST_GAIN = 1.15
"""A smaller one is within the estimate's error."""
_AT_THE_LIMIT = 0.7
_ROW_ELEMENTS = 16
"""A last axis of a multiple of this is aligned, in any floating-point dtype."""
_MANY_TRANSFERS = 32
_CONTIGUOUS = (
    "Give the addresses as a start plus `tl.arange`, with no `//`, `%` or loaded index on the last axis."
)
_FOR_EACH_TILE: tuple[Quantity, ...] = ("vector_calls", "loads", "stores", "tiles")
_VECTOR_WORK: tuple[Quantity, ...] = ("vector_repeats", "register_instructions")
_FOR_EACH_ELEMENT: tuple[Quantity, ...] = (*_VECTOR_WORK, "load_bytes", "store_bytes", "memory_bytes")
_SCALAR_WORK: tuple[Quantity, ...] = ("scalar_accesses", "scalar_memory_accesses")
_NO_CHANGE: dict[Bound, str] = {
    "launch": "It does too little for its tiles to matter: only fusing it with another launch would help.",
    "vector": "No other tile size looks faster: only fewer operations on each element would help.",
    "scalar": "Replace its loads and stores of single elements with those of whole tiles.",
    "memory": "No other tile size looks faster: only fewer loads and stores would help.",
}


class _Change(NamedTuple):
    sentence: str
    time_us: float


@dataclass(frozen=True)
class Adviser:
    request: KernelRequest
    traced: Trace
    chip: Chip

    def advice(self, bound: Bound, memory_share: float) -> str:
        changes = [*self._vectorising(), *self._fewer_programs()]
        if self._moves_single_elements:
            work = _scaled(self._work, dict.fromkeys(("loads", "stores"), 1 / _MANY_TRANSFERS))
            changes.append(
                _Change(f"It moves one element in each transfer. {_CONTIGUOUS}", self._time_us(work))
            )
        elif not self.traced.total["cube_calls"]:
            changes += [
                *self._larger_tiles(),
                *self._more_programs(),
                *self._less_padding(),
                *self._overlap(),
            ]
        best = min(changes, key=lambda change: change.time_us, default=None)
        if best and best.time_us * _LEAST_GAIN < self._time_us(self._work):
            return best.sentence
        if self.traced.total["cube_calls"]:
            return "The estimate knows too little of matrix products to advise on its tiles."
        if memory_share >= _AT_THE_LIMIT:
            return "It is near the memory limit: only moving fewer bytes would help."
        return _NO_CHANGE[bound]

    @cached_property
    def costliest_scalar_loop(self) -> int | None:
        """Its position in `Module.scalar_loops`."""
        loops = range(len(self.traced.module.scalar_loops))
        return min(loops, key=lambda loop: self._time_us(self._without_loop(loop)), default=None)

    @cached_property
    def _work(self) -> Work:
        return max(
            (work for work, _ in self.traced.kinds), key=lambda work: estimate_us([work], self.chip, False)
        )

    @cached_property
    def _busy(self) -> int:
        return self.traced.busy_programs

    @property
    def _moves_single_elements(self) -> bool:
        """As a scatter does. A larger tile would only make more of them."""
        work = self._work
        sizes = ((work["loads"], work["load_bytes"]), (work["stores"], work["store_bytes"]))
        return any(
            count >= _MANY_TRANSFERS * max(work["tasks"], 1) and size <= 8 * count for count, size in sizes
        )

    @cached_property
    def _arguments(self) -> list[TileArgument]:
        return tile_arguments(self.request)

    def _with_role(self, role: Role) -> list[TileArgument]:
        return [one for one in self._arguments if one.role == role]

    def _time_us(
        self, work: Work, busy: int | None = None, idle: int | None = None, overlaps: bool = False
    ) -> float:
        """A grid that has idle programs is taken to keep its size, unless `idle` is given."""
        busy, started = busy or self._busy, len(self.traced.programs)
        if idle is None:
            idle = max(started - busy, 0) if self._busy < started else 0
        overlaps = overlaps or self.traced.module.double_buffered
        return estimate_us([work] * busy + [Work()] * idle, self.chip, overlaps)

    def _without_loop(self, loop: int) -> Work:
        total, kept = self.traced.total, {}
        for quantity, in_ub in zip(_SCALAR_WORK, (True, False), strict=True):
            kept[quantity] = 1 - total[ScalarLoop(loop, in_ub)] / max(total[quantity], 1)
        return _scaled(self._work, kept)

    def _vectorising(self) -> Iterator[_Change]:
        if (loop := self.costliest_scalar_loop) is not None:
            sentence = _how_to_vectorise(self.traced.module.scalar_loops[loop])
            yield _Change(sentence, self._time_us(self._without_loop(loop)))

    def _fewer_programs(self) -> Iterator[_Change]:
        started, cores = len(self.traced.programs), self.chip.vector_cores
        if self._busy > cores:
            work = _scaled(self._work, dict.fromkeys(self._work, cdiv(self._busy, cores)))
            yield _Change(
                f"Start {cores} programs, one for each core, in place of {started:,}, and loop inside each.",
                self._time_us(work, cores, idle=0),
            )
        elif self._busy < started and not any(map(is_busy, self.traced.programs[self._busy :])):
            yield _Change(
                f"Shrink the grid from {started:,} to {self._busy:,}, since the other programs have no work.",
                self._time_us(self._work, idle=0),
            )

    def _larger_tiles(self) -> Iterator[_Change]:
        module, cores = self.traced.module, self.chip.vector_cores
        room = self.chip.ub_bytes / max(module.ub_bytes, 1)
        tasks = max(self._work["tasks"], 1)
        steps = max((key.trips for key in self.traced.total if isinstance(key, Steps)), default=1)
        most: dict[Role, float] = {"tasks": self._busy * tasks / cores, "steps": steps}
        for role, limit in most.items():
            factor = _power_of_two(min(room, limit))
            for argument in self._with_role(role)[:1] if factor > 1 else ():
                # What the loop within a program cannot take up shrinks the grid.
                merged = max(factor // tasks, 1) if role == "tasks" else 1
                scales = {
                    **dict.fromkeys((*_FOR_EACH_ELEMENT, *_SCALAR_WORK), merged),
                    **dict.fromkeys(_FOR_EACH_TILE, merged / factor),
                }
                reason = "fewer programs" if merged > 1 else "fewer, larger transfers"
                yield _Change(
                    f"Raise {_setting(argument, argument.value * factor)}, for {reason}.",
                    self._time_us(_scaled(self._work, scales), cdiv(self._busy, merged)),
                )

    def _more_programs(self) -> Iterator[_Change]:
        tasks, spare = self._work["tasks"], self.chip.vector_cores // self._busy
        if (factor := min(tasks, spare)) > 1:
            yield _Change(
                f"Start {self._busy * factor} programs in place of {self._busy}, and share the loop's trips "
                "among them all, to use the idle cores.",
                self._time_us(
                    _scaled(self._work, dict.fromkeys(self._work, 1 / factor)), self._busy * factor
                ),
            )
            return
        argument = next((one for one in reversed(self._with_role("tasks")) if one.value > 1), None)
        filled = self._unpadded.get(argument, argument.value) if argument else spare
        for factor in (2**power for power in range(1, min(spare, filled).bit_length())):
            work = _scaled(self._work, dict.fromkeys((*_FOR_EACH_ELEMENT, *_SCALAR_WORK), 1 / factor))
            time_us = self._time_us(work, self._busy * factor)
            if argument:
                yield _Change(
                    f"Lower {_setting(argument, cdiv(filled, factor))}, to use the idle cores.", time_us
                )
            else:
                # The parts of a reduction would need another launch to join them.
                sentence = f"Split each program's work among {factor} programs, to use the idle cores."
                yield _Change(sentence, time_us + self._time_us(Work(), 1, idle=0))

    def _less_padding(self) -> Iterator[_Change]:
        for argument, needed in self._unpadded.items():
            work = _scaled(self._work, dict.fromkeys(_VECTOR_WORK + _SCALAR_WORK, needed / argument.value))
            allowed = " On Ascend, it need not be a power of two." * (needed != _power_of_two(needed))
            yield _Change(
                f"Lower {_setting(argument, needed)}, so that no work goes to padding.{allowed}",
                self._time_us(work),
            )

    @cached_property
    def _unpadded(self) -> dict[TileArgument, int]:
        """For each argument that sizes a padded axis of the largest tile, the value that would do."""
        loads = {key: count for key, count in self.traced.total.items() if isinstance(key, Load)}
        tile = max((load.tile for load in loads), key=math.prod, default=())
        alike = {load: n for load, n in loads.items() if load.tile == tile and len(load.filled) == len(tile)}
        found = {}
        for axis, size in enumerate(tile if alike else ()):
            is_last = axis == len(tile) - 1
            # Of two with one value, that which is cut among programs tends to count rows.
            sizing = sorted(self._arguments, key=lambda one: (one.role == "tasks") == is_last)
            if not (argument := next((one for one in sizing if one.value == size), None)):
                continue
            if argument.role == "whole":
                # Too low a value would leave data out, so there must be no doubt which axis it sizes.
                if sum(one.value == size for one in self._arguments) > 1 or tile.count(size) > 1:
                    continue
                needed = max(load.filled[axis] for load in alike)
            else:
                needed = cdiv(sum(load.filled[axis] * n for load, n in alike.items()), sum(alike.values()))
            needed = cdiv(needed, _ROW_ELEMENTS) * _ROW_ELEMENTS if is_last else needed
            if needed < size:
                found[argument] = needed
        return found

    def _overlap(self) -> Iterator[_Change]:
        module = self.traced.module
        if module.double_buffered or self._work["tiles"] < 2:
            return
        if 2 * module.ub_bytes <= self.chip.ub_bytes:
            if self.request.options.get("multibuffer") is False:
                sentence = "Pass multibuffer=True, so that transfers overlap with vector work."
                yield _Change(sentence, self._time_us(self._work, overlaps=True))
        elif argument := next(
            (one for one in self._arguments if one.role != "whole" and one.value > 1), None
        ):
            asked = " and pass multibuffer=True" * (self.request.options.get("multibuffer") is False)
            yield _Change(
                f"Lower {_setting(argument, argument.value // 2)}{asked}, so that a second buffer fits and "
                "transfers overlap with vector work.",
                self._time_us(_scaled(self._work, dict.fromkeys(_FOR_EACH_TILE, 2)), overlaps=True),
            )


def _how_to_vectorise(loop: hivm.Loop) -> str:
    if any(isinstance(node, hivm.ScalarAccess) and not node.in_ub for node in hivm.walk(loop.body)):
        return f"{_CONTIGUOUS} For a gather, load the whole range and use `tl.gather`."
    if "cmpi" in loop.operations:
        return "Cast the integers to fp32 before comparing them, which is exact up to 2**24."
    if "i64" in loop.operations:
        return "Compute the tile in int32, and keep int64 for a scalar start: int64 has no vector unit."
    if loop.operations & {"divsi", "remsi", "divui", "remui"}:
        return "Index the tile on two axes, in place of `//` and `%` on its offsets."
    return "Write the statement that became a scalar loop with other operations."


def _setting(argument: TileArgument, value: int) -> str:
    follows = ", with a grid to match" * (argument.role == "tasks")
    return f"{argument.name} from {argument.value} to {value}{follows}"


def _power_of_two(most: float) -> int:
    return 1 << max(int(most).bit_length() - 1, 0)


def _scaled(work: Work, factors: Mapping[Quantity, float]) -> Work:
    """A launch's arguments stay as they are."""
    scaled = {name: math.ceil(amount * factors.get(name, 1)) for name, amount in work.items()}
    return Work({**scaled, "argument_bytes": work["argument_bytes"]})
