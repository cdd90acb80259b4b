"""Who leads a race, by how much, and how sure that is."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from ...backends.base import Subject
from ...core.config import Config
from ...core.results import Measurement

MIN_REPEATS = 3
"""Fewer readings than this tell nothing of their spread."""
_OUTLIER = 3.0
"""A reading is held to this many standard deviations from its config's median."""
_MAD_TO_DEVIATION = 1.4826


class Ranking:
    """Works on logarithms, so leads and noise are fractions of the time.

    Configs are compared by their mean, which needs a third fewer readings than a median to be as sure.
    Outliers are pulled in first, so that one stalled launch decides nothing.
    """

    def __init__(self, readings: Mapping[Subject, Measurement]) -> None:
        logs = {
            one: [math.log(max(sample, 1e-9)) for sample in reading.samples_us]
            for one, reading in readings.items()
            if isinstance(one, Config) and reading.samples_us
        }
        self._logs = _without_outliers(logs)
        self._means = {one: fmean(values) for one, values in self._logs.items()}
        self._squares = {
            one: sum((value - self._means[one]) ** 2 for value in values)
            for one, values in self._logs.items()
        }
        freedom = sum(len(values) - 1 for values in logs.values())
        self.noise = math.sqrt(sum(self._squares.values()) / freedom) if freedom else math.inf
        """The standard deviation of one reading, over all configs."""
        self.configs = sorted(logs, key=self._means.__getitem__)
        self.leader = self.configs[0] if self.configs else None

    def first_of(self, configs: Sequence[Config]) -> Config | None:
        return next((one for one in configs if one in self._means), None)

    def time_us(self, config: Config) -> float:
        return math.exp(self._means[config])

    def lead(self, config: Config, other: Config) -> tuple[float, float]:
        """How much faster `config` is than `other`, and the standard error of that."""
        return self._means[other] - self._means[config], math.hypot(self._error(config), self._error(other))

    def _error(self, config: Config) -> float:
        count = len(self._logs[config])
        if count < MIN_REPEATS:
            return math.inf
        # A few readings can agree by chance, so no config counts as quieter than the field.
        return max(self.noise, math.sqrt(self._squares[config] / (count - 1))) / math.sqrt(count)


def _without_outliers(logs: Mapping[Config, list[float]]) -> dict[Config, list[float]]:
    middles = {one: median(values) for one, values in logs.items()}
    gaps = {one: sorted(abs(value - middles[one]) for value in values) for one, values in logs.items()}
    # The smallest gap is the median's own, which says nothing of the noise.
    typical = median([gap for own in gaps.values() for gap in own[1:]] or [0.0])
    held = {}
    for one, values in logs.items():
        limit = _OUTLIER * _MAD_TO_DEVIATION * max(typical, median(gaps[one]))
        held[one] = [min(max(value, middles[one] - limit), middles[one] + limit) for value in values]
    return held
