"""From what is served to what a patch holds: no overflow, few breakpoints, and no knob that gains nothing.

A config is given row counts that it was not checked at only through `_holds`.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby

from ...backends.base import Backend
from ...compiler.screen import Screen
from ...core.checked_rows import rows_to_check
from ...core.config import Config
from ...core.errors import InputError
from ...core.results import Rejection
from ...core.row_ranges import RowRange, spell_range
from ...core.workload import Workload
from ...launchers.decorated import OWN_RULE
from ...operators.protocol import tunable_of
from ..row_checks import Faulty, RowChecks
from ..row_times import RowTimes
from . import merging
from .pieces import Gain, Piece, joined

_AS_FAST = 1.005
_COST_OF_A_CHECK = 1e-4
"""Of merges that lose alike, the one that stretches least is taken."""


class Shortener:
    """For one family. `screen` judges by each CANN that the patch is for."""

    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        screen: Screen,
        autotuned: Collection[str],
        note: Callable[[str], None],
    ) -> None:
        self._workload, self._backend, self._screen = workload, backend, screen
        self._autotuned, self._note, self._step = autotuned, note, workload.row_multiple
        self._operator, self._checks = tunable_of(workload.op), RowChecks(backend)
        self._default, self._times = backend.default(workload), RowTimes(backend, workload)
        self._time, self._holds = cache(self._estimate), cache(self._is_right_and_fast)

    def shortened(self, pieces: Sequence[Piece]) -> list[Piece]:
        # A family's knobs may have changed between two tunings.
        whole = (replace(one, config=Config(self._default, **one.config)) for one in pieces)
        fitting = filter(None, map(self._fitting, filter(self._gains, whole)))
        lean = filter(self._gains, map(self._lean, self._merged(list(filter(self._gains, fitting)))))
        return joined(list(lean), self._step)

    def counts(self, piece: Piece) -> list[int]:
        """The row counts that stand for its range."""
        workload, chip = self._workload.with_rows(piece.tuned), self._backend.chip
        tiles = self._operator.tiles(workload, piece.config, chip)
        return sorted(
            {piece.tuned, *piece.rows, *(rows_to_check(workload, piece.rows, tiles, chip) if tiles else ())}
        )

    def _gains(self, piece: Piece) -> bool:
        return self._is_autotuned(piece.config) or (piece.config != self._default and piece.gains_enough)

    def _is_autotuned(self, config: Config) -> bool:
        return any(isinstance(config.get(name), int) for name in self._autotuned)

    def _fitting(self, piece: Piece) -> Piece | None:
        if not (refusal := self._refusal(piece.config, piece.rows, piece.tuned)):
            return piece
        single, rows = piece.config.replace(multibuffer=False), piece.tuned
        single = single.replace(**{name: False for name in single if name.endswith(".multibuffer")})
        where = f"[{piece.config.key}] at {spell_range(piece.rows)} rows"
        if (
            refusal.cause == "ub_overflow"
            and single != piece.config
            and self._holds(single, rows, piece.rows)
        ):
            self._note(f"{where} gets multibuffer=False: {refusal.detail}")
            slower = self._time(rows, single) / self._time(rows, piece.config)
            return replace(piece, config=single, gains=_scaled(piece.gains, slower))
        self._note(f"{where} is left out: {refusal.detail}. --cann names the one release to judge by")
        return None

    def _refusal(self, config: Config, rows: RowRange, tuned: int) -> Rejection | None:
        """A count that 16 divides is compiled apart, so its neighbour counts too."""
        beside = [one for one in (tuned - self._step, tuned + self._step) if rows[0] <= one <= rows[1]]
        samples = map(self._workload.with_rows, dict.fromkeys([tuned, *rows, *beside[:1]]))
        return next(filter(None, (self._screen.screen(one, [config])[0].rejection for one in samples)), None)

    def _merged(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Each gap between the pieces is a range too."""
        ranges: list[tuple[RowRange, Piece | None]] = []
        for one in pieces:
            first = ranges[-1][0][1] + self._step if ranges else self._step
            ranges += [((first, one.rows[0] - self._step), None)] * (first < one.rows[0]) + [(one.rows, one)]
        if merging.breakpoints_of([one.config if one else None for _, one in ranges]) <= merging.BREAKPOINTS:
            return joined(pieces, self._step)
        losses = self._losses(ranges, len(pieces) * math.log(merging.WORTH_MORE))
        while True:
            configs = merging.merged(losses, len(pieces))
            if not (refused := self._first_refused(ranges, configs)):
                break
            for at in refused:
                del losses[at][configs[at]]
        found = []
        for at, ((rows, own), config) in enumerate(zip(ranges, configs, strict=True)):
            if own and config == own.config:
                found.append(own)
            elif config:
                # A gain that was measured is not mixed with a loss that was estimated.
                gains = tuple(one for one in own.gains if one.is_estimate) if own else ()
                found.append(Piece(rows, config, rows[0], _scaled(gains, math.exp(losses[at][config]))))
        return [one for one in joined(found, self._step) if one.gains]

    def _losses(
        self, ranges: Sequence[tuple[RowRange, Piece | None]], allowed: float
    ) -> list[dict[Config | None, float]]:
        losses: list[dict[Config | None, float]] = []
        for _, own in ranges:
            ratio = own.gains[0].ratio if own else 1.0
            losses.append({own.config: 0.0} if own else {})
            if ratio and not (own and own.pinned):
                losses[-1][None] = math.log(max(ratio, 1)) + _COST_OF_A_CHECK * bool(own)
        # A config that serves one row count may be compiled anew for each.
        for at, piece in ((at, one) for at, (rows, one) in enumerate(ranges) if one and rows[0] < rows[1]):
            for outwards in (range(at - 1, -1, -1), range(at + 1, len(ranges))):
                total = 0.0
                for place in outwards:
                    own = ranges[place][1]
                    loss = self._loss(piece.config, own) if own else _COST_OF_A_CHECK
                    # Nobody asked for the rows below the first champion's.
                    if (total := total + loss) > allowed or not (own or place):
                        break
                    losses[place].setdefault(piece.config, loss)
        return losses

    def _loss(self, config: Config, own: Piece) -> float:
        if config == own.config or own.pinned:
            return 0.0 if config == own.config else math.inf
        ratios = [
            self._time(rows, config) / self._time(rows, own.config) for rows in {own.tuned, own.rows[1]}
        ]
        if not all(0 < one < math.inf for one in ratios):
            return math.inf
        return sum(math.log(max(one, 1)) for one in ratios) / len(ratios) + _COST_OF_A_CHECK

    def _first_refused(
        self, ranges: Sequence[tuple[RowRange, Piece | None]], configs: Sequence[Config | None]
    ) -> list[int]:
        """The neighbouring ranges to which a config cannot be stretched."""

        def stretched(at: int) -> Config | None:
            own = ranges[at][1]
            return None if own and own.config == configs[at] else configs[at]

        for config, run in groupby(range(len(ranges)), stretched):
            places = list(run)
            rows = ranges[places[0]][0][0], ranges[places[-1]][0][1]
            if config and not self._holds(config, rows[0], rows):
                return places
        return []

    def _lean(self, piece: Piece) -> Piece:
        config = piece.config
        for name in () if piece.pinned else config:
            if config[name] != (own := self._default.get(name, OWN_RULE)) and name not in self._autotuned:
                fewer = config.replace(**{name: own})
                config = fewer if self._is_as_fast(fewer, piece) else config
        if config == piece.config:
            return piece
        is_safe = self._launches_alike(config, piece) or self._holds(config, piece.tuned, piece.rows)
        return replace(piece, config=config) if is_safe else piece

    def _is_as_fast(self, config: Config, piece: Piece) -> bool:
        """An estimate cannot overrule a measurement, so there the compiled code must be the same."""

        def is_as_fast(rows: int) -> bool:
            if all(one.is_estimate for one in piece.gains):
                return self._time(rows, config) <= self._time(rows, piece.config) * _AS_FAST < math.inf
            ours, theirs = self._backend.screen(self._workload.with_rows(rows), [config, piece.config])
            return bool(ours.code_hash) and ours.code_hash == theirs.code_hash

        return all(map(is_as_fast, dict.fromkeys([piece.tuned, *piece.rows])))

    def _launches_alike(self, config: Config, piece: Piece) -> bool:
        samples, requests = map(self._workload.with_rows, self.counts(piece)), self._operator.requests
        try:
            chip = self._backend.chip
            return all(requests(one, config, chip) == requests(one, piece.config, chip) for one in samples)
        except InputError:
            return False

    def _estimate(self, rows: int, config: Config) -> float:
        """Infinite where there is none."""
        try:
            return self._backend.estimate(self._workload.with_rows(rows), [config])[0].time_us or math.inf
        except InputError:
            return math.inf

    def _is_right_and_fast(self, config: Config, start: int, rows: RowRange) -> bool:
        """Whether it fits, is never much slower than the default, and passes the row checks."""
        if self._refusal(config, rows, start):
            return False
        workload, backend = self._workload.with_rows(start), self._backend
        if not self._times.keeps_up(config, rows, start):
            return False
        try:
            is_right = not backend.check(workload, [config])[0]
            return is_right and self._checks.cover(workload, config, rows).suits == rows
        except Faulty:
            return False


def _scaled(gains: Sequence[Gain], slower: float) -> tuple[Gain, ...]:
    return tuple(Gain(one.ratio and one.ratio / slower, True, one.toolchain) for one in gains)
