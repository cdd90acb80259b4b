"""Finds the row counts that a champion suits, from estimates and from readings between the tuned row counts.

A config's time does not fall as rows are added. So between two row counts, the champion's time at the larger
and the default's at the smaller bound the ratio at every row count, and a few dozen times cover millions.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from ..backends.base import Backend, Request
from ..core.checked_rows import SPECIALISED_MULTIPLE
from ..core.config import Config
from ..core.deadline import OutOfTime
from ..core.errors import InputError
from ..core.results import Champion, Measurement, is_estimate
from ..core.row_ranges import TOLERANCE, RowRange
from ..core.workload import MAX_ROWS, Workload
from ..operators.protocol import tunable_of

REACH = 2
"""A champion serves at most this many times its own row count, and at least this fraction of it."""
# Of the champion's time to the default's.
_MOST_AT_A_PROBE = 1.04
_MOST_BETWEEN = 1.08
_UNMEASURED = 0.95
"""A default config that was not timed on the device is taken to be this much faster than the model says."""
# Ratios of row counts.
_ESTIMATED_STEP = 1.2
_MEASURED_STEP = 1.08
_FINEST_CROSSING = 1.02

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Savings:
    """What a champion saves over all row counts from its own to another, in units of the default's time."""

    own: int
    up_to: Mapping[int, float]
    """Its keys span the row counts at which the champion is never much slower than the default."""

    def best_within(self, limits: RowRange) -> RowRange:
        return self.best_end(limits[0])[1], self.best_end(limits[1])[1]

    def best_end(self, limit: int) -> tuple[float, int]:
        """The largest saving on the way to `limit`, and the farthest row count that has it."""
        known = sorted(self.up_to)
        low, high = sorted((self.own, min(max(limit, known[0]), known[-1])))
        ends = [low, high, *(rows for rows in known if low < rows < high)]
        saved = np.interp(ends, known, [self.up_to[rows] for rows in known]).round(6).tolist()
        return max(zip(saved, ends, strict=True), key=lambda one: (one[0], abs(one[1] - self.own)))


def widest(rows: int) -> RowRange:
    return math.ceil(rows / REACH), min(rows * REACH, MAX_ROWS)


