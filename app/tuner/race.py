"""Times the finalists again, interleaved, so that a lucky reading cannot choose the champion."""

import contextlib
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median, quantiles

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.deadline import OutOfTime, ensure_time_left
from ..core.results import Measurement
from ..core.workload import Workload

HEAT_REPEATS = 5
FINAL_REPEATS = 9
MIN_REPEATS = 3
"""Fewer readings than this tell nothing of their spread."""
CLEAR_LEAD = 4
"""A lead of this many spreads in the heat needs no final."""
MIN_SPREAD = 0.005
"""As a fraction of the time: a coarse timer can repeat itself exactly."""


@dataclass(frozen=True)
class Outcome:
    readings: Mapping[Subject, Measurement]
    winner: Config | None


def race(
    backend: Backend,
    workload: Workload,
    entrants: Sequence[Config],
    holders: Sequence[Config],
    deadline: float | None = None,
    seconds_per_reading: float = 0.0,
) -> Outcome:
    """The first of `holders` to get a time keeps its place unless an entrant clearly beats it.

    A heat times every entrant and the vendor's call. A narrow lead is then settled by a final between
    the two alone, on fresh readings, since the best of several is apt to have been lucky.
    """

    def run(subjects: Sequence[Subject], repeats: int) -> dict[Subject, Measurement]:
        ensure_time_left(deadline)
        if deadline is not None and seconds_per_reading:
            affordable = int((deadline - time.monotonic()) / seconds_per_reading / len(subjects))
            repeats = min(repeats, max(affordable, MIN_REPEATS))
        return dict(zip(subjects, backend.measure(workload, subjects, repeats, deadline), strict=True))

    exact = backend.source == "estimate"
    readings = run([*entrants, VENDOR], 1 if exact else HEAT_REPEATS)
    holder, leader = _holder(readings, holders), _leader(readings)
    if not exact and holder and leader and _is_narrow(readings[leader], readings[holder]):
        with contextlib.suppress(OutOfTime):
            final = run([holder, leader], FINAL_REPEATS)
            return _after_final(readings, final, holder, leader)
        return Outcome(readings, holder)
    return Outcome(readings, winner(readings, holders, exact))


def winner(readings: Mapping[Subject, Measurement], holders: Sequence[Config], exact: bool) -> Config | None:
    """Judge by the readings in hand. `exact` readings, which estimates are, have no spread."""
    holder, leader = _holder(readings, holders), _leader(readings)
    if holder is None or leader is None:
        return leader
    ours, theirs = readings[leader], readings[holder]
    return leader if _lead(ours, theirs) > (0 if exact else _spread(ours, theirs)) else holder


def _after_final(
    heat: Mapping[Subject, Measurement], final: Mapping[Subject, Measurement], holder: Config, leader: Config
) -> Outcome:
    readings = dict(heat)
    for subject, reading in final.items():
        if reading.rejection is None:
            readings[subject] = Measurement(heat[subject].samples_us + reading.samples_us)
        elif reading.rejection.cause != "measurement_error":
            readings[subject] = reading
    if readings[holder].rejection:
        return Outcome(readings, _leader(readings))
    # A profile that could not be read is no defeat.
    return Outcome(readings, winner(final, [holder], exact=False) if final[holder].samples_us else holder)


def _holder(readings: Mapping[Subject, Measurement], holders: Sequence[Config]) -> Config | None:
    return next((one for one in holders if one in readings and readings[one].samples_us), None)


def _leader(readings: Mapping[Subject, Measurement]) -> Config | None:
    timed = [one for one, reading in readings.items() if isinstance(one, Config) and reading.samples_us]
    return min(timed, key=lambda config: median(readings[config].samples_us), default=None)


def _is_narrow(leader: Measurement, holder: Measurement) -> bool:
    return (
        MIN_SPREAD * median(holder.samples_us) < _lead(leader, holder) <= CLEAR_LEAD * _spread(leader, holder)
    )


def _lead(leader: Measurement, holder: Measurement) -> float:
    return median(holder.samples_us) - median(leader.samples_us)


def _spread(leader: Measurement, holder: Measurement) -> float:
    """The larger of the two interquartile ranges."""
    if min(len(leader.samples_us), len(holder.samples_us)) < MIN_REPEATS:
        return math.inf
    ranges = (high - low for low, _, high in (quantiles(leader.samples_us), quantiles(holder.samples_us)))
    return max(MIN_SPREAD * median(holder.samples_us), *ranges)
