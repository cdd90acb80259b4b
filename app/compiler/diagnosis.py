"""Why a launch takes the time that is estimated for it."""

from ..core.chips import Chip
from ..core.diagnosis import Bound, Diagnosis
from ..operators.request import KernelRequest
from .compiled import Compiled
from .estimate import estimate, memory_limit_us
from .work import work_by_program

__all__ = ["Diagnosis", "diagnose"]

_ADVICE: dict[Bound, str] = {
    "launch": "Start one program for each core, and loop over the tiles inside it.",
    "scalar": "Replace the scalar accesses with operations on whole tiles.",
    "vector": "Make fewer passes over each tile.",
    "memory": "Move fewer bytes, in larger transfers.",
}


def diagnose(request: KernelRequest, compiled: Compiled, chip: Chip) -> Diagnosis | None:
    """None where there is no estimate: the launch is rejected, or its code is missing or cannot be read."""
    if not (compiled.verdict.fits and compiled.readable and request.grid):
        return None
    programs = work_by_program(compiled, request)
    found = estimate(programs, chip, bool(compiled.verdict.multibuffer))
    return Diagnosis(
        round(found.time_us, 2),
        found.bound,
        round(memory_limit_us(sum(one["memory_bytes"] for one in programs), chip) / found.time_us, 3),
        max(chip.vector_cores - len(programs), 0),
        0.0,
        None,
        _ADVICE[found.bound],
    )
