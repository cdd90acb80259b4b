"""From a search's trials to a champion: who races, and what stands if the race cannot be run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...backends.base import VENDOR, Backend, Subject
from ...core.calls import DIFFERS_ON_A_POST
from ...core.config import Config
from ...core.deadline import OutOfTime
from ...core.errors import TiletuneError
from ...core.results import Champion, Measurement, is_estimate
from ...core.row_ranges import range_from_one_time
from ...core.workload import Workload
from ...operators.protocol import tunable_of
from .. import evaluate
from ..lockstep import Steps
from ..pace import Pace
from ..trial_log import TrialLog, cause_of, describe_failures
from .rounds import RaceResult, fastest, race_steps

FINALIST_RANGE = 0.5
"""A config whose one reading is this much slower than the best was not just unlucky."""
RESERVES = 12
"""The most that join a race later, when its heat shows that noise may have hidden them."""
DETAIL_READINGS = 4
"""About what host times and pipe utilisation cost. Neither can be stopped at a deadline."""

_NOT_ITS_FAULT = ("measurement_error", "compile_timeout", "unchecked")


class NoWinner(TiletuneError):
    """No config was both right and timed."""


class Decision:
    def __init__(
        self,
        workload: Workload,
        backend: Backend,
        trial_log: TrialLog,
        default: Config,
        incumbent: Champion | None,
        pace: Pace,
        favourite: Config | None = None,
        same_call: bool = False,
    ) -> None:
        """A `favourite` is the only challenger, unless it is rejected.

        `same_call` says that the call is described as it was when the incumbent passed its checks.
        """
        self._favourite, self._same_call = favourite, same_call
        self._workload = workload
        self._backend = backend
        self._trial_log = trial_log
        self._default = default
        self._incumbent = incumbent
        self._pace = pace
        self._trials = dict(trial_log.trials)
        self._checked = set(trial_log.checked)
        self.notes: list[str] = []
        self.raced = False

    def steps(self) -> Steps[Champion]:
        """The champion to promote, or the incumbent itself if it stays without a new time."""
        try:
            outcome = yield from self._race()
        except OutOfTime:
            self.notes.append("the time budget ended before the race; tune again to finish it")
            return self._without_race()
        if self._incumbent and self._is_excused(config := self._incumbent.config):
            lack = (
                "its check decides nothing" if self._fault(config) == "unchecked" else "it could not be timed"
            )
            self.notes.append(f"the incumbent stays, as {lack}: {self._why(config)}")
            return self._incumbent
        if outcome.winner is None:
            raise self._no_winner()
        self.raced = outcome.finished
        if not self.raced:
            self.notes.append(
                "the race is unfinished, as the time budget cut it short; tune again to finish it"
            )
        return self._with_details(self._champion(outcome.winner, outcome.readings))

    def _race(self) -> Steps[RaceResult]:
        while unchecked := [config for config in self._entrants() if config not in self._checked]:
            self._check(unchecked)
        entrants = self._entrants()
        if not entrants:
            return RaceResult({}, None)
        holders = [self._incumbent.config, self._default] if self._incumbent else [self._default]
        reserves = partial(self._reserves, entrants)
        outcome = yield from race_steps(
            self._backend, self._workload, entrants, holders, self._pace, reserves
        )
        raced = [
            replace(self._trials[one], measurement=reading, phase="race")
            for one, reading in outcome.readings.items()
            if isinstance(one, Config)
        ]
        self._trial_log.save(raced)
        self._trials.update((trial.config, trial) for trial in raced)
        if rejection := outcome.readings[VENDOR].rejection:
            self.notes.append(f"the vendor's call has no time: {rejection}")
        return outcome

    def _check(self, configs: Sequence[Config]) -> None:
        """Those that earlier runs checked are checked again: the target does not cover launch code."""
        trials = evaluate.screen_and_check(self._backend, self._workload, configs, self._pace.deadline)
        self._checked.update(configs)
        self._trial_log.record([trial for trial in trials if cause_of(trial)])
        self._trials.update((trial.config, trial) for trial in trials)

    def _reserves(self, entrants: Sequence[Config], limit_us: float) -> list[Config]:
        near = [] if self._favourite in entrants else self._others(entrants, limit_us)[:RESERVES]
        self._check([config for config in near if config not in self._checked])
        return [config for config in near if self._fault(config) is None]

    def _others(self, entrants: Sequence[Config], limit_us: float) -> list[Config]:
        """The configs that the search timed within the limit, fastest first, with code of their own."""
        taken = {self._code(config) for config in entrants}
        near = (trial.config for time_us, trial in self._trial_log.ranking() if time_us <= limit_us)
        return [config for config in near if self._code(config) not in taken]

    def _entrants(self) -> list[Config]:
        entrants = [self._default] if self._fault(self._default) in (None, "measurement_error") else []
        if self._incumbent:
            config = self._incumbent.config
            # It gets a second chance after a crash, but an output that was ever wrong is not trusted.
            excused = config not in self._checked and self._fault(config) != "wrong_output"
            if config not in entrants and (excused or self._fault(config) in (None, "measurement_error")):
                entrants.append(config)
        if self._favourite and self._fault(self._favourite) in (None, "duplicate"):
            return list(dict.fromkeys([*entrants, self._favourite]))
        best_us = self._trial_log.best_us or 0.0
        if is_estimate(self._backend.source):  # A second reading cannot change the order.
            return entrants + self._others(entrants, best_us)[:1]
        repeats = self._pace.repeats_of(self._backend)
        limit_us = best_us * (1 + FINALIST_RANGE / math.sqrt(repeats.search))
        return entrants + self._others(entrants, limit_us)[: repeats.finalists]

    def _without_race(self) -> Champion:
        if self._incumbent and (
            self._fault(held := self._incumbent.config) in (None, "duplicate") or self._is_excused(held)
        ):
            return self._incumbent
        readings: dict[Subject, Measurement] = {
            one.config: one.measurement for _, one in self._trial_log.ranking()
        }
        if self._backend.spec.check_within:  # Not every config with a time had its outputs checked.
            trusted = {self._default, *self._trial_log.checked}
            readings = {config: reading for config, reading in readings.items() if config in trusted}
        if not is_estimate(self._backend.source) and self._default in readings:
            # The best of the search's readings may only have been the luckiest.
            return self._champion(self._default, readings)
        if config := fastest(readings, [self._default]):
            return self._champion(config, readings)
        raise NoWinner("the time budget ended before any config had a time; tune again with more")

    def _champion(self, config: Config, readings: Mapping[Subject, Measurement]) -> Champion:
        for role, holder in (("default config", self._default), ("incumbent", self._incumbent_config())):
            if holder and self._fault(holder) not in (None, "duplicate"):
                self.notes.append(f"the {role} was rejected: {self._why(holder)}")
        times = evaluate.champion_times(readings, config, self._default)
        first, last = range_from_one_time(self._workload, times["time_us"], times["default_time_us"])
        return Champion(
            self._workload,
            self._backend.target(self._workload.op),
            self._backend.source,
            config,
            **times,
            min_rows=first,
            max_rows=last,
            min_bytes=tunable_of(self._workload.op).min_bytes(self._workload),
            verdict=self._trials[config].verdict,
            method=self._backend.method,
        )

    def _with_details(self, champion: Champion) -> Champion:
        """Add host times and pipe utilisation. The race's result is not lost for want of them."""
        if (before := self._incumbent) and before.config == champion.config:
            champion = replace(
                champion,
                host_time_us=before.host_time_us,
                vendor_host_time_us=before.vendor_host_time_us,
                pipe_utilisation=before.pipe_utilisation if before.method == champion.method else None,
            )
        if self._pace.affords(self._pace.deadline) < DETAIL_READINGS:
            return champion
        try:
            if host := self._backend.host_times(self._workload, champion.config):
                champion = replace(champion, host_time_us=host.ours_us, vendor_host_time_us=host.vendor_us)
            if champion.pipe_utilisation is None:
                pipes = self._backend.pipe_utilisation(self._workload, champion.config)
                champion = replace(champion, pipe_utilisation=pipes)
        except TiletuneError as error:
            self.notes.append(f"host time or pipe utilisation could not be measured: {error}")
        return champion

    def _no_winner(self) -> NoWinner:
        if self._incumbent is None:
            fate = ""
        elif self._fault(self._incumbent.config) == "wrong_output":
            fate = " The stored champion gave a wrong output, and was retired."
        else:
            fate = " The stored champion failed too, but with no wrong output, so it is still served."
        return NoWinner(f"no config is usable.{fate} Rejected: {describe_failures(self._trials.values())}")

    def _is_excused(self, incumbent: Config) -> bool:
        """A new post cannot unseat it, but the description that it was promoted on can."""
        if self._fault(incumbent) not in _NOT_ITS_FAULT:
            return False
        return not (self._same_call and DIFFERS_ON_A_POST in self._why(incumbent))

    def _incumbent_config(self) -> Config | None:
        return self._incumbent.config if self._incumbent else None

    def _fault(self, config: Config) -> str | None:
        return cause_of(self._trials[config]) if config in self._trials else None

    def _why(self, config: Config) -> str:
        return str(self._trials[config].measurement.rejection)

    def _code(self, config: Config) -> str:
        trial = self._trials.get(config)
        return (trial and trial.verdict.code_hash) or config.key
