"""Why a launch takes the time that is estimated for it."""

import math

from ..core.chips import Chip
from ..core.diagnosis import Diagnosis
from ..operators.request import KernelRequest
from .advice import Adviser
from .compiled import Compiled
from .estimate import estimate, memory_limit_us
from .source_lines import location_of
from .work import Load, Trace, trace

__all__ = ["Diagnosis", "diagnose"]


def diagnose(request: KernelRequest, compiled: Compiled, chip: Chip) -> Diagnosis | None:
    """None where there is no estimate: the launch is rejected, or its code is missing or cannot be read."""
    if not (compiled.verdict.fits and compiled.readable and request.grid):
        return None
    traced = trace(compiled, request)
    found = estimate(traced.programs, chip, bool(compiled.verdict.multibuffer))
    memory_share = memory_limit_us(traced.total["memory_bytes"], chip) / found.time_us
    adviser = Adviser(request, traced, chip)
    loop = adviser.costliest_scalar_loop
    return Diagnosis(
        round(found.time_us, 2),
        found.bound,
        round(memory_share, 3),
        _idle_cores(traced, chip),
        round(_padded_share(traced), 3),
        None if loop is None else location_of(loop, compiled, request),
        adviser.advice(found.bound, memory_share),
    )


def _idle_cores(traced: Trace, chip: Chip) -> int:
    # A program with a matrix product takes a cube core and its vector cores.
    cores = chip.cube_cores if traced.total["cube_calls"] else chip.vector_cores
    return max(cores - traced.busy_programs, 0)


def _padded_share(traced: Trace) -> float:
    loads = [(key, count * key.element_bytes) for key, count in traced.total.items() if isinstance(key, Load)]
    filled = sum(math.prod(load.filled) * weight for load, weight in loads)
    return (
        1 - filled / max(sum(math.prod(load.tile) * weight for load, weight in loads), filled)
        if filled
        else 0.0
    )
