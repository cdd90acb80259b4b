"""A Gaussian process that predicts how each candidate ranks, and whether it runs at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import ndtri

from .features import Features, Floats

NOISE = 0.007
"""The expected variance of what the features cannot explain, where a score's is 1."""
LATITUDE = 0.7
"""How far results may move the weights: the standard deviation of their logarithms' prior."""
NOISE_LATITUDE = 1.5
"""Devices differ more in their noise than parameters do in their weight."""
_JITTER = 1e-3
_PRIOR_RESULTS = 3
"""The scale of the scores is drawn towards 1 as if by this many results."""


@dataclass(frozen=True)
class Sites:
    """Points as the process sees them, a column each."""

    coordinates: Floats
    expected: Floats
    """The score before any result."""
    trends: Floats
    """A row for each linear term, scaled by the standard deviation of its coefficient."""

    def take(self, columns: Sequence[int] | slice) -> "Sites":
        return Sites(self.coordinates[:, columns], self.expected[columns], self.trends[:, columns])


@dataclass(frozen=True)
class Forecast:
    score: Floats
    deviation: Floats
    failure: Floats
    """The chance of having no time."""


def scores_of(times: Sequence[float]) -> Floats:
    """Ranks, spread like a normal distribution: a config that is 100 times too slow distorts nothing."""
    if not times:
        return np.zeros(0)
    ordered = np.sort(times)
    ranks = np.searchsorted(ordered, times) + np.searchsorted(ordered, times, side="right")
    scores: Floats = ndtri(ranks / (2 * len(times)))
    return _centred(scores) / (float(scores.std()) or 1)


class Surrogate:
    """A Matérn 3/2 kernel with a weight for each feature, plus the linear trends."""

    def __init__(self, features: Features, log_weights: Floats | None = None) -> None:
        """`log_weights` are those to expect, as another surrogate has learned them."""
        self._membership = features.membership
        self._prior = np.log([*features.weights, NOISE]) if log_weights is None else log_weights
        self._stiffness = np.array([LATITUDE] * len(features.weights) + [NOISE_LATITUDE]) ** -2
        self.log_weights = self._prior.copy()
        """Of each feature, and last of the noise."""

    def learn(self, known: Sites, scores: Floats, steps: int) -> None:
        """Move the weights towards their most probable values. A step or two per result keeps up."""
        if not (count := len(scores)):
            return
        timed = known.take(slice(count))
        squares = self._squared_distances(timed).reshape(-1, count * count)
        linear = timed.trends.T.astype(np.float64) @ timed.trends
        residuals = _centred(scores - timed.expected)
        rate = 1 / (self._stiffness + count / 12)
        for _ in range(steps):
            weights = np.exp(self.log_weights)
            distance = np.sqrt(3 * weights[:-1] @ squares).reshape(count, count)
            decay = np.exp(-distance)
            whiten = _inverse_root((1 + distance) * decay + linear, weights[-1])
            white = whiten @ residuals
            solved = whiten.T @ white
            pull = np.outer(solved, solved / _variance(white)) - whiten.T @ whiten
            slopes = np.append(-1.5 * squares @ (pull * decay).ravel(), np.trace(pull))
            gradient = weights * slopes / 2 - (self.log_weights - self._prior) * self._stiffness
            self.log_weights += np.clip(rate * gradient, -0.5, 0.5)

    def forecast(self, known: Sites, scores: Floats, failed: int, wanted: Sites) -> Forecast:
        """`known` holds the points that have `scores`, then `failed` ones, then those still running.

        In that order one factorisation serves all three: its first rows predict the score, more of them
        a failure, and the last say what is about to be learned. So a failure makes the configs beside it
        look neither slow nor known, which matters because the fastest tile is often the largest that fits.
        """
        timed, ended = len(scores), len(scores) + failed
        whiten = _inverse_root(self._covariance(known, known, np.float64), np.exp(self.log_weights[-1]))
        shared = whiten.astype(np.float32) @ self._covariance(known, wanted, np.float32)
        surprise = scores - known.expected[:timed]
        white = whiten[:timed, :timed] @ _centred(surprise)
        level = float(surprise.mean()) if timed else 0.0
        failures = whiten[:ended, timed:ended].sum(axis=1)
        explained = _column_squares(shared[:timed]) + _column_squares(shared[ended:])
        unexplained = 1 + _column_squares(wanted.trends) - explained
        return Forecast(
            white.astype(np.float32) @ shared[:timed] + wanted.expected + level,
            np.sqrt(_variance(white) * np.maximum(unexplained, 1e-6)),
            np.clip(failures.astype(np.float32) @ shared[:ended], 0, 1),
        )

    def _squared_distances(self, sites: Sites) -> Floats:
        """Between each two sites, for each feature."""
        coordinates = sites.coordinates.astype(np.float64)
        products = (self._membership[:, None, :] * coordinates.T) @ coordinates
        lengths = self._membership @ (coordinates * coordinates)
        squares: Floats = np.abs(lengths[:, :, None] + lengths[:, None, :] - 2 * products)
        return squares

    def _covariance(self, rows: Sites, columns: Sites, precision: type[np.floating]) -> Floats:
        weights = (3 * np.exp(self.log_weights[:-1]) @ self._membership).astype(precision)
        ours, theirs = (sites.coordinates.astype(precision, copy=False) for sites in (rows, columns))
        # In place, since these have an entry for every result and candidate.
        distance: Floats = (ours.T * (-2 * weights)) @ theirs
        distance += weights @ (theirs * theirs)
        distance += (weights @ (ours * ours))[:, None]
        np.sqrt(np.abs(distance, out=distance), out=distance)
        covariance = np.exp(-distance)
        distance += 1
        covariance *= distance
        covariance += rows.trends.T.astype(precision) @ columns.trends.astype(precision, copy=False)
        return covariance


def _inverse_root(covariance: Floats, noise: float) -> Floats:
    """The inverse of the Cholesky factor, with noise added to the diagonal."""
    covariance.flat[:: len(covariance) + 1] += noise + _JITTER
    inverse: Floats = dtrtri(dpotrf(covariance, lower=1)[0], lower=1)[0]
    return inverse


def _centred(values: Floats) -> Floats:
    return values - values.mean() if values.size else values


def _variance(white: Floats) -> float:
    return float(white @ white + _PRIOR_RESULTS) / (len(white) + _PRIOR_RESULTS)


def _column_squares(matrix: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->j", matrix, matrix)
    return squares
