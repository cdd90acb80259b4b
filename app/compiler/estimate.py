"""An estimate of a launch's time from its compiled code. It is a model, never a measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.chips import Chip
from ..core.diagnosis import Bound
from .work import Work

_ASSUMED_BANDWIDTH = 1.6e12
"""For chips with no published figure."""
_CORE_BYTES_PER_CYCLE = 64
_SCALAR_MEMORY_PENALTY = 2
_REGISTER_INSTRUCTIONS_PER_REPEAT = 2
"""A 950 overlaps loads and arithmetic. There are no timings from one to check this against."""


@dataclass(frozen=True)
class Constants:
    """`benchmarks/estimate_fit.py` fits these to published timings."""

    launch_us: float
    core_start_us: float
    """For each core that a launch uses."""
    program_us: float
    call_cycles: float
    repeat_cycles: float
    transfer_us: float
    scalar_cycles: float
    """For a scalar's trip through the UB, with the waits between units."""


FITTED = Constants(
    launch_us=0.557,
    core_start_us=0.0311,
    program_us=0.781,
    call_cycles=88.8,
    repeat_cycles=2.81,
    transfer_us=0.0931,
    scalar_cycles=82.4,
)


@dataclass(frozen=True)
class Estimate:
    time_us: float
    parts: Mapping[Bound, float]
    """What each resource alone would need on the slowest core. They overlap, so they add up to more."""
    memory_limit_us: float

    @property
    def bound(self) -> Bound:
        return max(self.parts, key=self.parts.__getitem__)


def estimate(
    programs: Sequence[Work], chip: Chip, double_buffered: bool, constants: Constants = FITTED
) -> Estimate:
    """Programs go to cores in turn, and a launch ends with its slowest core."""
    cores = min(len(programs), chip.vector_cores)
    bandwidth = (chip.bandwidth or _ASSUMED_BANDWIDTH) / 1e6
    distinct = {id(work): work for work in programs}
    times = {
        key: _program_us(work, chip, bandwidth / cores, double_buffered, constants)
        for key, work in distinct.items()
    }
    keys = list(map(id, programs))
    slowest = max((keys[core::cores] for core in range(cores)), key=lambda on: sum(times[k][0] for k in on))
    time, vector, scalar, memory = map(sum, zip(*(times[key] for key in slowest), strict=True))
    start = constants.launch_us + constants.core_start_us * cores + constants.program_us * len(slowest)
    parts: dict[Bound, float] = {"launch": start, "vector": vector, "scalar": scalar, "memory": memory}
    return Estimate(start + time, parts, sum(work["memory_bytes"] for work in programs) / bandwidth)


def estimate_us(
    programs: Sequence[Work], chip: Chip, double_buffered: bool, constants: Constants = FITTED
) -> float:
    return estimate(programs, chip, double_buffered, constants).time_us


def _program_us(
    work: Work, chip: Chip, share: float, double_buffered: bool, constants: Constants
) -> tuple[float, float, float, float]:
    """`share` is this core's part of the chip's bandwidth, in bytes per microsecond."""
    clock = chip.clock_mhz or 1800
    repeats = work["vector_repeats"] + work["register_instructions"] / _REGISTER_INSTRUCTIONS_PER_REPEAT
    scalars = work["scalar_accesses"] + _SCALAR_MEMORY_PENALTY * work["scalar_memory_accesses"]
    calls = work["vector_calls"] + work["cube_calls"]
    vector = (calls * constants.call_cycles + repeats * constants.repeat_cycles) / clock
    scalar = scalars * constants.scalar_cycles / clock
    compute = vector + scalar
    load = work["loads"] * constants.transfer_us + work["load_bytes"] / _CORE_BYTES_PER_CYCLE / clock
    store = work["stores"] * constants.transfer_us + work["store_bytes"] / _CORE_BYTES_PER_CYCLE / clock
    memory = work["memory_bytes"] / share
    in_turn = compute + max(load + store, memory)
    overlapped = max(compute, load, store, memory) if double_buffered else in_turn
    # The first tile's load and the last one's store overlap with nothing.
    time = overlapped + (in_turn - overlapped) / max(work["tiles"], 1)
    return time, vector, scalar, max(load, store, memory)
