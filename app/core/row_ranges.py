"""Ranges of row counts, and the one that a config serves where only its own row count was tried."""

import math

from .catalogue import spec_of
from .workload import Workload

RowRange = tuple[int, int]
"""The first row count and the last."""

TOLERANCE = 1.10
"""A served config may take this many times the default's time, and no more."""
_WIDEST_CAUTIOUS = 2.0


def range_from_one_time(workload: Workload, time_us: float, default_time_us: float | None) -> RowRange:
    cautious = cautious_range(workload.rows, time_us, default_time_us)
    return spec_of(workload.op, import_plugins=True).range_of_one_check(workload.rows, cautious)


def cautious_range(rows: int, time_us: float | None, default_time_us: float | None) -> RowRange:
    """It assumes that with fewer rows only the default gets faster, in proportion.

    A champion tends to fill the cores exactly, so one more row may double its time. Its lead must cover that.
    """
    lead = default_time_us / time_us if time_us and default_time_us else 1.0
    reach = min(max(lead * TOLERANCE, 1.0), _WIDEST_CAUTIOUS)
    return math.ceil(rows / reach), rows * math.floor(reach)


def checked_bounds(rows: int, first: int, last: int) -> RowRange:
    """The range of a champion of `rows`, which must hold them."""
    if not 1 <= first <= rows <= last:
        raise ValueError(f"a champion of {rows} rows cannot serve the range {first}..{last}")
    return first, last


def spell_range(rows: RowRange) -> str:
    return str(rows[0]) if rows[0] == rows[1] else f"{rows[0]}..{rows[1]}"
