"""One tuning run: search, race, promote."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..backends.base import Backend
from ..core.config import Config
from ..core.results import Champion, SpaceCounts, Trial, is_estimate
from ..core.workload import Workload
from ..store import Store
from . import evaluate
from .budget import Budget
from .pace import Pace
from .race.decision import Decision, NoWinner
from .run import stored_run
from .search.explore import Explorer, Stop
from .search.space import Space
from .search.warm import WarmStart, warm_start
from .trial_log import TrialLog

__all__ = ["NoWinner", "Progress", "TuneResult", "tune"]

# The part of a time budget that the search leaves for the race.
RACE_SHARE = 0.35
ESTIMATE_RACE_SHARE = 0.1
PRIOR_SHARE = 0.1
"""The part of a time budget that estimates may take before the first measurement."""


@dataclass(frozen=True)
class Progress:
    stage: Literal["search", "race"]
    counts: SpaceCounts
    best_time_us: float | None


@dataclass(frozen=True)
class TuneResult:
    run_id: int
    champion: Champion
    """What is served now."""
    previous: Champion | None
    """The incumbent on the same target when the run began."""
    counts: SpaceCounts
    """Over this run and the earlier ones that it took up."""
    reused: int
    """How many of the measured configs came from earlier runs."""
    stopped_by: Stop
    raced: bool
    notes: tuple[str, ...]
    seconds: float
    warm_start: WarmStart = field(default_factory=WarmStart)

    def to_json(self) -> dict[str, Any]:
        return {
            **self.champion.to_json(),
            "default_config": dict(self.champion.default_config),
            "previous_config": dict(self.previous.config) if self.previous else None,
            "pipe_utilisation": self.champion.pipe_utilisation and dict(self.champion.pipe_utilisation),
            "run_id": self.run_id,
            "counts": self.counts.to_json(),
            "reused": self.reused,
            "warm_start": self.warm_start.to_json(),
            "stopped_by": self.stopped_by,
            "raced": self.raced,
            "notes": list(self.notes),
            "seconds": round(self.seconds, 3),
        }


def tune(
    workload: Workload,
    backend: Backend,
    store: Store,
    budget: Budget | None = None,
    *,
    fresh: bool = False,
    configs: Sequence[Config] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> TuneResult:
    """Find the workload's fastest right config on the backend's target, and serve it.

    Trials already stored for that target count towards the budget and are not repeated, and those of
    neighbouring workloads and targets guide the search. `fresh` ignores both, but tries no banned config.
    `configs` stand in for the operator's space. To cancel, raise from `on_progress`: every trial is
    stored by then. Raises `NoWinner` if nothing could be promoted.
    """
    start = time.monotonic()
    budget = budget or Budget()
    target = backend.target(workload.op)
    subject = (workload, target, backend.source)
    space = Space(workload, backend.chip, configs)
    incumbent = store.champions.current(*subject)
    nearest = incumbent or _nearest_champion(workload, backend, store)
    early = [space.adopt(nearest.config)] if nearest else []
    resuming = store.runs.last_status(*subject) == "interrupted"
    earlier = [] if fresh else store.runs.search_trials(*subject, backend.method)

    trial_log = TrialLog(space, lambda trials: store.runs.add_trials(run.id, trials))
    trial_log.recall([*earlier, *_banned(workload, backend, store, earlier)], retry=not resuming)
    reused = trial_log.counts().measured

    def report(stage: Literal["search", "race"]) -> None:
        if on_progress:
            on_progress(Progress(stage, trial_log.counts(), trial_log.best_us))

    with stored_run(store, backend, workload, budget.trials, trial_log.counts, fresh) as run:
        report("search")
        warm = WarmStart()
        if _has_choices(space, trial_log, budget):
            neighbours = [] if fresh else store.neighbours.nearest(*subject)
            warm = warm_start(workload, backend, space, neighbours, budget.moment(PRIOR_SHARE, start))
        pace = Pace(budget.deadline, budget.moment(1, start))
        explorer = Explorer(workload, backend, space, trial_log, budget.trials, early, warm.hints, pace)
        race_share = ESTIMATE_RACE_SHARE if is_estimate(backend.source) else RACE_SHARE
        stop = explorer.run(budget.moment(1 - race_share, start), budget.deadline, lambda: report("search"))
        report("race")
        decision = Decision(workload, backend, trial_log, space.default, incumbent, pace)
        champion = decision.decide()
        if champion is not incumbent:
            champion = store.champions.promote(run.id, champion)
        run.finished = decision.raced
        if decision.raced:
            store.regressions.mark_tuned(champion)
    seconds = time.monotonic() - start
    stored = store.champions.find(*subject)
    pinned = ["the champion is pinned, so tuning cannot replace it"] if stored and stored.pinned else []
    notes = (*decision.notes, *pinned)
    return TuneResult(
        run.id, champion, incumbent, trial_log.counts(), reused, stop, decision.raced, notes, seconds, warm
    )


def _banned(workload: Workload, backend: Backend, store: Store, earlier: Sequence[Trial]) -> list[Trial]:
    """Each with the compiler's verdict, so that no config with the same code takes its place."""
    bans = store.bans.of(workload, backend.target(workload.op))
    known = {trial.config: trial for trial in earlier if trial.config in bans}
    compiled = evaluate.screen(backend, workload, [one for one in bans if one not in known], None)
    return [evaluate.rejected(trial, bans[trial.config]) for trial in (*known.values(), *compiled)]


def _has_choices(space: Space, trial_log: TrialLog, budget: Budget) -> bool:
    """Whether the search will measure some of the untried candidates, but not all."""
    return 0 < budget.trials - len(trial_log.ranking()) < len(space.configs) - len(trial_log.trials)


def _nearest_champion(workload: Workload, backend: Backend, store: Store) -> Champion | None:
    """From an older target, another source or another row count: a good config to try early."""
    match = store.champions.best(workload, backend.chip.name, allow_estimates=True)
    return match.champion if match else None
