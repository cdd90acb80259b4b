"""Ranges of row counts, and the one that a champion gets where nothing better is known."""

import math

RowRange = tuple[int, int]
"""The first row count and the last."""

TOLERANCE = 1.10
"""A served config may take this many times the default's time, and no more."""
_WIDEST_CAUTIOUS = 2.0


def suited(
    rows: int, stored: tuple[int, int], time_us: float | None, default_time_us: float | None
) -> RowRange:
    """The range that was stored with a champion of `rows`, or a cautious one if that does not hold it.

    The cautious one assumes that with fewer rows only the default gets faster, in proportion. A champion
    tends to fill the cores exactly, so one more row may double its time, which its lead must cover.
    """
    if stored[0] <= rows <= stored[1]:
        return stored
    lead = default_time_us / time_us if time_us and default_time_us else 1.0
    reach = min(max(lead * TOLERANCE, 1.0), _WIDEST_CAUTIOUS)
    return math.ceil(rows / reach), rows * math.floor(reach)


def spell_range(rows: RowRange) -> str:
    return str(rows[0]) if rows[0] == rows[1] else f"{rows[0]}..{rows[1]}"
