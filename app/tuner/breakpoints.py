"""Gives the winners of one search their ranges, and has each config checked over all its rows."""

import contextlib
from collections.abc import Sequence

from ..core.deadline import OutOfTime
from ..core.row_ranges import RowRange
from ..operators.protocol import tunable_of
from .row_times import RowTimes
from .served_rows import divide_rows
from .stages import Session, Tuning


def first_unsettled(session: Session, times: RowTimes, tunings: Sequence[Tuning]) -> Tuning | None:
    """`tunings` have raced, and are in rising order. One whose winner fails its checks must race again."""
    ranges = _ranges(session, times, tunings)
    runs: list[list[tuple[Tuning, RowRange | None]]] = []
    for tuning, suits in zip(tunings, ranges, strict=True):
        lower, before = runs[-1][-1] if runs else (tuning, None)
        goes_on = suits and before and before[1] + times.step == suits[0]
        if not (goes_on and lower.winner.config == tuning.winner.config):
            runs.append([])
        runs[-1].append((tuning, suits))
    for run in runs:
        (lowest, first), (_, last) = run[0], run[-1]
        whole = (lowest.workload, (first[0], last[1])) if first and last and len(run) > 1 else None
        if failed := next((tuning for tuning, suits in run if not tuning.settle(suits, whole)), None):
            return failed
    return None


def _ranges(session: Session, times: RowTimes, tunings: Sequence[Tuning]) -> Sequence[RowRange | None]:
    backend, winners = session.backend, [one.winner for one in tunings]
    if not winners or tunable_of(times.family.op).row_counts(winners[-1].workload, backend.chip) is not None:
        return [None] * len(winners)
    times.find_cost(winners[-1].workload.rows, {winners[-1].config, winners[-1].default_config})
    with contextlib.suppress(OutOfTime):
        for one in winners:
            raced = {one.default_config: one.default_time_us, one.config: one.time_us}
            times.learn(one.workload.rows, {config: us for config, us in raced.items() if us})
    return divide_rows(times, winners, (session.repeats or backend.spec.repeats).between)
