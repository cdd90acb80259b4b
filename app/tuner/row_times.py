"""A config's time at any row count of a family: its estimate, corrected by readings at tuned row counts.

Time rises in steps, with the tiles on the busiest core, and it does not fall as rows are added. So the rows
are divided into stretches that end at multiples of the cores, and a few dozen times cover millions of rows.
"""

import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import pairwise
from statistics import median

from ..backends.base import Backend
from ..core.config import Config
from ..core.deadline import OutOfTime
from ..core.errors import InputError
from ..core.integers import round_up
from ..core.results import Measurement, is_estimate
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from ..operators.protocol import tunable_of

# Of a config's time to the default's.
MOST_AT_A_PROBE = 1.04
_MOST_BETWEEN = 1.08
DOUBT = 1.05
"""A config that the device has not timed may be this much slower than its estimate, or faster."""
_OVERFLOW_US = 1e9
"""Stands for the time of a default that overflows, since anything that runs is better."""
# The binary digits of the rows on one core at the end of a stretch. Five give 16 ends in each doubling.
_FINE, _COARSE = 5, 2

_log = logging.getLogger(__name__)


def round_size(size: int, digits: int) -> int:
    """Up to the next of 1, 2, ... 16, 18, ... 32, 36, ... for four digits."""
    return round_up(size, 1 << max(size.bit_length() - digits, 0))


def time_of(measurement: Measurement) -> float:
    """0 if unknown, and infinite for an overflow."""
    overflows = measurement.rejection is not None and measurement.rejection.cause == "ub_overflow"
    return math.inf if overflows else measurement.time_us or 0.0


def ratio_of(time_us: float | None, default_us: float | None) -> float:
    """Infinite where either is unknown."""
    return time_us / min(default_us, _OVERFLOW_US) if time_us and default_us else math.inf


class RowTimes:
    """What asks for estimates raises `OutOfTime` after `deadline`."""

    def __init__(self, backend: Backend, family: Workload, deadline: float | None = None) -> None:
        self.backend, self.family, self.deadline, self.step = backend, family, deadline, family.row_multiple
        self.compiles_each_count, self.doubt = False, DOUBT
        self.default = cache(self._default)
        self._estimates: dict[tuple[int, Config], float] = {}
        self._is_readable = True
        self._levels: dict[int, float] = {}
        self._errors: dict[Config, dict[int, float]] = {}

    def stretches(self, span: RowRange, ends: Iterable[int] = ()) -> list[RowRange]:
        """They fill the span, and some end at `ends`. Where each costs a compile, there are fewer."""
        step, cores = self.step, self.backend.chip.vector_cores
        digits = _COARSE if self.compiles_each_count else _FINE
        # With few rows on a core, the number of cores that start counts too.
        few = _sizes(cores << digits - 2, max(digits - 1, _COARSE))
        found = {*ends, span[1], *few, *(cores * size for size in _sizes(span[1] // cores, digits))}
        before = round_up(span[0], step) - step
        inside = {end for rows in found if before < (end := rows - rows % step) <= span[1]}
        return [(low + step, high) for low, high in pairwise([before, *sorted(inside)])]

    def find_cost(self, rows: int, configs: Collection[Config]) -> None:
        """Sets `compiles_each_count`, as for a kernel that takes its number of tasks as a constant."""
        counts = {round_up(rows * eighths // 8 or 1, self.step) for eighths in (5, 6, 7, 8)}
        self.compiles_each_count |= any(
            len({self.binaries(one, config, unspecialised=True) for one in counts} - {frozenset()}) > 2
            for config in configs
        )

    def binaries(self, rows: int, config: Config, unspecialised: bool = False) -> frozenset[str]:
        """What a call would compile. None of them where it fails."""
        operator = tunable_of(self.family.op)
        try:
            requests = operator.requests(self.family.with_rows(rows), config, self.backend.chip)
        except InputError:
            return frozenset()
        if unspecialised:
            requests = [replace(one, unspecialised=frozenset(one.arguments)) for one in requests]
        return frozenset(one.specialisation() for one in requests)

    def estimates(self, rows: int, configs: Collection[Config]) -> dict[Config, float]:
        """As `time_of` gives them."""
        if self._is_readable and (new := [one for one in configs if (rows, one) not in self._estimates]):
            try:
                found = self.backend.estimate(self.family.with_rows(rows), new, self.deadline)
                self._estimates.update(zip([(rows, one) for one in new], map(time_of, found), strict=True))
            except OutOfTime:
                raise
            except InputError:
                pass
            except Exception as error:
                # A host's compiler may write code that the model cannot follow, which must lose no champion.
                _log.warning("No row counts near %s could be estimated: %r", self.family, error)
                self._is_readable = False
        return {one: self._estimates.get((rows, one), 0.0) for one in configs}

    def learn(self, rows: int, times_us: Mapping[Config, float]) -> None:
        """Readings tell how far each config's estimate errs, apart from what all at that row count share."""
        if is_estimate(self.backend.source):
            return
        estimates = self.estimates(rows, times_us)
        if ratios := {
            one: us / estimates[one] for one, us in times_us.items() if 0 < estimates[one] < math.inf
        }:
            self._levels[rows] = level = median(ratios.values())
            for config, ratio in ratios.items():
                self._errors.setdefault(config, {})[rows] = ratio / level

    def level(self, rows: int) -> float:
        """What turns a corrected estimate into a reading, at a tuned row count."""
        return self._levels.get(rows, 1.0)

    def correction(self, config: Config, near: int, is_default: bool = False) -> float:
        """From the config's readings nearest to a row count. With none, the doubt favours the default."""
        if errors := self._errors.get(config):
            return errors[min(errors, key=lambda rows: max(rows / near, near / rows))]
        return 1.0 if not self._errors else 1 / self.doubt if is_default else self.doubt

    def ratio(self, config: Config, rows: int, near: int) -> float:
        """Of the config's time to the default's."""
        return 1.0 if config == self.default(rows) else self._bound(config, (rows, rows), near)

    def keeps_up(self, config: Config, rows: RowRange, near: int) -> bool:
        """Whether it is nowhere in the range much slower than the default."""
        low, high = rows
        if self.ratio(config, high, near) > MOST_AT_A_PROBE:
            return False
        if low >= high or self._bound(config, rows, near) <= _MOST_BETWEEN:
            return True
        middle = (low + high) // self.step // 2 * self.step
        return all(self.keeps_up(config, half, near) for half in ((low, middle), (middle + self.step, high)))

    def _bound(self, config: Config, rows: RowRange, near: int) -> float:
        """The config's time at the last row count, over the least of the default's."""
        worst = 0.0
        for default in {self.default(one) for one in rows} - {config}:
            if default is None:
                return math.inf
            ours = self.estimates(rows[1], [config])[config] * self.correction(config, near)
            theirs = min(self.estimates(one, [default])[default] for one in rows)
            worst = max(worst, ratio_of(ours, theirs * self.correction(default, near, is_default=True)))
        return worst

    def _default(self, rows: int) -> Config | None:
        try:
            workload = self.family.at_rows(rows)
            return self.backend.default(workload) if workload else None
        except InputError:
            return None


def _sizes(most: int, digits: int) -> Iterator[int]:
    size = 1
    while size <= most:
        yield size
        size = round_size(size + 1, digits)
