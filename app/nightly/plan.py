"""The steps of a nightly run, with those that should save most device time first."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from ..backends.base import Backend
from ..core.snapshot import family_of
from ..core.workload import Workload
from ..settings import load_settings
from ..store import Store
from ..store.pool.nightly import Limits
from ..store.pool.nightly_steps import Reason, Task
from ..tuner.budget import Budget
from ..tuner.cost import expected_seconds
from .failures import Failures
from .needs import Need, Needs
from .step import environment_of
from .traffic import Rank

MAX_DEMAND = 1000
"""The most steps for demand that a plan holds: more than any night can take."""
TIMING_COST = 0.25
"""Of a tuning's time."""
STEP_FILL = 0.7
"""Of a step's time, which leaves room for a search that is slower than expected."""


def make_plan(
    backend: Backend, store: Store, suite: Sequence[Workload] = (), limits: Limits | None = None
) -> list[Task]:
    """A workload is tuned once, and those of one family in one search where a step is long enough."""
    if limits is None:
        settings = load_settings()
        limits = Limits(
            settings.nightly_budget_seconds, settings.nightly_step_seconds, settings.nightly_trials
        )
    needs, failures = Needs(backend, store, suite), Failures(store, environment_of(backend))
    budget, longest = Budget(limits.trials), STEP_FILL * min(limits.step_seconds, limits.budget_seconds)

    def seconds(step: Sequence[Need]) -> float:
        tuning = expected_seconds([need.workload for need in step], backend.spec, budget)
        return tuning * TIMING_COST if step[0].reason == "retime" else tuning

    def ranked(found: Iterable[Need]) -> Iterator[Need]:
        for need in found:
            is_failing = failures.keeps_failing(need.workload, need.reason == "retime")
            yield replace(need, load=replace(need.load, rank=Rank.FAILING)) if is_failing else need

    def place(step: Sequence[Need]) -> tuple[Rank, int, float]:
        """Where nothing is called, the reason decides, and then the demand that has faded."""
        rank, worth = step[0].load.rank, sum(need.saved_us for need in step) / seconds(step)
        return rank, get_args(Reason).index(step[0].reason) if rank >= Rank.UNCALLED else 0, -worth

    tunings = list(ranked(needs.tunings()))
    steps = [[need] for need in ranked(needs.timings(need.workload for need in tunings))]
    for family in _searches(tunings):
        steps.append(family[:1])
        for need in family[1:]:
            if seconds([*steps[-1], need]) > longest:
                steps.append([])
            steps[-1].append(need)
    tasks = [_task(step) for step in sorted(steps, key=place)]
    beyond = set([task for task in tasks if task.reason == "demand"][MAX_DEMAND:])
    return [task for task in tasks if task not in beyond]


def _searches(needs: Iterable[Need]) -> Iterator[list[Need]]:
    """Those that can share a search, the most worthwhile first."""
    groups: dict[Hashable, list[Need]] = defaultdict(list)
    for need in needs:
        # A regression's search forgets the stored trials, so no other joins it.
        is_apart = need.reason == "regression" or need.load.rank >= Rank.UNCALLED
        groups[family_of(need.workload), need.load.rank, is_apart and need.reason].append(need)
    return (sorted(group, key=lambda need: -need.saved_us) for group in groups.values())


def _task(step: Sequence[Need]) -> Task:
    first, *others = step
    notes = [first.detail]
    if calls := sum(need.load.calls for need in step):
        saved_ms = sum(need.saved_us for need in step) / 1000
        worth = f"{calls:,.0f} calls a day, an estimated {saved_ms:,.1f} ms a day to save"
        notes.append(worth if calls >= 1 else "not called lately")
    if first.load.rank == Rank.OTHER_CLIENTS:
        notes.append("its clients are on another target, or run the vendor's call")
    if first.load.rank == Rank.FAILING and first.reason != "unfinished":
        notes.append("it failed on earlier nights")
    rows = tuple(sorted(need.workload.rows for need in others))
    return Task(first.reason, first.workload, "; ".join(filter(None, notes)), rows)
