"""Times a champion again, and opens or closes its regression. Each method has a history of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.errors import TiletuneError
from ..core.results import Champion, Measurement, Method, is_estimate
from ..store import Store
from ..store.champions.current import StoredChampion
from ..store.champions.regressions import Regression, Slowdown
from ..tuner import evaluate
from ..tuner.calls import ready
from ..tuner.diagnoses import diagnosed
from ..tuner.stored_run import stored_run
from ..tuner.trial_log import count_trials
from . import detect

SECOND_OPINIONS = 2
"""A time that looks slow is taken this many times more, and the middle one counts."""

Readings = Mapping[Subject, Measurement]


class Unusable(TiletuneError):
    """The champion's config does not compile, is wrong, or cannot be timed."""


@dataclass(frozen=True)
class Retimed:
    time_us: float
    baseline_us: float | None
    regression: Regression | None
    """Set if this time opened one."""
    method: Method | None = None


def retime(
    stored: StoredChampion, backend: Backend, store: Store, deadline: float | None, nightly_id: int | None
) -> Retimed:
    """A champion of an older target is timed under the backend's and judged, but its row is left alone."""
    champion = stored.champion
    workload, source, target = champion.workload, backend.source, backend.target(champion.workload.op)
    method = backend.method
    exact = is_estimate(source)
    default = backend.default(ready(workload, backend.chip, store))
    subjects = _checked(backend, store, champion, default, deadline)

    def read() -> Readings:
        timed = backend.measure(workload, subjects, backend.spec.repeats.heat, deadline)
        if not timed[0].samples_us:
            raise Unusable(f"the champion cannot be timed: {timed[0].rejection}")
        return dict(zip(subjects, timed, strict=True))

    def time_in(readings: Readings) -> float:
        return median(readings[champion.config].samples_us)

    history = store.timings.recent(workload, target, source, detect.HISTORY, method)
    winners = {
        position
        for position, (old, new) in enumerate(pairwise(history), 1)
        if old.target == new.target and old.config != new.config
    }
    normal = detect.baseline([timing.time_us for timing in history], exact, winners) if history else None
    known = store.regressions.current(workload, target.chip, source, method)
    readings = read()
    if normal and not known and not exact and normal.is_exceeded_by(time_in(readings)):
        opinions = sorted([readings, *(read() for _ in range(SECOND_OPINIONS))], key=time_in)
        readings = opinions[len(opinions) // 2]

    time_us, opened = time_in(readings), None
    if not known and normal and normal.is_exceeded_by(time_us):
        before = history[normal.last_normal].target
        slowdown = Slowdown(normal.time_us, before, normal.margin, time_us, target)
        opened = store.regressions.open(champion, slowdown, nightly_id, method)
    times = evaluate.champion_times(readings, champion.config, default)
    retimed = replace(champion, target=target, method=method, **times)
    if champion.target == target:
        store.timings.confirm(stored.id, diagnosed(retimed, backend))
    else:
        store.regressions.follow(retimed)
    baseline_us = known.baseline_us if known else normal.time_us if normal else None
    return Retimed(time_us, baseline_us, opened, method)


def _checked(
    backend: Backend, store: Store, champion: Champion, default: Config, deadline: float | None
) -> list[Subject]:
    """The champion first. Its baselines are timed beside it, so that a speedup stays one race's ratio."""
    workload = champion.workload
    if ban := store.bans.of(workload, backend.target(workload.op)).get(champion.config):
        raise Unusable(f"the champion is rejected: {ban}")
    trials = evaluate.screen_and_check(backend, workload, [champion.config, default], deadline)
    if rejection := trials[0].measurement.rejection:
        error = Unusable(f"the champion is rejected: {rejection}")
        if rejection.cause == "wrong_output":
            with stored_run(store, backend, workload, 1, lambda: count_trials(trials[:1], 1)) as run:
                store.runs.add_trials(run.id, trials[:1])  # This bans the config on the backend's target.
                raise error
        raise error
    return [*(trial.config for trial in evaluate.not_rejected(trials)), VENDOR]
