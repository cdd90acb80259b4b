"""What a night would do with time enough, in the order of its worth."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from ..backends.base import Backend
from ..core.catalogue import specs
from ..core.results import Champion
from ..core.target import Target
from ..core.workload import Workload
from ..store import Store
from ..store.champions.records import StoredChampion, champion_for
from ..store.champions.regressions import Regression, describe_change
from ..store.pool.nightly_steps import Task

MAX_DEMAND = 1000
"""The most costly untuned workloads that are considered: more than any night can tune."""
ASSUMED_SAVING = 0.1
"""Of an operator's time. It counts as one champion, so that an operator with none yet is not passed over."""


def make_plan(backend: Backend, store: Store, suite: Sequence[Workload] = ()) -> list[Task]:
    """A workload is tuned once, for its first reason. Operators that this host lacks are left out."""
    targets = {spec.name: backend.target(spec.name) for spec in specs()}
    served = _served(store.timings.champions(backend.chip.name, backend.source), targets)
    retired = _served(store.timings.champions(backend.chip.name, backend.source, retired=True), targets)
    unfinished = _unfinished(store, served.values(), targets)
    tunings: dict[Workload, Task] = {}
    for task in (
        *_regressed(backend, store, served, targets),
        *_changed((retired | served).values(), targets),
        *unfinished[1],
        *_demanded(backend, store, [one.champion for one in served.values()], targets),
        *(Task("suite", workload) for workload in suite if workload not in served),
        # A race that no step is long enough for must not keep new work waiting, night after night.
        *unfinished[2],
    ):
        tunings.setdefault(task.workload, task)
    retimings = [Task("retime", workload, "pinned" if one.pinned else "") for workload, one in served.items()]
    return [*retimings, *tunings.values()]


def regression_task(regression: Regression) -> Task:
    change = f" after {regression.change}" if regression.change else ""
    return Task("regression", regression.workload, f"{regression.slowdown:.1%} slower{change}")


def is_held(stored: StoredChampion, target: Target) -> bool:
    """Whether tuning could change nothing. A pin holds for its own target."""
    return stored.pinned and stored.champion.target == target


def _served(
    champions: Iterable[StoredChampion], targets: Mapping[str, Target]
) -> dict[Workload, StoredChampion]:
    """The one timed longest ago first, so that all get their turn when a night is too short."""
    by_workload = defaultdict(list)
    for stored in champions:
        if stored.champion.workload.op in targets:
            by_workload[stored.champion.workload].append(stored)
    chosen = (champion_for(all_, targets[workload.op]) for workload, all_ in by_workload.items())
    return {one.champion.workload: one for one in sorted(chosen, key=lambda one: one.revision)}


def _regressed(
    backend: Backend, store: Store, served: Mapping[Workload, StoredChampion], targets: Mapping[str, Target]
) -> Iterator[Task]:
    for regression in store.regressions.worst_first(backend.chip.name, backend.source):
        stored = served.get(regression.workload)
        if stored and not regression.tuned_at:
            target = targets[regression.workload.op]
            if store.regressions.bears_on(regression, target) and not is_held(stored, target):
                yield regression_task(regression)


def _changed(served: Iterable[StoredChampion], targets: Mapping[str, Target]) -> Iterator[Task]:
    for champion in (stored.champion for stored in served):
        if change := describe_change(champion.target, targets[champion.workload.op]):
            yield Task("changed", champion.workload, change)


def _unfinished(
    store: Store, served: Iterable[StoredChampion], targets: Mapping[str, Target]
) -> dict[int, list[Task]]:
    """By how many of the last two tunings in a row were cut short."""
    tasks = defaultdict(list)
    for champion in (stored.champion for stored in served if not stored.pinned):
        latest = store.runs.last_statuses(
            champion.workload, targets[champion.workload.op], champion.source, 2
        )
        if latest[:1] == ["interrupted"]:
            task = Task("unfinished", champion.workload, "its last tuning was cut short")
            tasks[latest.count("interrupted")].append(task)
    return tasks


def _demanded(
    backend: Backend, store: Store, champions: Iterable[Champion], targets: Mapping[str, Target]
) -> Iterator[Task]:
    """By the time that production spends on each, times what tuning has saved on its operator so far."""
    savings: dict[str, list[float]] = defaultdict(lambda: [ASSUMED_SAVING])
    for champion in champions:
        if champion.default_time_us:
            savings[champion.workload.op].append(max(1 - champion.time_us / champion.default_time_us, 0))
    share = {op: fmean(savings[op]) for op in targets}
    untuned = store.demand.untuned(backend.chip.name, backend.source, MAX_DEMAND)
    expected = [(one.cost_us * share[one.workload.op], one) for one in untuned if one.workload.op in targets]
    for saved_us, one in sorted(expected, key=lambda pair: -pair[0]):
        yield Task(
            "demand", one.workload, f"{one.calls} calls, an estimated {saved_us / 1000:,.1f} ms to save"
        )
