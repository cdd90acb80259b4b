"""Chooses the configs for a range of rows as a whole, and the row counts at which they must race."""

import contextlib
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import groupby

from ..core.checked_rows import SPECIALISED_MULTIPLE
from ..core.config import Config
from ..core.deadline import OutOfTime
from ..core.errors import InputError
from ..core.integers import cdiv
from ..core.results import is_estimate
from ..core.row_ranges import RowRange
from ..operators.protocol import tunable_of
from .few_configs import by_breakpoints
from .row_times import MOST_AT_A_PROBE, RowTimes
from .tile_sizes import even_tiles

BREAKPOINT_GAIN, MEASURED_BREAKPOINT_GAIN = 0.001, 0.002
"""A further breakpoint must save this part of the mean time over the range.

It may cost a model a compile. On a device it costs a race too, and a smaller gain would be lost in the noise.
"""
SAME_SPEED = 1.01
"""At a row count that was asked for, a config within this many times the best is as good."""
_LEAST_GAIN = 1.005
"""Over the default, which needs no checks."""
GUIDES = 3
"""So many of the fastest configs at a tuned row count are contenders around it."""
_TRIED_WITHIN, _MOST_TRIED = 1.3, 30
_CARRIED_WITHIN = 1.10
_CARRIED, _CARRIED_IF_COMPILED = 7, 2
"""The fastest configs of a stretch, which are estimated in its neighbours too."""

Times = dict[Config, float]


@dataclass(frozen=True)
class Tuned:
    """What is known at a row count that has a race."""

    times_us: Mapping[Config, float]
    holders: Collection[Config | None]
    """The default and the incumbent, which a challenger must beat there."""
    rejected: Collection[Config] = field(default_factory=set)


