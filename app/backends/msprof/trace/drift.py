"""Finds the part of a trace in which the chip ran slower than in the rest."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from ..output import DOWN_CLOCKED_AT

PARTS = 4
_STANDARD_ERRORS = 5.0
# For normal noise, from the median gap between two readings to the standard error of the gap between two
# medians of one reading each.
_GAP_TO_ERROR = 1.2533 / 0.6745


def slowdowns(controls_us: Sequence[float | None]) -> list[float]:
    """For each control, how much slower its part of the trace ran than the fastest part.

    It is a fraction, and 0 wherever the controls' own scatter could explain it.
    """
    size = math.ceil(len(controls_us) / PARTS)
    parts = [
        [math.log(time_us) for time_us in controls_us[first : first + size] if time_us]
        for first in range(0, len(controls_us), size)
    ]
    # Gaps between neighbours show the noise, and hardly the drift.
    gaps = [abs(later - earlier) for part in parts for earlier, later in pairwise(part)]
    if not gaps:
        return [0.0] * len(controls_us)
    limit = max(-math.log(DOWN_CLOCKED_AT), _STANDARD_ERRORS * _GAP_TO_ERROR * median(gaps) / math.sqrt(size))
    fastest = min(median(part) for part in parts if part)
    lags = [median(part) - fastest if part else 0.0 for part in parts]
    return [
        math.expm1(lag) if (lag := lags[index // size]) > limit else 0.0 for index in range(len(controls_us))
    ]
