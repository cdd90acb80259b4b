"""Times the finalists again, interleaved, so that a lucky reading cannot choose the champion.

Readings are spent only while they can change the result: few on a quiet device, many on a noisy one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from ...backends.base import VENDOR, Backend, Subject
from ...core.config import Config
from ...core.deadline import OutOfTime, ensure_time_left
from ...core.results import Measurement, is_estimate
from ...core.workload import Workload
from ..lockstep import Steps, alone
from ..pace import Pace
from .ranking import MIN_REPEATS, Ranking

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
class RaceResult:
    readings: Mapping[Subject, Measurement]
    winner: Config | None
    finished: bool = True
    """False if time ran out while more readings could have changed the winner."""


def race(
    backend: Backend,
    workload: Workload,
    entrants: Sequence[Config],
    holders: Sequence[Config],
    pace: Pace | None = None,
    reserves: Reserves = lambda limit_us: (),
) -> RaceResult:
    return alone(backend, race_steps(backend, workload, entrants, holders, pace or Pace(), reserves))


def race_steps(
    backend: Backend,
    workload: Workload,
    entrants: Sequence[Config],
    holders: Sequence[Config],
    pace: Pace,
    reserves: Reserves,
) -> Steps[RaceResult]:
    """The first of `holders` to get a time keeps its place unless it is beaten by more than the spread.

    A heat times every entrant and the vendor's call, and shows the noise. Rounds then find the fastest of
    those that the noise leaves in doubt. A narrow lead over the holder is settled by a final between the
    two alone, on fresh readings, since the best of several is apt to have been lucky.
    """
    track = _Track(backend, workload, pace)
    yield from track.run([*entrants, VENDOR], track.repeats.heat)
    if is_estimate(backend.source):
        return RaceResult(track.readings, fastest(track.readings, holders))
    yield from _rounds(track, reserves)
    ranking = Ranking(track.readings)
    holder, winner = ranking.first_of(holders), ranking.leader
    if holder and winner and holder != winner:
        lead, error = ranking.lead(winner, holder)
        if lead <= MIN_SPREAD:
            winner = holder
        elif lead <= CLEAR_LEAD * error:
            winner = yield from _final(track, holder, winner)
    return RaceResult(track.readings, winner, not track.cut_short)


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
        self.repeats = pace.repeats_of(backend)
        self.readings: dict[Subject, Measurement] = {}
        self.cut_short = False

    def has_time_for(self, readings: int) -> bool:
        """Ask only for readings that the race needs: a refusal leaves it unfinished."""
        enough = min(map(self._pace.affords, (self._pace.planned_end, self._pace.deadline))) >= readings
        self.cut_short |= not enough
        return enough

    def run(self, subjects: Sequence[Subject], repeats: int) -> Steps[dict[Subject, Measurement]]:
        deadline = self._pace.deadline
        ensure_time_left(deadline)
        repeats = int(min(repeats, max(self._pace.affords(deadline) / len(subjects), MIN_REPEATS)))
        measured = yield from self._pace.read(self._backend, self._workload, subjects, repeats, deadline)
        new = dict(zip(subjects, measured, strict=True))
        if self.repeats.at_once > 1:
            new = _at_level_of(self.readings, new)
        _merge(self.readings, new)
        return new


def _at_level_of(
    earlier: Mapping[Subject, Measurement], new: dict[Subject, Measurement]
) -> dict[Subject, Measurement]:
    """One trace may run a little faster than another, which must not favour the configs that were in it."""
    times = [(earlier.get(one, Measurement()).time_us, reading.time_us) for one, reading in new.items()]
    scale = geometric_mean([before / now for before, now in times if before and now] or [1.0])
    return {
        one: replace(reading, samples_us=tuple(round(scale * sample, 3) for sample in reading.samples_us))
        for one, reading in new.items()
    }


def _merge(readings: dict[Subject, Measurement], new: Mapping[Subject, Measurement]) -> None:
    for subject, reading in new.items():
        if reading.rejection is None:
            earlier = readings.get(subject, Measurement())
            readings[subject] = Measurement(earlier.samples_us + reading.samples_us)
        elif reading.rejection.cause != "measurement_error" or subject not in readings:
            readings[subject] = reading  # A profile that could not be read is no defeat.


def _rounds(track: _Track, reserves: Reserves) -> Steps[None]:
    """Read the leader and its rivals again until none of them can be much faster than it."""
    repeats, ranking = track.repeats, Ranking(track.readings)
    for_final = 2 * repeats.final[0][0]
    joining: Sequence[Config] = ()
    left = repeats.all_rounds
    # A search time this far behind may belong to a config that is well ahead.
    reach = RESERVE_DOUBT * ranking.noise / math.sqrt(repeats.search) - 1.5 * TOLERANCE
    try:
        if ranking.leader and 0 < reach < math.inf:
            joining = reserves(ranking.time_us(ranking.leader) * math.exp(reach))
        while leader := ranking.leader:
            rivals = [one for one in ranking.configs if one != leader and _may_beat(ranking, one, leader)]
            field = [leader, *rivals, *joining]
            # Where readings come many at once, a round takes as many as it gets for the price.
            each = max(repeats.round, repeats.at_once // len(field))
            left -= len(field) * each
            if len(field) == 1 or left < 0 or not track.has_time_for(len(field) * each + for_final):
                return
            new = yield from track.run(field, each)
            if not any(reading.samples_us for reading in new.values()):
                return
            ranking, joining = Ranking(track.readings), ()
    except OutOfTime:
        track.cut_short = True


def _may_beat(ranking: Ranking, rival: Config, leader: Config) -> bool:
    lead, error = ranking.lead(rival, leader)
    return lead + DOUBT * error > TOLERANCE


def _final(track: _Track, holder: Config, leader: Config) -> Steps[Config | None]:
    fresh: dict[Subject, Measurement] = {}
    try:
        for repeats, spread in track.repeats.final:
            if fresh and not track.has_time_for(2 * repeats):
                break
            _merge(fresh, (yield from track.run([holder, leader], repeats)))
            if track.readings[holder].rejection:
                return Ranking(track.readings).leader
            if not (fresh[holder].samples_us and fresh[leader].samples_us):
                break
            ranking = Ranking(fresh)
            lead, error = ranking.lead(leader, holder)
            if lead > max(spread * error, MIN_SPREAD):
                return leader
            if not _may_beat(ranking, leader, holder):
                break
    except OutOfTime:
        track.cut_short = True
    return holder
