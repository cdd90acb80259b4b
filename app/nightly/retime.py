"""Times a champion again, and opens or closes its regression. Each method has a history of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.errors import TiletuneError
from ..core.results import Champion, Measurement, Method, SpaceCounts, method_of
from ..core.target import Target
from ..kernels.operator import load_operator
from ..store import Store
from ..store.champions.records import StoredChampion
from ..store.champions.regressions import Regression, Resolution, Slowdown
from ..tuner import evaluate
from . import detect

SECOND_OPINIONS = 2
"""A time that looks slow is taken this many times more, and the middle one counts."""
SUPERSEDED_AFTER = 7
"""This many times in a row by another method close a regression: no host is left to see it recover."""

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


def champion_for(candidates: Sequence[StoredChampion], target: Target) -> StoredChampion:
    """Of one workload's champions, the one on `target`, or else the one that is served in its place."""
    return max(candidates, key=lambda one: (one.champion.target == target, one.pinned, one.revision))


def retime(
    stored: StoredChampion, backend: Backend, store: Store, deadline: float | None, nightly_id: int | None
) -> Retimed:
    """A champion of an older target is timed under the backend's and judged, but its row is left alone."""
    champion = stored.champion
    workload, source, target = champion.workload, backend.source, backend.target(champion.workload.op)
    method = method_of(source, backend.method)
    exact = source == "estimate"
    default = load_operator(workload.op).default(workload, backend.chip)
    subjects = _checked(backend, store, champion, default, deadline)

    def read() -> Readings:
        timed = backend.measure(workload, subjects, backend.spec.repeats.heat, deadline)
        if not timed[0].samples_us:
            raise Unusable(f"the champion cannot be timed: {timed[0].rejection}")
        return dict(zip(subjects, timed, strict=True))

    def time_in(readings: Readings) -> float:
        return median(readings[champion.config].samples_us)

    history = store.timings.recent(workload, target.chip, source, detect.HISTORY, method)
    normal = detect.baseline([timing.time_us for timing in history], exact) if history else None
    known = store.regressions.current(workload, target.chip, source, method)
    readings = read()
    if normal and not known and not exact and normal.is_exceeded_by(time_in(readings)):
        opinions = sorted([readings, *(read() for _ in range(SECOND_OPINIONS))], key=time_in)
        readings = opinions[len(opinions) // 2]

    time_us, opened = time_in(readings), None
    if known:
        _observe(store, known, champion.config, time_us, tuned=False)
    elif normal and normal.is_exceeded_by(time_us):
        before = history[normal.last_normal].target
        slowdown = Slowdown(normal.time_us, before, normal.margin, time_us, target)
        opened = store.regressions.open(stored, slowdown, nightly_id, method)
    if champion.target == target:
        store.timings.confirm(stored.id, _with_times(champion, default, readings, method))
    for other in store.regressions.of_every_method(workload, target.chip, source):
        if other.method != method:
            _pass_over(store, other, tuned=False)
    baseline_us = known.baseline_us if known else normal.time_us if normal else None
    return Retimed(time_us, baseline_us, opened, method)


def settle_regression(store: Store, champion: Champion) -> None:
    """After a tuning's race: close the workload's regression if the winner makes up for it."""
    for known in store.regressions.of_every_method(champion.workload, champion.target.chip, champion.source):
        # A host that is not upgraded yet says nothing about a slowdown that came with the upgrade.
        if known.change and champion.target == known.baseline_target:
            continue
        if known.method == champion.method:
            _observe(store, known, champion.config, champion.time_us, tuned=True)
        else:
            _pass_over(store, known, tuned=True)


def _observe(store: Store, regression: Regression, config: Config, time_us: float, tuned: bool) -> None:
    resolution: Resolution | None = None
    if detect.has_recovered(time_us, regression.baseline_us, regression.margin):
        resolution = "recovered" if config == regression.config else "retuned"
    store.regressions.observe(regression.id, time_us, tuned, resolution)


def _pass_over(store: Store, regression: Regression, tuned: bool) -> None:
    """After a time by another method, which cannot tell whether the regression is over."""
    subject = regression.workload, regression.target.chip, regression.source
    latest = store.timings.methods(*subject, regression.opened_at, SUPERSEDED_AFTER)
    superseded = len(latest) == SUPERSEDED_AFTER and regression.method not in latest
    store.regressions.observe(regression.id, None, tuned, "superseded" if superseded else None)


def _checked(
    backend: Backend, store: Store, champion: Champion, default: Config, deadline: float | None
) -> list[Subject]:
    """The champion first. Its baselines are timed beside it, so that a speedup stays one race's ratio."""
    workload = champion.workload
    screened = evaluate.screen(backend, workload, list(dict.fromkeys([champion.config, default])), deadline)
    trials = evaluate.check(backend, workload, screened, deadline)
    if rejection := trials[0].measurement.rejection:
        error = Unusable(f"the champion is rejected: {rejection}")
        if rejection.cause == "wrong_output" and champion.target == backend.target(workload.op):
            # Storing the trial retires the champion.
            run_id = store.runs.begin(
                workload, champion.target, champion.source, backend.versions(), 1, backend.method
            )
            store.runs.add_trials(run_id, trials[:1])
            store.runs.end(run_id, "failed", SpaceCounts(candidates=1, failed=1), str(error))
        raise error
    return [*(trial.config for trial in evaluate.standing(trials)), VENDOR]


def _with_times(champion: Champion, default: Config, readings: Readings, method: Method | None) -> Champion:
    roles: dict[str, Subject] = {"champion": champion.config, "default": default, "vendor": VENDOR}
    timed = {role: readings.get(subject, Measurement()) for role, subject in roles.items()}
    return replace(
        champion,
        time_us=median(timed["champion"].samples_us),
        method=method,
        default_config=default,
        default_time_us=timed["default"].time_us,
        vendor_time_us=timed["vendor"].time_us,
        samples_us={role: one.samples_us for role, one in timed.items() if one.samples_us},
    )
