"""From what a config compiled to, to its estimated time and the reasons for it."""

from ..compiler.diagnosis import diagnose
from ..compiler.estimate import launches_us
from ..compiler.screen import Build, verdict_of
from ..core.chips import Chip
from ..core.diagnosis import SlowestLaunch
from ..core.results import Measurement, Rejection


def estimate_of(build: Build | Rejection, chip: Chip) -> Measurement:
    """One sample, or the compiler's rejection. Empty where its code is missing or cannot be read."""
    if isinstance(build, Rejection):
        return Measurement(rejection=build)
    if rejection := verdict_of(build).rejection:
        return Measurement(rejection=rejection)
    time_us = launches_us(build, chip)
    return Measurement(() if time_us is None else (round(time_us, 2),))


def slowest_launch(build: Build | Rejection, chip: Chip) -> SlowestLaunch | None:
    """None unless the config has an estimate."""
    if isinstance(build, Rejection):
        return None
    found = [
        SlowestLaunch(request.name, len(build), diagnosis)
        for request, compiled in build
        if (diagnosis := diagnose(request, compiled, chip))
    ]
    return (
        max(found, key=lambda one: one.diagnosis.estimate_us) if found and len(found) == len(build) else None
    )
