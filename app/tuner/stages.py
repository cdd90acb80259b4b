"""The stages of one workload's tuning: search, race, check the winner's rows, promote."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from ..backends.base import Backend
from ..backends.registry import Repeats
from ..core.catalogue import find_spec
from ..core.config import Config
from ..core.deadline import OutOfTime
from ..core.integers import cdiv
from ..core.results import Champion, Measurement, Trial, is_estimate
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from ..store import Store
from ..store.runs.neighbours import Neighbour
from . import evaluate
from .budget import Budget
from .diagnoses import diagnosed
from .lockstep import Steps
from .outcome import Progress, TuneResult
from .pace import Pace
from .race.decision import Decision
from .range_plan import Tuned
from .row_checks import Faulty, RowChecks
from .search.explore import Explorer, Stop
from .search.space import Space
from .search.warm import ESTIMATES, WarmStart, warm_start
from .stored_run import stored_run
from .tile_sizes import even_tiles
from .trial_log import TrialLog, cause_of

# The part of a time budget that the search leaves for the race.
RACE_SHARE = 0.35
ESTIMATE_RACE_SHARE = 0.1
PRIOR_SHARE = 0.1
"""The part of a time budget that estimates may take before the first measurement."""
_BORROWED = 2
"""The fastest configs of each guide, which are tried early."""


def search_share(backend: Backend, op: str) -> float:
    race = ESTIMATE_RACE_SHARE if is_estimate(backend.source) else RACE_SHARE
    return 1 - race - find_spec(op).row_check_share


@dataclass(frozen=True)
class Session:
    """What the row counts of one search have in common."""

    backend: Backend
    store: Store
    budget: Budget
    runs: contextlib.ExitStack
    """Ends the stored runs."""
    fresh: bool = False
    on_progress: Callable[[Progress], object] | None = None
    repeats: Repeats | None = None
    """In place of the backend's own."""
    start: float = field(default_factory=lambda: time.monotonic())

    def moment(self, fraction: float) -> float | None:
        return self.budget.moment(fraction, self.start)

    @cached_property
    def row_checks(self) -> RowChecks:
        return RowChecks(self.backend, self.budget.deadline)


