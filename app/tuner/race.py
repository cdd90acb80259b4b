"""Times the finalists again, interleaved, so that a lucky reading cannot choose the champion.

Readings are spent only while they can change the result: few on a quiet device, many on a noisy one.
"""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.deadline import OutOfTime, ensure_time_left
from ..core.results import Measurement
from ..core.workload import Workload
from .standings import MIN_REPEATS, Standings

HEAT_REPEATS = 5
ROUND_REPEATS = 3
ROUND_READINGS = 150
"""The most that all rounds between the heat and the final may take."""
FINAL_REPEATS = 9
FINAL_PARTS = ((FINAL_REPEATS, 3.5), (18, 3.0), (36, 2.6))
"""The repeats of each part of a final, and the spread after it in standard errors of the lead. Each look
is another chance for luck, so the early ones ask for more."""
TOLERANCE = 0.02
"""No reading is spent on a config that cannot be this much faster than the one that would be served."""

# In standard errors.
DOUBT = 2.0
RESERVE_DOUBT = 2.5
CLEAR_LEAD = 8.0
MIN_SPREAD = 0.005
"""As a fraction of the time: a coarse timer can repeat itself exactly."""

Reserves = Callable[[float], Sequence[Config]]
"""Gives further right configs, whose time in the search was under so many microseconds."""


@dataclass(frozen=True)
class Outcome:
    readings: Mapping[Subject, Measurement]
    winner: Config | None


@dataclass(frozen=True)
class Pace:
    """Moments are on the `time.monotonic` clock."""

    deadline: float | None = None
    planned_end: float | None = None
    """Only the heat and the first part of the final may run past this."""
    seconds_per_reading: float = 0.0

    def affords(self, until: float | None) -> float:
        """How many readings there is time for."""
        if until is None:
            return math.inf
        left = until - time.monotonic()
        return left / self.seconds_per_reading if self.seconds_per_reading else math.copysign(math.inf, left)


def race(
    backend: Backend,
    workload: Workload,
    entrants: Sequence[Config],
    holders: Sequence[Config],
    pace: Pace | None = None,
    reserves: Reserves = lambda limit_us: (),
) -> Outcome:
    """The first of `holders` to get a time keeps its place unless it is beaten by more than the spread.

    A heat times every entrant and the vendor's call, and shows the noise. Rounds then find the fastest of
    those that the noise leaves in doubt. A narrow lead over the holder is settled by a final between the
    two alone, on fresh readings, since the best of several is apt to have been lucky.
    """
    track = _Track(backend, workload, pace or Pace())
    exact = backend.source == "estimate"
    track.run([*entrants, VENDOR], 1 if exact else HEAT_REPEATS)
    if exact:
        return Outcome(track.readings, fastest(track.readings, holders))
    with contextlib.suppress(OutOfTime):
        _rounds(track, reserves)
    standings = Standings(track.readings)
    holder, leader = standings.first_of(holders), standings.leader
    if holder is None or leader is None or holder == leader:
        return Outcome(track.readings, leader)
    lead, error = standings.lead(leader, holder)
    if lead <= MIN_SPREAD or lead > CLEAR_LEAD * error:
        return Outcome(track.readings, holder if lead <= MIN_SPREAD else leader)
    return Outcome(track.readings, _final(track, holder, leader))


def fastest(readings: Mapping[Subject, Measurement], holders: Sequence[Config]) -> Config | None:
    """For readings with no spread, such as estimates: any gain wins, and a tie goes to a holder."""
    times = {one: reading.time_us for one, reading in readings.items() if reading.time_us is not None}
    timed = [one for one in (*holders, *times) if isinstance(one, Config) and one in times]
    return min(timed, key=times.__getitem__, default=None)


class _Track:
    """Takes readings, and keeps all of them."""

    def __init__(self, backend: Backend, workload: Workload, pace: Pace) -> None:
        self._backend = backend
        self._workload = workload
        self._pace = pace
        self.readings: dict[Subject, Measurement] = {}

    def has_time_for(self, readings: int) -> bool:
        return min(map(self._pace.affords, (self._pace.planned_end, self._pace.deadline))) >= readings

    def run(self, subjects: Sequence[Subject], repeats: int) -> dict[Subject, Measurement]:
        deadline = self._pace.deadline
        ensure_time_left(deadline)
        repeats = int(min(repeats, max(self._pace.affords(deadline) / len(subjects), MIN_REPEATS)))
        new = dict(
            zip(subjects, self._backend.measure(self._workload, subjects, repeats, deadline), strict=True)
        )
        _merge(self.readings, new)
        return new


def _merge(readings: dict[Subject, Measurement], new: Mapping[Subject, Measurement]) -> None:
    for subject, reading in new.items():
        if reading.rejection is None:
            earlier = readings.get(subject, Measurement())
            readings[subject] = Measurement(earlier.samples_us + reading.samples_us)
        elif reading.rejection.cause != "measurement_error" or subject not in readings:
            readings[subject] = reading  # A profile that could not be read is no defeat.


def _rounds(track: _Track, reserves: Reserves) -> None:
    """Read the leader and its rivals again until none of them can be much faster than it."""
    standings = Standings(track.readings)
    joining: Sequence[Config] = ()
    # A search reading this far behind may belong to a config that is well ahead.
    reach = RESERVE_DOUBT * standings.noise - 1.5 * TOLERANCE
    if standings.leader and 0 < reach < math.inf and track.has_time_for(2 * FINAL_REPEATS):
        joining = reserves(standings.time_us(standings.leader) * math.exp(reach))
    left = ROUND_READINGS
    while leader := standings.leader:
        rivals = [one for one in standings.configs if one != leader and _may_beat(standings, one, leader)]
        field = [leader, *rivals, *joining]
        left -= len(field) * ROUND_REPEATS
        needed = len(field) * ROUND_REPEATS + 2 * FINAL_REPEATS
        if len(field) == 1 or left < 0 or not track.has_time_for(needed):
            return
        if not any(reading.samples_us for reading in track.run(field, ROUND_REPEATS).values()):
            return
        standings, joining = Standings(track.readings), ()


def _may_beat(standings: Standings, rival: Config, leader: Config) -> bool:
    lead, error = standings.lead(rival, leader)
    return lead + DOUBT * error > TOLERANCE


def _final(track: _Track, holder: Config, leader: Config) -> Config | None:
    fresh: dict[Subject, Measurement] = {}
    with contextlib.suppress(OutOfTime):
        for repeats, spread in FINAL_PARTS:
            if fresh and not track.has_time_for(2 * repeats):
                break
            _merge(fresh, track.run([holder, leader], repeats))
            if track.readings[holder].rejection:
                return Standings(track.readings).leader
            if not (fresh[holder].samples_us and fresh[leader].samples_us):
                break
            standings = Standings(fresh)
            lead, error = standings.lead(leader, holder)
            if lead > max(spread * error, MIN_SPREAD):
                return leader
            if not _may_beat(standings, leader, holder):
                break
    return holder
