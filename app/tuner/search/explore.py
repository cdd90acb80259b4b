"""The search phase: ask for candidates, screen, check and time them, and tell the search.

Where the host is idle while a profiler parses, compiles are moved out of the way. The first batch waits for
only half of the prior's estimates. The other half is compiled while that batch is parsed, and what its times
favour while it is checked. The first two batches are chosen from what is compiled by then. Each of these
amounts is fixed, so no choice depends on what ended first.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from ...backends.base import Backend
from ...core.config import Config
from ...core.deadline import OutOfTime, ensure_time_left
from ...core.results import Rejection, Trial
from ...core.workload import Workload
from .. import evaluate
from ..lockstep import Steps
from ..pace import Pace
from ..trial_log import TrialLog, cause_of
from .prior import Prior
from .roofline import at_bandwidth_limit
from .space import Space
from .study import Search
from .warm import WarmStart

Stop = Literal["trials", "space", "time", "compiles", "failures", "bandwidth"]
"""What a search ran out of. With `bandwidth`, that is room to improve."""

COMPILES_PER_TRIAL = 4
MIN_COMPILES = 32
MIN_FAILURES = 10
FIRST_BATCH = 12
"""The most, where it is chosen from half of the prior. The second batch takes the rest of two."""


class Explorer:
    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        space: Space,
        trial_log: TrialLog,
        budget: int,
        early: Sequence[Config],
        warm: WarmStart,
        pace: Pace,
    ) -> None:
        """`early` are tried right after the default."""
        self._workload = workload
        self._backend = backend
        self._trial_log = trial_log
        self._budget = budget
        self._pace = pace
        self._repeats = pace.repeats_of(backend)
        self._default = space.default
        self._configs = space.configs
        self._index = {config: index for index, config in enumerate(self._configs)}
        self._first = [self._index[config] for config in (space.default, *early)]
        self._estimated = warm.estimated
        self._prior = Prior(workload, backend, self._configs, self._first, warm)
        has_two_batches = budget - len(trial_log.ranking()) > backend.batch_size
        self._ahead = min(self._repeats.ahead, warm.most // 2) if has_two_batches else 0
        self._sizes: list[int] = []
        """The limits of the coming batches that are chosen from what the prior has compiled."""
        self._spare: list[Trial] = []
        """Compiled beyond the last batch's need."""
        self._compiles_left = max(COMPILES_PER_TRIAL * budget, MIN_COMPILES)
        self._failures_left = max(budget, MIN_FAILURES)
        self._seconds_per_config = 0.0

    def steps(
        self, deadline: float | None, last_resort: float | None, after_batch: Callable[[], None]
    ) -> Steps[Stop]:
        """Search until `deadline`, or until `last_resort` for as long as nothing has a time."""
        yield from self._prior.run(leaving=self._ahead)
        if self._ahead and self._prior.goes_on and (size := min(FIRST_BATCH, len(self._prior.compiled))):
            self._sizes = [size, 2 * self._backend.batch_size - size]
        self._start_search()
        try:
            while (stop := self._stop()) is None:
                if self._has_a_start() and self._pace.affords(deadline) < 1:
                    return "time"
                limit = deadline if self._has_a_start() else last_resort
                yield from self._try_batch(self._batch_size(deadline), limit)
                after_batch()
        except OutOfTime:
            return "time"
        return stop

    def _has_a_start(self) -> bool:
        return self._default in self._trial_log.trials and bool(self._trial_log.ranking())

    def _stop(self) -> Stop | None:
        if len(self._trial_log.trials) == len(self._configs):
            return "space"
        if self._has_a_start() and len(self._trial_log.ranking()) >= self._budget:
            return "trials"
        best_us = self._trial_log.best_us
        if best_us and self._has_a_start() and at_bandwidth_limit(self._workload, self._backend, best_us):
            return "bandwidth"
        if self._failures_left <= 0:
            return "failures"
        return "compiles" if self._compiles_left <= 0 and not self._spare else None

    def _batch_size(self, deadline: float | None) -> int:
        size = min([*self._sizes, self._backend.batch_size][0], self._budget - len(self._trial_log.ranking()))
        if deadline is not None:
            # A batch that the deadline cuts short is lost whole, so with no idea of the cost, start with one.
            cost = self._seconds_per_config or self._repeats.seconds_per_config
            size = min(size, int((deadline - time.monotonic()) / cost) if cost else 1)
        return max(size, 1)

    def _try_batch(self, size: int, deadline: float | None) -> Steps[None]:
        ensure_time_left(deadline)
        start = time.monotonic()
        evaluate = self._measure_then_check if self._backend.spec.check_within else self._check_then_measure
        batch = yield from evaluate(self._fitting(size, deadline), deadline)
        self._sizes = self._sizes[1:]
        self._failures_left -= sum(trial.time_us is None for trial in batch)
        self._seconds_per_config = (time.monotonic() - start) / size

    def _fitting(self, size: int, deadline: float | None) -> list[Trial]:
        """Screen candidates until `size` of them compile, each to code that no other has."""
        batch, compiled = self._spare, self._prior.compiled if self._sizes else set()
        while asked := self._search.ask(self._to_ask(size - len(batch), compiled), compiled):
            compiled = compiled.difference(asked)
            self._compiles_left -= len(asked)
            configs = [self._configs[index] for index in asked]
            screened = evaluate.screen(self._backend, self._workload, configs, deadline)
            trials = [self._unless_duplicate(trial) for trial in screened]
            batch += evaluate.not_rejected(trials)
            self._record([trial for trial in trials if cause_of(trial)])
        self._spare = batch[size:]
        return batch[:size]

    def _to_ask(self, lacking: int, compiled: set[int]) -> int:
        step = 1 if compiled else self._repeats.compiles_at_once
        return min(math.ceil(lacking / step) * step, self._compiles_left)

    def _unless_duplicate(self, trial: Trial) -> Trial:
        original = self._trial_log.original_of(trial)
        if trial.config in (original, self._default):
            return trial
        return evaluate.rejected(trial, Rejection("duplicate", f"same code and grid as {original.key}"))

    def _check_then_measure(self, trials: list[Trial], deadline: float | None) -> Steps[list[Trial]]:
        checked = self._check(trials, deadline)
        wrong = [trial for trial in checked if cause_of(trial)]
        self._record(wrong)
        timed = yield from self._measure(evaluate.not_rejected(checked), deadline)
        self._record(timed)
        return wrong + timed

    def _measure_then_check(self, trials: list[Trial], deadline: float | None) -> Steps[list[Trial]]:
        if len(self._sizes) < 2:
            return self._check_leaders((yield from self._measure(trials, deadline)), deadline)
        prior = self._prior
        # A batch that a time budget has cut short leaves no time for all of them.
        ahead = prior.ask(self._ahead if len(trials) >= self._sizes[0] else len(trials))
        timed = yield from self._measure(trials, deadline, ahead)
        prior.estimate(ahead, deadline)
        favoured = self._favoured(timed)
        with self._backend.compiling([(self._workload, config) for config in favoured], deadline):
            done = self._check_leaders(timed, deadline)
        prior.estimate(favoured, deadline)
        self._start_search()
        return done

    def _favoured(self, timed: Sequence[Trial]) -> list[Config]:
        """What the search would have to compile next, if all of these passed their checks."""
        guess = Search(self._configs, hints=self._prior.hints)
        for trial in (*self._trial_log.trials.values(), *timed):
            if cause_of(trial) != "duplicate":
                guess.tell(self._index[trial.config], trial.time_us)
        lacking = self._budget - len(self._trial_log.ranking()) - len(timed)
        asked = (self._configs[index] for index in guess.ask(min(self._sizes[1], lacking)))
        return [config for config in asked if config not in self._estimated][: self._repeats.compiles_at_once]

    def _check_leaders(self, timed: list[Trial], deadline: float | None) -> list[Trial]:
        """Where a check costs more than a time, only those in the lead get one. The race checks others."""
        done = []
        for trial in sorted(timed, key=lambda one: one.time_us or 0):
            limit_us = (self._backend.spec.check_within or 1) * (self._trial_log.best_us or math.inf)
            contends = trial.config == self._default or (trial.time_us or 0) <= limit_us
            done += self._check([trial], deadline) if contends else [trial]
            self._record(done[-1:])
        return done

    def _check(self, trials: list[Trial], deadline: float | None) -> list[Trial]:
        checked = evaluate.check(self._backend, self._workload, trials, deadline)
        self._trial_log.checked.update(trial.config for trial in evaluate.not_rejected(checked))
        return checked

    def _measure(
        self, trials: list[Trial], deadline: float | None, ahead: Sequence[Config] = ()
    ) -> Steps[list[Trial]]:
        if not trials:
            return []
        configs, repeats = [trial.config for trial in trials], self._repeats.search
        readings = yield from self._pace.read(
            self._backend, self._workload, configs, repeats, deadline, ahead
        )
        return [replace(trial, measurement=reading) for trial, reading in zip(trials, readings, strict=True)]

    def _record(self, trials: list[Trial]) -> None:
        self._trial_log.record(trials)
        self._tell()

    def _start_search(self) -> None:
        """Anew, since a search takes its hints only at the start."""
        self._search = Search(self._configs, self._first, hints=self._prior.hints)
        self._spare = []
        self._told: set[Config] = set()
        self._tell()

    def _tell(self) -> None:
        """Pass on what is new. A duplicate takes the result of its original, once that has one."""
        known = self._trial_log.trials
        for config, trial in known.items():
            source = self._trial_log.original_of(trial) if cause_of(trial) == "duplicate" else config
            if config not in self._told and source in known:
                self._told.add(config)
                self._search.tell(self._index[config], known[source].time_us)