def runs_at_any_rows(backend: Backend, champion: Champion) -> bool:
    """False if other row counts cannot be run here, or if each would cost a compile."""
    workload, operator = champion.workload, tunable_of(champion.workload.op)
    if operator.row_counts(workload, backend.chip) is not None:
        return False
    # Numbers that are not constants make few variants, whichever way Triton specialises them.
    step = SPECIALISED_MULTIPLE * workload.row_multiple
    below = max(workload.rows // step - 1, 1) * step
    try:
        first, second = (
            [
                replace(one, unspecialised=frozenset(one.arguments)).specialisation()
                for one in operator.requests(workload.with_rows(rows), champion.config, backend.chip)
            ]
            for rows in (below, below + step)
        )
    except InputError:
        return False
    return first == second


def estimated_savings(
    backend: Backend,
    champion: Champion,
    times_us: Mapping[Config, float],
    bounds: RowRange,
    deadline: float | None,
) -> Savings | None:
    """None if there are no estimates, or no time for them. `times_us` are at the champion's row count."""
    try:
        model = _Model(backend, champion, times_us, deadline)
        own, multiple = champion.workload.rows, champion.workload.row_multiple
        if model.ratio(own) == math.inf:
            return None
        down, up = (_walk(model, _grid(own, bound, multiple, _ESTIMATED_STEP), multiple) for bound in bounds)
    except OutOfTime:
        return None
    except Exception as error:
        # A host's compiler may write code that the model cannot follow, which must not lose the champion.
        _log.warning("No row counts near %s could be estimated: %r", champion.workload, error)
        return None
    return Savings(own, down | up)


def measured_ranges(
    backend: Backend, claims: Sequence[tuple[Champion, RowRange, bool]], repeats: int, deadline: float | None
) -> list[RowRange]:
    """Each range, cut back to where the device agrees. All are timed together.

    A claim's flag says that estimates vouch for it, so that only its ends and middles need be timed.
    """
    paths = []
    subjects: dict[Workload, dict[Config, None]] = {}
    for champion, suits, estimated in claims:
        workload = champion.workload
        step = math.sqrt(REACH) if estimated else _MEASURED_STEP
        paths.append([_grid(workload.rows, end, workload.row_multiple, step) for end in suits])
        for rows in {rows for path in paths[-1] for rows in path[estimated:]}:
            if sample := workload.at_rows(rows):
                default = backend.default(sample)
                if default != champion.config or not estimated:
                    subjects.setdefault(sample, {}).update(dict.fromkeys([champion.config, default]))
    requests = [Request(sample, list(configs), repeats, deadline) for sample, configs in subjects.items()]
    # Even a trace of nothing would wait for the device's lock.
    measured = backend.measure_rows(requests) if requests else []
    times = {
        (request.workload.rows, subject): _time_of(reading)
        for request, readings in zip(requests, measured, strict=True)
        for subject, reading in zip(request.subjects, readings, strict=True)
    }

    def ratio(champion: Champion, ours: int, theirs: int) -> float:
        sample = champion.workload.at_rows(theirs)
        default = sample and backend.default(sample)
        if default == champion.config == backend.default(champion.workload.with_rows(ours)):
            return 1.0
        return _ratio(times.get((ours, champion.config)), times.get((theirs, default)) if default else None)

    def end_of(path: list[int], champion: Champion, estimated: bool) -> int:
        for here, there in pairwise(path):
            low, high = sorted((here, there))
            bounded = estimated or high - low == champion.workload.row_multiple
            if ratio(champion, there, there) > _MOST_AT_A_PROBE or not (
                bounded or ratio(champion, high, low) <= TOLERANCE
            ):
                return here
        return path[-1]

    return [
        (end_of(down, champion, estimated), end_of(up, champion, estimated))
        for (champion, _, estimated), (down, up) in zip(claims, paths, strict=True)
    ]


class _Model:
    """Estimates at any row count, scaled to agree with what was measured at the champion's."""

    def __init__(
        self, backend: Backend, champion: Champion, times_us: Mapping[Config, float], deadline: float | None
    ) -> None:
        self._backend, self._champion, self._times_us, self._deadline = backend, champion, times_us, deadline
        self._estimate = cache(self._uncached_estimate)
        self._default = cache(self._uncached_default)

    def ratio(self, rows: int) -> float:
        """Of the champion's time to the default's, and infinite where either is unknown."""
        return self._over(rows, rows, self._default(rows))

    def bound(self, low: int, high: int) -> float:
        """What `ratio` does not exceed from `low` to `high`."""
        defaults = {self._default(rows) for rows in (low, high)} - {self._champion.config}
        return max((self._over(high, low, default) for default in defaults), default=1.0)

    def _over(self, ours: int, theirs: int, default: Config | None) -> float:
        config = self._champion.config
        if default is None:
            return math.inf
        if default == config and ours != self._champion.workload.rows:
            return 1.0
        under = self._estimate(theirs, default)
        if under != math.inf:
            under *= self._scale(default)
        return _ratio(self._estimate(ours, config) * self._scale(config), under)

    def _scale(self, config: Config) -> float:
        champion = self._champion
        if is_estimate(champion.source):
            return 1.0

        def scale_of(one: Config, time_us: float | None) -> float:
            estimate = self._estimate(champion.workload.rows, one)
            return time_us / estimate if time_us and estimate else 0.0

        if config == champion.config:
            return scale_of(config, champion.time_us)
        raced = scale_of(champion.default_config, champion.default_time_us)
        if config == champion.default_config:
            return raced
        return (
            min(raced, scale_of(config, self._times_us[config]))
            if config in self._times_us
            else raced * _UNMEASURED
        )

    def _uncached_estimate(self, rows: int, config: Config) -> float:
        workload = self._champion.workload.with_rows(rows)
        return _time_of(self._backend.estimate(workload, [config], self._deadline)[0])

    def _uncached_default(self, rows: int) -> Config | None:
        workload = self._champion.workload.at_rows(rows)
        return self._backend.default(workload) if workload else None


def _time_of(measurement: Measurement) -> float:
    """0 if unknown. Infinite for an overflow, since anything that runs is better than such a default."""
    overflows = measurement.rejection is not None and measurement.rejection.cause == "ub_overflow"
    return math.inf if overflows else measurement.time_us or 0.0


def _ratio(over: float | None, under: float | None) -> float:
    return over / under if over and under and math.isfinite(over) else math.inf


def _walk(model: _Model, path: list[int], multiple: int) -> dict[int, float]:
    """The savings along the path, for as long as the champion is never much slower."""
    here, ahead = path[0], path[:0:-1]
    saved = {here: 0.0}
    while ahead:
        low, high = sorted((here, ahead[-1]))
        before, ratio = model.ratio(here), model.ratio(ahead[-1])
        adjacent = high - low == multiple
        safe = ratio <= _MOST_AT_A_PROBE and (adjacent or model.bound(low, high) <= _MOST_BETWEEN)
        crosses = (before > 1) != (ratio > 1) and high > low * _FINEST_CROSSING
        if not adjacent and (crosses or not safe):
            ahead.append((low + high) // multiple // 2 * multiple)
            continue
        if not safe:
            break
        saved[ahead[-1]] = saved[here] + (high - low) * (1 - (ratio if adjacent else max(before, ratio)))
        here = ahead.pop()
    return saved


def _grid(start: int, end: int, multiple: int, step: float) -> list[int]:
    """Multiples from `start` towards `end`, with about `step` or less as the ratio of two neighbours."""
    first = start // multiple
    last = end // multiple if end > start else -(-end // multiple)
    count = max(math.ceil(abs(math.log(last / first, step)) - 1e-9), 1)
    units = (round(first * (last / first) ** (index / count)) for index in range(count + 1))
    return [unit * multiple for unit in dict.fromkeys(units)]
