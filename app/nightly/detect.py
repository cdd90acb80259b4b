"""Whether a time is slower than its history by more than the noise. Times are compared as logarithms."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

HISTORY = 40
"""How many past times are read."""
ASSUMED_NOISE = 0.02
"""The standard deviation from night to night, until a history proves it larger or smaller."""
LEAST_NOISE = 0.008
ESTIMATE_NOISE = 0.004
"""An estimate repeats itself exactly, but a change under about 1% is not worth a report."""
SIGMAS = 2.5

_OUTLIER_SIGMAS = 3.5
_MIN_DIFFERENCES = 4
_NIGHTS_TO_IMPROVE = 2


@dataclass(frozen=True)
class Baseline:
    time_us: float
    margin: float
    """The largest slowdown, as a fraction, that noise explains."""
    last_normal: int
    """The position in the history of the latest time that was plainly not slow."""

    def is_exceeded_by(self, time_us: float) -> bool:
        return time_us > self.time_us * (1 + self.margin)


def baseline(history: Sequence[float], exact: bool = False, winners: Container[int] = ()) -> Baseline:
    """From at least one time, oldest first. `exact` times are estimates.

    `winners` are the positions at which a config beat the one before. A race has confirmed those gains.
    """
    logs = [math.log(time_us) for time_us in history]
    noise = ESTIMATE_NOISE if exact else _noise(logs)
    level = _level(logs, noise, proven=range(len(logs)) if exact else winners)
    centre = fmean(logs[position] for position in level)
    margin = _margin(SIGMAS, noise, len(level))
    last_normal = max(position for position in level if logs[position] <= centre + margin / 2)
    return Baseline(math.exp(centre), math.expm1(margin), last_normal)


def _noise(logs: Sequence[float]) -> float:
    """From the differences between neighbours, in which a lasting change shows only once."""
    differences = [abs(later - earlier) / math.sqrt(2) for earlier, later in pairwise(logs)]
    if len(differences) < _MIN_DIFFERENCES:
        return ASSUMED_NOISE
    # For normal noise, the median difference is 0.6745 standard deviations.
    limit = _OUTLIER_SIGMAS * median(differences) / 0.6745
    usual = [difference for difference in differences if difference <= limit]
    seen = math.sqrt(fmean(difference**2 for difference in usual))
    # About 99% bounds. Neighbouring differences share a time, so each is worth two thirds of one.
    doubt = math.exp(2.5 / math.sqrt(2 * len(usual) * 2 / 3))
    return max(min(ASSUMED_NOISE, seen * doubt), seen / doubt, LEAST_NOISE)


def _level(logs: Sequence[float], noise: float, proven: Container[int]) -> list[int]:
    """The positions of the normal times. A lasting improvement is the new normal; a slowdown never is."""
    level: list[int] = [0]
    faster: list[int] = []
    for position, time in enumerate(logs[1:], 1):
        gap = time - fmean(logs[earlier] for earlier in level)
        if gap < -_margin(_OUTLIER_SIGMAS, noise, len(level)):
            faster.append(position)
            if position in proven:
                level, faster = [position], []
            elif len(faster) == _NIGHTS_TO_IMPROVE:
                level, faster = faster, []
            continue
        faster = []
        if gap <= _margin(SIGMAS, noise, len(level)):
            level.append(position)
    return level


def _margin(sigmas: float, noise: float, count: int) -> float:
    """A mean of few times is itself uncertain."""
    return sigmas * noise * math.sqrt(1 + 1 / count)
