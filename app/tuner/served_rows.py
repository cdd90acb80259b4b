"""Divides the rows between the winners of one search. The default runs where none keeps up with it."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

from ..backends.base import Backend, Request
from ..core.config import Config
from ..core.deadline import OutOfTime
from ..core.errors import InputError
from ..core.results import Champion
from ..core.row_ranges import TOLERANCE, RowRange
from ..core.workload import MAX_ROWS, Workload
from .row_times import MOST_AT_A_PROBE, RowTimes, ratio_of, time_of

REACH = 2
"""The champions serve down to the first tuned row count over this, and up to the last one times this."""
_AS_GOOD = 1.01
"""A range goes on where its config is within this many times the default's time."""
# Ratios of the row counts at which the device confirms a range, with estimates and without.
_ESTIMATED_STEP = 1.5
_MEASURED_STEP = 1.08


def widest(rows: int) -> RowRange:
    return math.ceil(rows / REACH), min(rows * REACH, MAX_ROWS)


def divide_rows(times: RowTimes, winners: Sequence[Champion], repeats: int) -> list[RowRange | None]:
    """`winners` are in rising order. With `repeats`, as many readings confirm each range.

    None is for a winner of which nothing is known at other row counts.
    """
    rows = [one.workload.rows for one in winners]
    limits = widest(rows[0])[0] - 1, widest(rows[-1])[1] + 1
    ranges: list[RowRange | None] = [None] * len(winners)
    with contextlib.suppress(OutOfTime):
        if any(times.estimates(rows[-1], [winners[-1].config]).values()):
            gaps = [
                *zip(pairwise([limits[0], *rows, limits[1]]), pairwise([None, *winners, None]), strict=True)
            ]
            # Other row counts are specialised to other code, which the splits would compile one by one.
            jobs = (job for between, sides in gaps for job in _needed(times, between, sides))
            times.backend.compile_together(jobs, times.deadline)
            splits = [_split(times, between, *sides) for between, sides in gaps]
            ranges = [(below[1], above[0]) for below, above in pairwise(splits)]
    if repeats:
        halfway = [limits[0], *(math.isqrt(low * high - 1) for low, high in pairwise(rows)), limits[1] - 1]
        claims = [own or (low + 1, high) for own, (low, high) in zip(ranges, pairwise(halfway), strict=True)]
        with contextlib.suppress(OutOfTime, InputError):
            return [*_confirmed(times, dict(zip(rows, claims, strict=True)), winners, all(ranges), repeats)]
    return ranges


def _needed(
    times: RowTimes, between: RowRange, sides: Sequence[Champion | None]
) -> Iterator[tuple[Workload, Config]]:
    """The estimates that a split starts from. None, where each row count would cost a compile."""
    gap = [] if times.compiles_each_count else times.stretches((between[0] + 1, between[1] - 1))
    for rows in dict.fromkeys(rows for stretch in gap for rows in stretch):
        if default := times.default(rows):
            for config in {default, *(one.config for one in sides if one)}:
                yield times.family.with_rows(rows), config


def _split(times: RowTimes, between: RowRange, lower: Champion | None, upper: Champion | None) -> RowRange:
    """The last row count of the lower winner and the first of the upper one, so that the two save most."""
    gap = times.stretches((between[0] + 1, between[1] - 1))
    up, down = _savings(times, lower, gap), _savings(times, upper, gap[::-1])
    ours, theirs = max(
        (pair for pair in product(range(len(up)), range(len(down))) if sum(pair) <= len(gap)),
        key=lambda pair: (round(up[pair[0]] + down[pair[1]], 6), -abs(pair[0] - pair[1])),
    )
    return gap[ours - 1][1] if ours else between[0], gap[-theirs][0] if theirs else between[1]


def _savings(times: RowTimes, winner: Champion | None, outwards: Sequence[RowRange]) -> list[float]:
    """What it saves on none of the stretches, on the first, on two and so on, for as long as it keeps up."""
    saved = [0.0]
    for first, last in outwards:
        if not (winner and times.keeps_up(winner.config, (first, last), winner.workload.rows)):
            break
        ratio = times.ratio(winner.config, last, winner.workload.rows)
        saved.append(saved[-1] + (last - first + times.step) * math.log(_AS_GOOD / ratio))
    return saved


def _confirmed(
    times: RowTimes, claims: dict[int, RowRange], winners: Sequence[Champion], estimated: bool, repeats: int
) -> list[RowRange]:
    """Each range, cut back to where the device agrees. All are timed together."""
    ratio = _ESTIMATED_STEP if estimated else _MEASURED_STEP
    paths = {own: [_path(own, end, times.step, ratio) for end in suits] for own, suits in claims.items()}
    subjects: dict[int, dict[Config, None]] = {}
    for winner, sides in zip(winners, paths.values(), strict=True):
        for rows in {rows for path in sides for rows in path[estimated:]}:
            if (default := times.default(rows)) and (default != winner.config or not estimated):
                subjects.setdefault(rows, {}).update(dict.fromkeys([winner.config, default]))
    readings = _read(times.backend, times.family, subjects, repeats, times.deadline)

    def over_default(config: Config, ours: int, theirs: int) -> float:
        if (default := times.default(theirs)) == config == times.default(ours):
            return 1.0
        return ratio_of(readings.get((ours, config)), readings.get((theirs, default)))

    def end_of(path: list[int], config: Config) -> int:
        for here, there in pairwise(path):
            low, high = sorted((here, there))
            bounded = estimated or high - low == times.step or over_default(config, high, low) <= TOLERANCE
            if over_default(config, there, there) > MOST_AT_A_PROBE or not bounded:
                return here
        return path[-1]

    return [
        (end_of(down, winner.config), end_of(up, winner.config))
        for winner, (down, up) in zip(winners, paths.values(), strict=True)
    ]


def _read(
    backend: Backend,
    family: Workload,
    subjects: dict[int, dict[Config, None]],
    repeats: int,
    deadline: float | None,
) -> dict[tuple[int, object], float]:
    requests = [
        Request(family.with_rows(rows), [*some], repeats, deadline) for rows, some in subjects.items()
    ]
    # Even a trace of nothing would wait for the device's lock.
    measured = backend.measure_rows(requests) if requests else []
    return {
        (request.workload.rows, subject): time_of(reading)
        for request, readings in zip(requests, measured, strict=True)
        for subject, reading in zip(request.subjects, readings, strict=True)
    }


def _path(start: int, end: int, multiple: int, ratio: float) -> list[int]:
    """Multiples from `start` towards `end`, with about `ratio` or less between two neighbours."""
    first = start // multiple
    last = end // multiple if end > start else -(-end // multiple)
    count = max(math.ceil(abs(math.log(last / first, ratio)) - 1e-9), 1)
    units = (round(first * (last / first) ** (index / count)) for index in range(count + 1))
    return [unit * multiple for unit in dict.fromkeys(units)]