class Tuning:
    """Making one begins a stored run."""

    def __init__(
        self, session: Session, workload: Workload, trials: int, configs: Sequence[Config] | None = None
    ) -> None:
        backend, store = session.backend, session.store
        self.workload, self._session, self._trials = workload, session, trials
        self._subject = subject = (workload, backend.target(workload.op), backend.source)
        self._space = Space(workload, backend.chip, configs)
        self.incumbent = store.champions.current(*subject)
        self._same_call = self.incumbent is not None and store.calls.uses_checked(workload)
        nearest = self.incumbent or _nearest_champion(workload, backend, store)
        self._early = [self._space.adopt(nearest.config)] if nearest else []
        self._resuming = store.runs.last_status(*subject) == "interrupted"
        self._earlier = [] if session.fresh else store.runs.search_trials(*subject, backend.method)
        self._log = TrialLog(self._space, lambda trials: store.runs.add_trials(self.run.id, trials))
        self._pace = Pace(session.budget.deadline, session.moment(1), session.repeats)
        self._warm = WarmStart()
        self._compared: dict[Config, float] = {}
        self._notes: list[str] = []
        self._stop: Stop = "space"
        self._has_searched = False
        self._reused = 0
        self._recall(set(self._space.configs))
        begun = stored_run(store, backend, workload, trials, self._log.counts, session.fresh)
        self.run = session.runs.enter_context(begun)

    @property
    def times_us(self) -> dict[Config, float]:
        """What the search has found, fastest first."""
        found = {trial.config: time_us for time_us, trial in self._log.ranking()} | self._compared
        return dict(sorted(found.items(), key=lambda pair: pair[1]))

    @property
    def known(self) -> Tuned:
        rejected = {
            one for one, trial in self._log.trials.items() if cause_of(trial) not in (None, "duplicate")
        }
        return Tuned(
            self.times_us, (self._space.default, self.incumbent.config if self.incumbent else None), rejected
        )

    def search(
        self,
        until: float | None,
        prior_until: float | None,
        guides: Sequence["Tuning"] = (),
        estimates: int = ESTIMATES,
    ) -> Steps[None]:
        """`guides` are other row counts that were just searched. They take the place of stored neighbours."""
        session, space, log = self._session, self._space, self._log
        self._report("search")
        self._has_searched = True
        early = [*self._early, *(space.add(one) for guide in guides for one in [*guide.times_us][:_BORROWED])]
        per_core = cdiv(self.workload.rows, session.backend.chip.vector_cores)
        early += even_tiles([space.default], space.configs, per_core)
        if guides:  # Their configs may be candidates that an earlier run has tried.
            self._recall(set(early) - log.trials.keys())
        if 0 < self._trials - len(log.ranking()) < len(space.configs) - len(log.trials):
            neighbours = [guide._as_neighbour() for guide in guides]
            if not (guides or session.fresh):
                neighbours = session.store.neighbours.nearest(*self._subject)
            self._warm = warm_start(self.workload, session.backend, space, neighbours, prior_until, estimates)
        explorer = Explorer(
            self.workload, session.backend, space, log, self._trials, early, self._warm, self._pace
        )
        self._stop = yield from explorer.steps(until, session.budget.deadline, lambda: self._report("search"))

    def compare(self, configs: Sequence[Config], until: float | None) -> Steps[None]:
        """Time the default and these, which were found at other row counts. It may stand for a search."""
        backend, space, log = self._session.backend, self._space, self._log
        wanted = dict.fromkeys([space.default, *configs])
        # After a search, the readings only choose who races, and are not stored.
        new = set() if self._has_searched else {one for one in wanted if space.add(one) == one}
        self._recall(new - log.trials.keys())
        with contextlib.suppress(OutOfTime):
            untried = [one for one in wanted if one not in log.trials or log.is_duplicate(one)]
            trials = evaluate.screen(backend, self.workload, untried, until)
            if not backend.spec.check_within:
                trials = evaluate.check(backend, self.workload, trials, until)
                log.checked.update(trial.config for trial in evaluate.not_rejected(trials))
            log.record([trial for trial in trials if cause_of(trial) and trial.config not in log.trials])
            if fitting := {trial.config: trial for trial in evaluate.not_rejected(trials)}:
                repeats = self._pace.repeats_of(backend).search
                readings = yield from self._pace.read(backend, self.workload, [*fitting], repeats, until)
                timed = dict(zip(fitting, readings, strict=True))
                log.record([replace(fitting[one], measurement=timed[one]) for one in timed if one in new])
                self._compared |= {one: us for one in timed if one not in new and (us := timed[one].time_us)}

    def race(self, favourite: Config | None = None) -> Steps[None]:
        """Sets `winner`. Raises `NoWinner`."""
        self._report("race")
        self._decision = Decision(
            self.workload,
            self._session.backend,
            self._log,
            self._space.default,
            self.incumbent,
            self._pace,
            favourite,
            self._same_call,
        )
        self.winner = yield from self._decision.steps()

    def learn_bans(self) -> set[Config]:
        """Take up the wrong outputs that other row counts have found, and return all banned configs."""
        banned = _banned(self.workload, self._session, list(self._log.trials.values()))
        self._log.trials.update((trial.config, trial) for trial in banned)
        return {trial.config for trial in banned}

    def settle(self, suits: RowRange | None, whole: tuple[Workload, RowRange] | None = None) -> bool:
        """Give the winner what the checks cover of a range. If it fails them, it is out: race again.

        With no range, a winner keeps the one that it had as the incumbent, or else the race's. `whole` is the
        range that it shares with neighbours of the same config, and the lowest of them. It is checked once.
        """
        self._champion = champion = self.winner
        self._rows_checked = True
        if champion is self.incumbent:
            return True
        held = self.incumbent if self.incumbent and self.incumbent.config == champion.config else champion
        wanted = suits or held.suits
        try:
            covered = self._session.row_checks.cover_part(self.workload, champion.config, wanted, whole)
        except Faulty as fault:
            self._notes.append(f"[{champion.config.key}] won a race, but was rejected: {fault.rejection}")
            untimed = Trial(champion.config, champion.verdict, Measurement())
            self._reject(self._log.trials.get(champion.config, untimed), fault)
            if fault.seen_at:
                self._reject_the_like(fault.seen_at)
            return False
        first, last = covered.suits
        if not covered.finished and covered.suits != wanted:
            # The incumbent's rows were checked when it got them.
            first, last = max(wanted[0], held.min_rows), min(wanted[1], held.max_rows)
            self._notes.append("the time budget ended before other row counts were checked; tune again")
            self._rows_checked = False
        self._champion = replace(champion, min_rows=first, max_rows=last)
        return True

    def promote(self) -> TuneResult:
        """After `settle`."""
        store, champion, decision = self._session.store, self._champion, self._decision
        if champion is not self.incumbent:
            champion = store.champions.promote(self.run.id, diagnosed(champion, self._session.backend))
        self.run.finished = raced = decision.raced and self._rows_checked
        if raced:
            store.regressions.mark_tuned(champion)
        stored = store.champions.find(*self._subject)
        pinned = ["the champion is pinned, so tuning cannot replace it"] if stored and stored.pinned else []
        return TuneResult(
            self.run.id,
            champion,
            self.incumbent,
            self._log.counts(),
            self._reused,
            self._stop,
            raced,
            (*self._notes, *decision.notes, *pinned),
            time.monotonic() - self._session.start,
            self._warm,
        )

    def _reject(self, trial: Trial, fault: Faulty) -> None:
        log = self._log
        log.record([evaluate.rejected(trial, fault.rejection)])
        # Or an incumbent would get its second chance, by a check of its own row count.
        log.checked.add(trial.config)
        self._compared.pop(trial.config, None)
        if fault.seen_at and trial.time_us:
            # It stood for all that launch alike here, and one of those may be right there.
            bans = self._session.store.bans.of(*self._subject[:2])
            twins = self._space.twins(trial.config, fault.seen_at)
            if twin := next((one for one in twins if one not in log.trials and one not in bans), None):
                log.trials[twin] = replace(trial, config=twin)

    def _reject_the_like(self, sample: Workload) -> None:
        """The next best tend to share a fault, and one check each costs less than a race each."""
        with contextlib.suppress(OutOfTime):
            while ranking := self._log.ranking():
                _, best = ranking[0]
                if not (rejection := self._session.row_checks.fault(sample, best.config)):
                    return
                self._reject(best, Faulty(rejection, sample))

    def _recall(self, configs: set[Config]) -> None:
        """Take up what earlier runs know of candidates that are new to this one."""
        if not configs:
            return
        log, before = self._log, self._log.counts().measured
        known = [*self._earlier, *_banned(self.workload, self._session, self._earlier)]
        log.recall([trial for trial in known if trial.config in configs], retry=not self._resuming)
        self._reused += log.counts().measured - before

    def _as_neighbour(self) -> Neighbour:
        known = self._log.trials.items()
        times = {one: trial.time_us for one, trial in known if trial.time_us or not trial.verdict.fits}
        return Neighbour(*self._subject, times)

    def _report(self, stage: Literal["search", "race"]) -> None:
        if self._session.on_progress:
            self._session.on_progress(Progress(stage, self._log.counts(), self._log.best_us, self.workload))


def _banned(workload: Workload, session: Session, earlier: Sequence[Trial]) -> list[Trial]:
    """Each with the compiler's verdict, so that no config with the same code takes its place."""
    bans = session.store.bans.of(workload, session.backend.target(workload.op))
    known = {trial.config: trial for trial in earlier if trial.config in bans}
    compiled = evaluate.screen(session.backend, workload, [one for one in bans if one not in known], None)
    return [evaluate.rejected(trial, bans[trial.config]) for trial in (*known.values(), *compiled)]


def _nearest_champion(workload: Workload, backend: Backend, store: Store) -> Champion | None:
    """From an older target, another source or another row count: a good config to try early."""
    match = store.champions.best(workload, backend.chip.name, allow_estimates=True, any_rows=True)
    return match.champion if match else None
