"""Which of the row counts that production calls are left to tune, and the groups that cover them.

One is left unless a champion serves it, or a search has passed over it and kept the default there.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from ...core import serving
from ...core.breakpoints import Span, served_spans
from ...core.integers import round_up
from ...core.results import Source, is_estimate
from ...core.row_ranges import RowRange
from ...core.target import Target, package_version
from ...core.usage import hull
from ...core.workload import Workload
from ..champions.served import ChipIndex, Served
from ..db.columns import now
from ..db.queries import equalities
from ..db.rows import family_key, target_key
from ..db.tables import runs

NEAR = 1.25
"""Gaps within this ratio are tuned as one, and no two row counts inside one are nearer."""
TRIES = 3
"""Where no step has time for two row counts, the rows between them are given up after this many tunings."""
FAILURES, REST = 2, timedelta(days=7)
"""A row count whose tuning has failed this often within that time is left alone."""

Spans = Sequence[Span[Served]]


@dataclass(frozen=True)
class Gap:
    group: tuple[Workload, ...]
    """What one search should tune, in rising order. It is empty while they keep failing."""
    demanded: tuple[Workload, ...]
    """The demand whose calls fall into it."""


class _Hole(NamedTuple):
    first: int
    last: int
    below: Served | None = None
    above: Served | None = None
    """The champions of the called row counts that come next to it."""


class _Tried(NamedTuple):
    searched: list[RowRange]
    tunings: Counter[int]
    """By row count."""


class Gaps:
    """Of one chip, for one question. It remembers what it has read."""

    def __init__(self, connection: Connection, index: ChipIndex) -> None:
        self._connection, self._index = connection, index
        self._tried: dict[tuple[int, ...], _Tried] = {}

    def is_left(self, called: RowRange, spans: Spans, step: int) -> bool:
        return bool(self._holes(called, spans, step))

    def to_tune(
        self,
        called: Mapping[Workload, RowRange],
        targets: Mapping[str, Target],
        source: Source,
        reach: float | None = None,
    ) -> list[Gap]:
        """For a host with these targets. With `reach`, its champions count only within that ratio."""
        families = defaultdict(list)
        for workload in called:
            families[family_key(workload)].append(workload)
        failing, gaps = self._failing(source), []
        for key, members in families.items():
            target, step = targets[members[0].op], members[0].row_multiple
            spans = self._spans(key, target, source, step, reach)
            holes = [(hole, one) for one in members for hole in self._holes(called[one], spans, step)]
            tuned = {span.champion.rows for span in spans}
            for joined in _joined(holes, step):
                wanted = [members[0].with_rows(rows) for rows in _row_counts(joined)]
                group = [one for one in wanted if (one.key, target_key(target)) not in failing]
                is_futile = group != wanted and all(one.rows in tuned for one in group)
                demanded = tuple(dict.fromkeys(one for _, one in joined))
                gaps.append(Gap(() if is_futile else tuple(group), demanded))
        return gaps

    def _spans(self, family: str, target: Target, source: Source, step: int, reach: float | None) -> Spans:
        """An estimate is no use where any measured champion serves."""
        ladders = [
            (serving.misfit(*conditions, serving.Wanted()), rungs)
            for conditions, rungs in self._index.families().get(family, {}).items()
            if conditions == (source, target) or (is_estimate(source) and not is_estimate(conditions[0]))
        ]

        def suits(one: Served) -> RowRange:
            if not reach or one.source != source:
                return one.suits
            return max(one.suits[0], int(one.rows / reach) + 1), min(one.suits[1], int(one.rows * reach))

        return served_spans(ladders, suits, None, step)

    def _holes(self, called: RowRange, spans: Spans, step: int) -> list[_Hole]:
        holes = _without(called, (span[:2] for span in spans), step)
        # A function that runs only where it was recorded is searched at no row count in between.
        if not holes or all(span.champion.suits[0] == span.champion.suits[1] for span in spans):
            return [_Hole(*hole) for hole in holes]
        searched, tunings = self._read_tried({span.champion for span in spans})
        ends = {span.last + step: span.champion for span in spans if span.last >= called[0]}
        starts = {span.first - step: span.champion for span in spans if span.first <= called[1]}
        left = (part for hole in holes for part in _without(hole, searched, step))
        return [
            hole
            for hole in (_Hole(first, last, ends.get(first), starts.get(last)) for first, last in left)
            if not all(one and tunings[one.rows] >= TRIES for one in (hole.below, hole.above))
        ]

    def _read_tried(self, champions: Collection[Served]) -> _Tried:
        """The runs of one search are open together in one process. Another release may search better."""
        if (ids := tuple(sorted(one.id for one in champions))) in self._tried:
            return self._tried[ids]
        run, subjects = runs.c, {(one.workload_key, target_key(one.target), one.source) for one in champions}
        query = select(
            *run["workload_key", "target_key", "source", "host", "pid"],
            *run["row_count", "versions", "started_at", "ended_at"],
        ).where(run.workload_key.in_({key for key, _, _ in subjects}), run.status == "finished")
        tried = self._tried[ids] = _Tried([], Counter())
        process = ended_at = None
        for row in self._connection.execute(query.order_by(run.host, run.pid, run.id)):
            if row[:3] in subjects and row.versions.get("tiletune") == _release():
                tried.tunings[row.row_count] += 1
                own = row.row_count, row.row_count
                if row[1:5] == process and row.started_at < ended_at:
                    tried.searched[-1] = hull([tried.searched[-1], own])
                else:
                    tried.searched.append(own)
                    process, ended_at = row[1:5], row.ended_at
        return tried

    def _failing(self, source: Source) -> set[tuple[str, str]]:
        """By the keys of workload and target."""
        subject = runs.c["workload_key", "target_key"]
        failed = equalities(runs, chip=self._index.chip, source=source, status="failed")
        query = select(*subject).where(*failed, runs.c.ended_at > now() - REST).group_by(*subject)
        return {(row[0], row[1]) for row in self._connection.execute(query.having(func.count() >= FAILURES))}


@cache
def _release() -> str | None:
    return package_version("tiletune")


def _without(rows: RowRange, covered: Iterable[RowRange], step: int) -> list[RowRange]:
    (first, last), left = rows, []
    for low, high in sorted(covered):
        if first <= high and low <= last:
            left.append((first, round_up(low, step) - step))
            first = round_up(high + 1, step)
    return [(low, high) for low, high in (*left, (first, last)) if low <= high]


def _joined(holes: Iterable[tuple[_Hole, Workload]], step: int) -> Iterator[list[tuple[_Hole, Workload]]]:
    joined: list[tuple[_Hole, Workload]] = []
    last = 0
    for hole, workload in sorted(holes, key=lambda pair: pair[0][:2]):
        if joined and hole.first > max(last * NEAR, last + step):
            yield joined
            joined = []
        joined.append((hole, workload))
        last = max(last, hole.last)
    if joined:
        yield joined


def _row_counts(joined: Sequence[tuple[_Hole, Workload]]) -> list[int]:
    """The ends, and the demand's own row counts between them. A champion beside an end stands for that."""
    lowest, highest = joined[0][0], max((hole for hole, _ in joined), key=lambda hole: hole.last)
    first = lowest.below.rows if lowest.below and not lowest.below.pinned else lowest.first
    last = highest.above.rows if highest.above and not highest.above.pinned else highest.last
    counts = [first]
    for rows in sorted(one.rows for hole, one in joined if hole.first <= one.rows <= hole.last):
        if counts[-1] * NEAR <= rows <= last / NEAR:
            counts.append(rows)
    return sorted({*counts, last})
