"""Divides the rows between the winners of one search. The default runs in any gap."""

import contextlib
import math
from collections.abc import Sequence
from itertools import pairwise

from ..core.deadline import OutOfTime
from ..core.errors import InputError
from ..core.row_ranges import RowRange
from . import served_rows
from .served_rows import Savings
from .stages import Session, Tuning


def divide_rows(session: Session, tunings: Sequence[Tuning]) -> list[RowRange | None]:
    """`tunings` are in rising order. None is for a winner of which nothing is known at other row counts."""
    backend, deadline = session.backend, session.budget.deadline
    rows = [0, *(one.workload.rows for one in tunings), 2**62]
    found: dict[int, RowRange] = {}
    savings: dict[int, Savings] = {}
    claims = {}
    for index, tuning in enumerate(tunings):
        if not served_rows.runs_at_any_rows(backend, tuning.winner):
            continue
        below, own, above = rows[index : index + 3]
        first, last = served_rows.widest(own)
        bounds = max(first, below + 1), min(last, above - 1)
        estimated = served_rows.estimated_savings(backend, tuning.winner, tuning.times_us, bounds, deadline)
        savings[index] = estimated or Savings(own, dict.fromkeys(bounds, 0.0))
        if estimated:
            found[index] = estimated.best_within(bounds)
        halfway = max(first, _halfway(below, own) + 1), min(last, _halfway(own, above))
        claims[index] = tuning.winner, found.get(index, halfway), estimated is not None
    if repeats := (session.repeats or backend.spec.repeats).between:
        with contextlib.suppress(OutOfTime, InputError):
            confirmed = served_rows.measured_ranges(backend, list(claims.values()), repeats, deadline)
            found = dict(zip(claims, confirmed, strict=True))
    for lower, upper in pairwise(found):
        ours, theirs = found[lower], found[upper]
        if ours[1] >= theirs[0]:
            split = _breakpoint(savings[lower], savings[upper], (theirs[0] - 1, ours[1]))
            found[lower], found[upper] = (ours[0], split), (split + 1, theirs[1])
    return [savings[one].best_within(found[one]) if one in found else None for one in range(len(tunings))]


def _breakpoint(lower: Savings, upper: Savings, limits: RowRange) -> int:
    """The last row count of the lower one, so that the two save most. Of equal ones, the most central."""
    halfway = _halfway(lower.own, upper.own)
    tried = (halfway, *lower.up_to, *(rows - 1 for rows in upper.up_to))
    return max(
        {min(max(rows, limits[0]), limits[1]) for rows in tried},
        key=lambda rows: (
            round(lower.best_end(rows)[0] + upper.best_end(rows + 1)[0], 4),
            -abs(rows - halfway),
        ),
    )


def _halfway(lower: int, upper: int) -> int:
    """The last row count that is nearer to `lower`, by ratio."""
    return max(math.isqrt(max(lower * upper - 1, 0)), lower)
