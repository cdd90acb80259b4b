"""The choice of the next candidate: the one with the largest expected improvement."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped, unused-ignore]

from .features import Features, Floats, Integers, Point
from .surrogate import Forecast, Sites, Surrogate, scores_of

Hint = Sequence[tuple[Point, float | None]]
"""Times from elsewhere, such as another chip or an estimate, with None for a failure. Only their order
counts, and their points need not be candidates."""

RANDOM_STARTS = 6

# Hardware favours powers of two. Each other size is expected to cost this much score, give or take the
# doubt, and takes this much from the logarithm of a candidate's odds among the random starts.
ODD_SIZE_SCORE = 0.5
ODD_SIZE_DOUBT = 0.3
ODD_SIZE_ODDS = 2.0

# The expected slope of our scores over the mean of those that the hints predict, and each hint's doubt.
HINT_TRUST = 0.6
HINT_DOUBT = 0.4
FAILURE_SCORE = 2.0
"""What a hint predicts where its configs failed: about the score of its slowest."""

MAX_RESULTS = 128
"""The process is fitted to no more, which bounds the cost of a choice."""
_STEPS_PER_CHOICE = 2
_STEPS_PER_HINT = 15


class Acquisition:
    def __init__(self, features: Features, hints: Sequence[Hint], seed: int | None) -> None:
        self._features = features
        self._random = np.random.default_rng(seed)
        self._odd_sizes = features.odd_sizes(features.positions)
        self._sites = self._plain_sites(features.positions)
        self._surrogate = Surrogate(features)
        self._hinted = False
        with _one_thread():
            lessons = [lesson for hint in hints if (lesson := self._lesson(hint))]
        if lessons:
            self._start_from(*zip(*lessons, strict=True))

    def choose(
        self, results: Mapping[int, float | None], running: Sequence[int], preferred: Collection[int] = ()
    ) -> int | None:
        """A candidate that is in neither, if one is left. `results` are by candidate, oldest first."""
        untried = np.ones(len(self._odd_sizes), dtype=bool)
        untried[[*results, *running]] = False
        if not untried.any():
            return None
        if (left := untried & np.isin(np.arange(len(untried)), [*preferred])).any():
            untried = left
        with _one_thread():
            return int(np.where(untried, self._merit(results, running), -np.inf).argmax())

    def _merit(self, results: Mapping[int, float | None], running: Sequence[int]) -> Floats:
        tried = len(results) + len(running)
        if not self._hinted and (tried < RANDOM_STARTS or not results):
            return self._random.gumbel(size=len(self._odd_sizes)) - ODD_SIZE_ODDS * self._odd_sizes
        if not tried:
            return -self._sites.expected
        kept = _most_telling(results)
        times = {index: time for index, time in kept.items() if time is not None}
        failed = [index for index in kept if index not in times]
        known = self._sites.take([*times, *failed, *running[-MAX_RESULTS:]])
        scores = scores_of(list(times.values()))
        self._surrogate.learn(known, scores, _STEPS_PER_CHOICE)
        forecast = self._surrogate.forecast(known, scores, len(failed), self._sites)
        # A running candidate is taken at its forecast, so that a batch does not crowd around one place.
        best = min([*scores, *forecast.score[list(running)]], default=forecast.score.min())
        return _expected_improvement(forecast, float(best))

    def _plain_sites(self, positions: Integers) -> Sites:
        odd = self._features.odd_sizes(positions)
        trends = np.array([np.ones_like(odd), ODD_SIZE_DOUBT * odd])
        parts = (self._features.coordinates(positions), ODD_SIZE_SCORE * odd, trends)
        return Sites(*(np.ascontiguousarray(part, dtype=np.float32) for part in parts))

    def _lesson(self, hint: Hint) -> tuple[Floats, Floats] | None:
        """The score that a hint predicts for each candidate, and the weights that explain it."""
        located = [
            (place, time) for point, time in hint if (place := self._features.locate(point)) is not None
        ]
        kept = _most_telling({index: time for index, (_, time) in enumerate(located)})
        times = {index: time for index, time in kept.items() if time is not None}
        if len(set(times.values())) < 2:
            return None
        order = [*times, *(index for index in kept if index not in times)]
        known = self._plain_sites(np.array([located[index][0] for index in order], dtype=np.intp).T)
        surrogate = Surrogate(self._features)
        scores = scores_of(list(times.values()))
        surrogate.learn(known, scores, _STEPS_PER_HINT)
        forecast = surrogate.forecast(known, scores, len(order) - len(times), self._sites)
        return forecast.score + FAILURE_SCORE * forecast.failure, surrogate.log_weights

    def _start_from(self, predictions: Sequence[Floats], log_weights: Sequence[Floats]) -> None:
        """Each hint becomes a trend. Results set its slope, so they can mute a hint or turn it round."""
        surfaces = np.array(predictions, dtype=np.float32)
        # A slope then turns about the good end, which is where the search goes.
        surfaces -= np.quantile(surfaces, 0.05, axis=1, keepdims=True).astype(np.float32)
        trends = np.vstack([self._sites.trends, HINT_DOUBT * surfaces])
        self._sites = Sites(self._sites.coordinates, HINT_TRUST * surfaces.mean(axis=0), trends)
        self._surrogate = Surrogate(self._features, np.mean(log_weights, axis=0))
        self._hinted = True


def _one_thread() -> AbstractContextManager[object]:
    """On matrices this small, and a host that is busy compiling, BLAS threads cost ten times the work."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _most_telling(results: Mapping[int, float | None]) -> Mapping[int, float | None]:
    """The fastest, and the latest of the rest."""
    if len(results) <= MAX_RESULTS:
        return results
    fastest = sorted(results, key=lambda index: (results[index] is None, results[index]))[: MAX_RESULTS // 2]
    return {
        index: results[index]
        for index in list(dict.fromkeys([*fastest, *reversed(list(results))]))[:MAX_RESULTS]
    }


def _expected_improvement(forecast: Forecast, best: float) -> Floats:
    gain = (best - forecast.score) / forecast.deviation
    density = np.exp(-gain * gain / 2) / np.float32(np.sqrt(2 * np.pi))
    improvement: Floats = forecast.deviation * (gain * ndtr(gain) + density)
    # Squared, since unexplored corners that fail promise much. Never 0, so that a choice remains.
    return improvement * (1.01 - forecast.failure) ** 2
