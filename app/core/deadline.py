"""Time budgets, as moments on the `time.monotonic` clock."""

import time

from .errors import TiletuneError


class OutOfTime(TiletuneError):
    """The caller's budget ended before the work did."""


def seconds_left(deadline: float | None, limit: float) -> float:
    """The time limit for the next step: `limit`, or less if the deadline is nearer."""
    if deadline is None:
        return limit
    left = deadline - time.monotonic()
    if left <= 0:
        raise OutOfTime("the time budget is used up")
    return min(left, limit)


def ensure_time_left(deadline: float | None) -> None:
    """Call after a timeout, to tell the end of the budget from a step that hangs."""
    seconds_left(deadline, 0)
