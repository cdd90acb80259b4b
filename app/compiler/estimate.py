"""An estimate of a launch's time from its compiled code. It is a model, never a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.chips import Chip
from .work import Work

_VECTOR_BYTES_PER_CYCLE = 256
_ASSUMED_BANDWIDTH = 1.6e12
"""For chips with no published figure."""


@dataclass(frozen=True)
class Constants:
    launch_us: float = 2.0
    program_us: float = 0.5
    call_cycles: float = 60.0
    cycles_per_repeat: float = 1.5
    transfer_us: float = 0.15
    core_bytes_per_us: float = 100e3
    scalar_cycles: float = 20.0
    scalar_memory_cycles: float = 200.0


FITTED = Constants()


def estimate_us(
    programs: Sequence[Work], chip: Chip, double_buffered: bool, constants: Constants = FITTED
) -> float:
    cores = [0.0] * chip.vector_cores
    moved = sum(work["load_bytes"] + work["store_bytes"] for work in programs)
    busy = min(len(programs), chip.vector_cores)
    rate = min(constants.core_bytes_per_us, (chip.bandwidth or _ASSUMED_BANDWIDTH) / 1e6 / busy)
    for index, work in enumerate(programs):
        cycles = (
            (work["vector_calls"] + work["cube_calls"]) * constants.call_cycles
            + (work["vector_bytes"] / _VECTOR_BYTES_PER_CYCLE + work["register_instructions"] / 2)
            * constants.cycles_per_repeat
            + work["scalar_accesses"] * constants.scalar_cycles
            + work["scalar_memory_accesses"] * constants.scalar_memory_cycles
        )
        compute = cycles / (chip.clock_mhz or 1800)
        transfer = (work["load_bytes"] + work["store_bytes"]) / rate
        transfer += (work["loads"] + work["stores"]) * constants.transfer_us
        hidden = min(compute, transfer) * (1 - 1 / max(work["loads"], 1)) if double_buffered else 0
        cores[index % len(cores)] += constants.program_us + compute + transfer - hidden
    return constants.launch_us + max(max(cores), moved / (chip.bandwidth or _ASSUMED_BANDWIDTH) * 1e6)
