"""An estimate of a launch's time from its compiled code. It is a model, never a measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.chips import Chip
from ..core.diagnosis import Bound
from ..core.integers import cdiv
from ..operators.request import KernelRequest
from .compiled import Compiled
from .work import Work, work_by_program

_ASSUMED_BANDWIDTH = 1.6e12
"""For chips with no published figure."""
_CORE_BYTES_PER_CYCLE = 64
_ARGUMENT_LINE_BYTES = 64
_SCALAR_MEMORY_CYCLES = 160
"""For a scalar in device memory. No published time tells this."""
_REGISTER_INSTRUCTIONS_PER_REPEAT = 2
"""A 950 overlaps loads and arithmetic. There are no timings from one to check this against."""


@dataclass(frozen=True)
class Constants:
    """`benchmarks/estimate_fit.py` fits these to published timings."""

    launch_us: float
    core_start_us: float
    """For each core that a launch uses, and each line of its arguments."""
    dispatch_us: float
    """For each program and each line of its arguments. Programs are handed out while earlier ones run."""
    program_us: float
    call_cycles: float
    repeat_cycles: float
    transfer_us: float
    """To start a load or a store, which double buffering does not hide."""
    scalar_cycles: float
    """For a scalar in the UB."""


FITTED = Constants(
    launch_us=0.735,
    core_start_us=0.021,
    dispatch_us=0.0364,
    program_us=0.663,
    call_cycles=30.5,
    repeat_cycles=2.65,
    transfer_us=0.0617,
    scalar_cycles=16.9,
)


@dataclass(frozen=True)
class Estimate:
    time_us: float
    parts: Mapping[Bound, float]
    """What each would take alone, on the slowest core. They overlap, so they add up to more."""

    @property
    def bound(self) -> Bound:
        return max(self.parts, key=self.parts.__getitem__)


class _Times(NamedTuple):
    whole: float
    vector: float
    scalar: float
    memory: float


def estimate(
    programs: Sequence[Work], chip: Chip, double_buffered: bool, constants: Constants = FITTED
) -> Estimate:
    """Programs go to cores in turn. A launch ends with its slowest core, or when all are handed out."""
    cores = min(len(programs), chip.vector_cores)
    # The last wave may have fewer programs, and then more bandwidth for each.
    full = (len(programs) - 1) // cores * cores
    keys, works = list(map(id, programs[:full])), dict(zip(map(id, programs), programs, strict=True))
    share = _bytes_per_us(chip) / cores
    times = {key: _times(works[key], chip, share, double_buffered, constants) for key in set(keys)}
    moved = [work["memory_bytes"] for work in programs[full:]]
    share = _bytes_per_us(chip) * max(*moved, 1) / max(sum(moved), 1)
    last = {
        key: _times(works[key], chip, share, double_buffered, constants)
        for key in set(map(id, programs[full:]))
    }
    wholes = {key: one.whole for key, one in times.items()}

    def last_on(core: int) -> list[_Times]:
        return [last[id(work)] for work in programs[full + core : full + core + 1]]

    slowest = max(
        range(cores),
        key=lambda core: sum(map(wholes.__getitem__, keys[core::cores]), sum(t.whole for t in last_on(core))),
    )
    ran = [*map(times.__getitem__, keys[slowest::cores]), *last_on(slowest)]
    total = _Times(*map(sum, zip(*ran, strict=True)))
    lines = max(cdiv(programs[0]["argument_bytes"], _ARGUMENT_LINE_BYTES), 1)
    starts = constants.launch_us + constants.core_start_us * lines * cores + constants.program_us * len(ran)
    dispatch = constants.launch_us + constants.dispatch_us * lines * len(programs)
    return Estimate(
        max(starts + total.whole, dispatch),
        {
            "launch": max(starts, dispatch),
            "vector": total.vector,
            "scalar": total.scalar,
            "memory": total.memory,
        },
    )


def estimate_us(
    programs: Sequence[Work], chip: Chip, double_buffered: bool, constants: Constants = FITTED
) -> float:
    return estimate(programs, chip, double_buffered, constants).time_us


def launches_us(launches: Sequence[tuple[KernelRequest, Compiled]], chip: Chip) -> float | None:
    """One after another. None where the code of one is missing or cannot be read."""
    if not all(compiled.readable for _, compiled in launches):
        return None
    return sum(
        estimate_us(work_by_program(compiled, request), chip, bool(compiled.verdict.multibuffer))
        for request, compiled in launches
    )


def memory_limit_us(moved_bytes: int, chip: Chip) -> float:
    return moved_bytes / _bytes_per_us(chip)


def _bytes_per_us(chip: Chip) -> float:
    return (chip.bandwidth or _ASSUMED_BANDWIDTH) / 1e6


def _times(work: Work, chip: Chip, share: float, double_buffered: bool, constants: Constants) -> _Times:
    """`share` is this core's part of the chip's bandwidth, in bytes per microsecond."""
    clock = chip.clock_mhz or 1800
    repeats = work["vector_repeats"] + work["register_instructions"] / _REGISTER_INSTRUCTIONS_PER_REPEAT
    calls = work["vector_calls"] + work["cube_calls"]
    vector = (calls * constants.call_cycles + repeats * constants.repeat_cycles) / clock
    scalar = (
        work["scalar_accesses"] * constants.scalar_cycles
        + work["scalar_memory_accesses"] * _SCALAR_MEMORY_CYCLES
    ) / clock
    starts = (work["loads"] + work["stores"]) * constants.transfer_us
    load, store = (size / _CORE_BYTES_PER_CYCLE / clock for size in (work["load_bytes"], work["store_bytes"]))
    memory = work["memory_bytes"] / share
    in_turn = vector + scalar + max(load + store, memory)
    overlapped = max(vector + scalar, load, store, memory) if double_buffered else in_turn
    # The first tile's load and the last one's store overlap with nothing.
    whole = starts + overlapped + (in_turn - overlapped) / max(work["tiles"], 1)
    return _Times(whole, vector, scalar, starts + max(load, store, memory))