class RangePlan:
    def __init__(self, times: RowTimes, asked: Collection[int], earlier: Mapping[int, Config]) -> None:
        """`earlier` are the configs of earlier champions, whose row counts race too."""
        tuned, self._asked, self._earlier = {*asked, *earlier}, asked, earlier
        self._times, self._span = times, (min(tuned), max(tuned))
        self._estimates: dict[RowRange, Times] = {(rows, rows): {} for rows in sorted(tuned)}

    def estimate(self, searched: Mapping[int, Times]) -> None:
        """Estimate the contenders of each stretch. `searched` has the full searches' times, fastest first."""
        times, tuned = self._times, [rows for rows, _ in self._estimates]
        stretches = times.stretches(self._span, [*tuned, *(rows - times.step for rows in tuned)])
        table: dict[RowRange, Times] = {one: {} for one in stretches}
        own = {one: self._contenders(one, searched) for one in stretches}
        for rows in self._asked:
            own[rows, rows] += self._best_known(rows, searched)
        for rows, config in self._earlier.items():
            own[rows, rows].append(config)
        if not times.compiles_each_count:
            # All compiles at once, which keeps every worker busy.
            times.estimates(self._sample(stretches[-1]), {one: 0 for some in own.values() for one in some})
        most = _CARRIED_IF_COMPILED if times.compiles_each_count else _CARRIED
        for order in (stretches, stretches[::-1]):
            carried: list[Config] = []
            for stretch in order:
                found = times.estimates(self._sample(stretch), dict.fromkeys([*carried, *own[stretch]]))
                table[stretch] |= {one: us for one, us in found.items() if 0 < us < math.inf}
                # Of equal ones, those that came the longest way go on.
                ranked = sorted(dict.fromkeys([*carried, *table[stretch]]), key=_time_in(table[stretch]))
                limit = _CARRIED_WITHIN * min(table[stretch].values(), default=0)
                carried = [one for one in ranked[:most] if table[stretch].get(one, math.inf) <= limit]
        self._estimates = table

    def fastest_at(self, rows: int) -> list[Config]:
        """By estimate, at a tuned row count."""
        return sorted(found := self._estimates[rows, rows], key=_time_in(found))

    def favourites(
        self, tuned: Mapping[int, Tuned], banned: Collection[Config], adds_rows: bool
    ) -> dict[int, Config | None]:
        """The config to race at each tuned row count.

        With `adds_rows`, a config that is chosen only between them gets a row count of its own.
        """
        stretches = [one for one in self._estimates if adds_rows or one[1] in tuned]
        times = {one: self._corrected(one, tuned.get(one[1]), banned) for one in stretches}
        losses = {one: self._losses(one, times[one], tuned.get(one[1])) for one in stretches}
        chosen = self._cheapest(losses)
        found: dict[int, Config | None] = {}
        for config, group in groupby(stretches, chosen.__getitem__):
            run = list(group)
            counts = [rows for _, rows in run if rows in tuned]
            if config and not counts:
                counts = [min(run, key=lambda one: self._doubt(config, one, times[one]))[1]]
            found |= dict.fromkeys(counts, config)
        return found

    def _cheapest(self, losses: dict[RowRange, dict[Config | None, float]]) -> dict[RowRange, Config | None]:
        """A stretch was estimated at its end only, so a chosen config must then keep up all over it."""
        price = BREAKPOINT_GAIN if is_estimate(self._times.backend.source) else MEASURED_BREAKPOINT_GAIN
        while True:
            choices = by_breakpoints([one or {None: 0.0} for one in losses.values()])
            count = min(choices, key=lambda count: choices[count].loss + count * price)
            chosen = dict(zip(losses, choices[count].configs, strict=True))
            try:
                slow = [
                    (first, last)
                    for (first, last), config in chosen.items()
                    if config and first < last and not self._times.keeps_up(config, (first, last), last)
                ]
            except OutOfTime:
                return chosen
            if not slow:
                return chosen
            for stretch in slow:
                del losses[stretch][chosen[stretch]]

    def _best_known(self, rows: int, searched: Mapping[int, Times]) -> list[Config]:
        """Of the nearest search's configs, which are compiled already."""
        nearest = searched[min(searched, key=lambda one: max(one / rows, rows / one))]
        if rows in searched or self._times.compiles_each_count:
            return [*searched.get(rows, ())][:GUIDES]
        limit = _TRIED_WITHIN * min(nearest.values())
        found = self._times.estimates(rows, [one for one, us in nearest.items() if us <= limit][:_MOST_TRIED])
        return sorted((one for one in found if found[one]), key=found.__getitem__)[:GUIDES]

    def _contenders(self, stretch: RowRange, searched: Mapping[int, Times]) -> list[Config]:
        """The default, the best of the search on either side, and the even tiles of each."""
        times, rows, counts = self._times, stretch[1], sorted(searched)
        sides = *[one for one in counts if one <= rows][-1:], *[one for one in counts if one >= rows][:1]
        default = list(filter(None, [self._default(stretch)]))
        bases = [*(next(iter(searched[one])) for one in sides), *default]
        found = default if times.compiles_each_count else [*bases]
        chip, workload = times.backend.chip, times.family.with_rows(rows)
        if (
            rows % chip.vector_cores < times.step
            or -rows % chip.vector_cores < times.step
            or stretch[0] == rows
        ):
            with contextlib.suppress(InputError):
                choices = tunable_of(workload.op).choices(workload, chip)
                found += even_tiles(bases, choices, cdiv(rows, chip.vector_cores), rounded=True)
        return found

    def _sample(self, stretch: RowRange) -> int:
        """Near its end, and no multiple of 16 if that saves compiling each config twice."""
        last = stretch[1]
        is_apart = last % SPECIALISED_MULTIPLE == 0 and not self._times.compiles_each_count
        return max(last - self._times.step * is_apart, self._times.step)

    def _default(self, stretch: RowRange) -> Config | None:
        return self._times.default(stretch[1])

    def _corrected(self, stretch: RowRange, tuned: Tuned | None, banned: Collection[Config]) -> Times:
        times, rows, default = self._times, stretch[1], self._default(stretch)
        estimates = self._estimates[stretch].items()
        found = {one: us * times.correction(one, rows, one == default) for one, us in estimates}
        if tuned and tuned.times_us:
            measured = {one: us / times.level(rows) for one, us in tuned.times_us.items()}
            # An estimate alone may name a config that is as good as the fastest one timed, but no better.
            floor = min(measured.values()) if not is_estimate(times.backend.source) else 0
            found = {one: max(us, floor) for one, us in found.items()} | measured
        out = tuned.rejected if tuned else ()
        return {one: us for one, us in found.items() if one not in banned and one not in out}

    def _losses(self, stretch: RowRange, times: Times, tuned: Tuned | None) -> dict[Config | None, float]:
        """Half of a stretch's weight is its share of the row counts, and half its share of the doublings."""
        if not times:
            return {}
        (first, last), (low, high), step = stretch, self._span, self._times.step
        weight = (last - first + step) / (high - low + step)
        weight = (weight + math.log((last + step) / first, (high + step) / low)) / 2
        default, best = self._default(stretch), min(times.values())
        limit = MOST_AT_A_PROBE * (times.get(default, math.inf) if default else math.inf)
        allowed = [one for one, us in times.items() if us <= limit]
        if tuned:
            held = sorted((one for one in tuned.holders if one and one in times), key=times.__getitem__)[:1]
            margin = 1.0 if is_estimate(self._times.backend.source) else SAME_SPEED
            wins = [one for one in times if all(times[one] * margin < times[other] for other in held)]
            limit = SAME_SPEED * best if last in self._asked else limit
            allowed = [one for one in (*held, *wins) if times[one] <= limit]
        return {
            one: weight * math.log(times[one] / best * _LEAST_GAIN ** (one != default)) for one in allowed
        }

    def _doubt(self, config: Config, stretch: RowRange, times: Times) -> float:
        """Lowest where the config is nearest to the best and furthest ahead of the default."""
        default = self._default(stretch)
        default_us = times[default] if default in times else max(times.values())
        return times[config] ** 2 / min(times.values()) / default_us


def _time_in(times: Times) -> Callable[[Config], float]:
    return lambda config: times.get(config, math.inf)
