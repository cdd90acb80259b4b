"""Checks a config of a user's function at the other row counts that it would serve. The default judges."""

import contextlib
from dataclasses import dataclass

from ..backends.base import Backend
from ..core.checked_rows import Tiles, rows_to_check, witnesses
from ..core.config import Config
from ..core.deadline import OutOfTime, ensure_time_left
from ..core.errors import CannotCall, InputError
from ..core.results import Rejection, is_estimate
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from ..operators.protocol import tunable_of
from ..operators.request import are_alike
from .served_rows import widest

_Finding = bool | Rejection
"""True if the config is right, and False if nothing was learnt."""


class Faulty(Exception):
    """The config fails where the default works."""

    def __init__(self, rejection: Rejection, seen_at: Workload | None = None) -> None:
        self.rejection = rejection
        self.seen_at = seen_at
        """Where an output check shows it."""


@dataclass(frozen=True)
class Covered:
    suits: RowRange
    finished: bool = True
    """False if the time budget ended first."""


class RowChecks:
    """Remembers what it finds, since neighbouring row counts and repeated races ask again."""

    def __init__(self, backend: Backend, deadline: float | None = None) -> None:
        self._backend, self._deadline = backend, deadline
        self._found: dict[tuple[Workload, Config], _Finding] = {}
        self._watched: set[tuple[Workload, Config, RowRange]] = set()

    def cover(self, workload: Workload, config: Config, wanted: RowRange) -> Covered:
        """The part of `wanted` that a config may serve, which was right at the workload's own row count.

        Raises `Faulty`.
        """
        operator, chip = tunable_of(workload.op), self._backend.chip
        if (tiles := operator.tiles(workload, config, chip)) is None:
            return Covered(wanted)
        can_scale = operator.row_counts(workload, chip) is None
        covered = Covered((workload.rows, workload.rows), finished=not can_scale)
        if can_scale:
            with contextlib.suppress(OutOfTime):
                self._check_refusals(workload, config, tiles)
                covered = Covered(self._checked_part(workload, config, wanted, tiles))
        # Offline, each check is the interpreter's already.
        if not is_estimate(self._backend.source) and config != self._backend.default(workload):
            self._watch(workload, config, covered.suits)
        return covered

    def cover_part(
        self, workload: Workload, config: Config, wanted: RowRange, whole: tuple[Workload, RowRange] | None
    ) -> Covered:
        """`cover`, for a part of the config's `whole` range, which is checked once for all its parts."""
        try:
            if whole and self.cover(whole[0], config, whole[1]) == Covered(whole[1]):
                return Covered(wanted)
        except Faulty as fault:
            if fault.rejection.cause == "wrong_output":
                raise
        return self.cover(workload, config, wanted)

    def fault(self, workload: Workload, config: Config) -> Rejection | None:
        """At one row count. Raises `OutOfTime`."""
        found = self._finding(workload, config)
        return found if isinstance(found, Rejection) else None

    def _check_refusals(self, workload: Workload, config: Config, tiles: Tiles) -> None:
        """Where a launcher raises there is no time, so the range stops short and would hide the fault."""
        for rows in rows_to_check(workload, widest(workload.rows), tiles, self._backend.chip):
            ensure_time_left(self._deadline)
            with contextlib.suppress(CannotCall):
                if not self._launches(sample := workload.with_rows(rows), config):
                    self._is_right(sample, config)

    def _checked_part(self, workload: Workload, config: Config, wanted: RowRange, tiles: Tiles) -> RowRange:
        own = workload.rows
        for rows in (counts := rows_to_check(workload, wanted, tiles, self._backend.chip)):
            sample = workload.with_rows(rows)
            if not (self._is_witnessed(sample, config, counts, tiles) or self._is_right(sample, config)):
                # One count stands for many, so its whole side goes, and the rest needs counts of its own.
                rest = (own, wanted[1]) if rows < own else (wanted[0], own)
                return self._checked_part(workload, config, rest, tiles)
        return wanted

    def _is_witnessed(self, workload: Workload, config: Config, counts: list[int], tiles: Tiles) -> bool:
        """Offline, where each row costs. A witness may lie outside the range, so it can only acquit."""
        backend, operator = self._backend, tunable_of(workload.op)
        if not is_estimate(backend.source) or config == backend.default(workload):
            return False
        found = witnesses(workload.rows, counts, workload.row_multiple, tiles, backend.chip)
        try:
            others = [workload.with_rows(rows) for rows in found]
            own = operator.requests(workload, config, backend.chip) if others else []
            if not (
                own and all(are_alike(own, operator.requests(one, config, backend.chip)) for one in others)
            ):
                return False
            if not self._launches(workload, backend.default(workload)):
                return False
        except InputError:
            return False
        # Another row count may be specialised to other code.
        compiles = backend.screen(workload, [config], self._deadline)[0].rejection is None
        return compiles and all(self._finding(one, config) is True for one in others)

    def _is_right(self, workload: Workload, config: Config) -> bool:
        found = self._finding(workload, config)
        if isinstance(found, Rejection):
            raise Faulty(found, workload)
        return found

    def _finding(self, workload: Workload, config: Config) -> _Finding:
        if (workload, config) not in self._found:
            try:
                self._found[workload, config] = self._judge(workload, config)
            except InputError:  # The call cannot be made here, or is too large for this host.
                self._found[workload, config] = False
        return self._found[workload, config]

    def _judge(self, workload: Workload, config: Config) -> _Finding:
        backend, deadline = self._backend, self._deadline
        if config == (default := backend.default(workload)):
            return True
        if not tunable_of(workload.op).offers(workload, config, backend.chip):
            return False
        theirs, ours = backend.check(workload, [default, config], deadline)
        if ours is None and self._launches(workload, config):
            # Another row count may be specialised to other code.
            ours = backend.screen(workload, [config], deadline)[0].rejection
        if ours is None:
            return True
        # A default that does not compile still judges outputs, from the interpreter.
        is_judged = theirs is None or (theirs.cause == "compile_error" and ours.cause != "unchecked")
        if not is_judged or ours.cause == "compile_timeout":
            return False
        return Rejection(ours.cause, f"at {workload.rows} rows: {ours.detail}")

    def _launches(self, workload: Workload, config: Config) -> bool:
        """False if the launcher raises, or does without its kernels."""
        try:
            tunable_of(workload.op).requests(workload, config, self._backend.chip)
        except CannotCall:
            raise
        except InputError:
            return False
        return True

    def _watch(self, workload: Workload, config: Config, suits: RowRange) -> None:
        """It is short and has its own time limit. No deadline ends it, or an unwatched config would win."""
        if (workload, config, suits) not in self._watched:
            if fault := tunable_of(workload.op).watch(workload, config, self._backend.chip, suits):
                raise Faulty(fault)
            self._watched.add((workload, config, suits))
