"""What the dispatcher has told a caller that keeps it, and for which row counts that holds."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from ..core.row_ranges import RowRange
from ..core.snapshot import Family
from ..core.workload import MAX_ROWS, Workload
from .choice import Choice
from .demand import Counter, bucket


class UsersCall(Protocol):
    """A call of a decorated function."""

    any_config_is_right: bool

    def fits(self, workload: Workload) -> bool:
        """Whether it is also a call of another workload."""


@dataclass(frozen=True, slots=True, eq=False)
class Answer:
    choice: Choice
    counter: Counter
    stamp: object
    """Stands for the table that it came from, which it must not keep alive."""

    def at(self, rows: int) -> Choice:
        """For another row count that it holds for."""
        return replace(self.choice, workload=self.choice.workload.with_rows(rows))


def workload_in(family: Family, rows: int) -> Workload:
    op, dtype, width, attrs = family
    return Workload(op, dtype, rows, width, attrs)


def between_cuts(number: int, cuts: Iterable[int], within: RowRange) -> RowRange:
    """The part of a range that holds the number. Each cut is the first number of a part."""
    first, last = within
    for cut in cuts:
        first, last = (max(first, cut), last) if cut <= number else (first, min(last, cut - 1))
    return first, last


def reach_of(workload: Workload, cuts: Iterable[int], choose: Callable[[Workload], Choice]) -> RowRange:
    """The row counts with the workload's champion, reason, side against the vendor and bucket.

    Between two cuts none of them comes back once it has changed, so bisection finds the ends.
    """

    def outcome(one: Workload) -> object:
        choice = choose(one)
        return choice.champion, choice.reason, choice.vendor_is_faster(True), choice.vendor_is_faster(False)

    rows = workload.rows
    first, last = between_cuts(rows, cuts, (max(rows // 2, 1), min(2 * rows, MAX_ROWS)))
    for sign in (bucket, outcome):
        first, last = (_farthest(workload, end, sign) for end in (first, last))
    return first, last


def _farthest(workload: Workload, end: int, sign: Callable[[Workload], object]) -> int:
    own, step = sign(workload), 1 if end > workload.rows else -1

    def differs(rows: int) -> bool:
        return sign(workload.with_rows(rows)) != own

    if not differs(end):
        return end
    way = range(workload.rows, end, step)
    return way[bisect_left(way, True, key=differs) - 1]
