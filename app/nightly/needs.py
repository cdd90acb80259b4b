"""Which workloads need timing or tuning on this host, and what each should save in production."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import product
from statistics import fmean

from ..backends.base import Backend
from ..core import serving
from ..core.catalogue import specs
from ..core.errors import describe_error
from ..core.results import Champion
from ..core.row_ranges import TOLERANCE, RowRange
from ..core.snapshot import Family, family_of
from ..core.target import Target
from ..core.usage import hull
from ..core.workload import Workload
from ..store import Store
from ..store.champions.current import StoredChampion, champion_for
from ..store.champions.regressions import Regression, describe_change
from ..store.db.columns import now
from ..store.demand.gaps import FAILURES, REST
from ..store.pool.nightly_steps import Reason, Task
from ..store.pool.workers import Environment
from .traffic import Load, Rank, Traffic

ASSUMED_SAVING = 0.1
"""Of an operator's time. It counts as one champion, so that an operator with none yet is not passed over."""
LEFT_TO_SAVE = 0.2
"""Of that saving, where a neighbour's champion or the winner of an unfinished search serves already."""
NIGHTLY_RISK = 0.001
"""Of a champion's time, for each day since it was timed: a slowdown of a tenth, once in a hundred days."""
IDLE_TIMING = timedelta(days=6.5)
NEAR_CHAMPION = 1.5
"""A row count within this ratio of a champion that suits it gets none of its own."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Need:
    reason: Reason
    workload: Workload
    detail: str
    load: Load
    saving: float
    """As a part of the load's time."""

    @property
    def saved_us(self) -> float:
        """A day, by estimate."""
        return self.load.time_us * self.saving


def regression_task(regression: Regression) -> Task:
    change = f" after {regression.change}" if regression.change else ""
    return Task("regression", regression.workload, f"{regression.slowdown:.1%} slower{change}")


def is_held(stored: StoredChampion, target: Target) -> bool:
    """Whether tuning could change nothing. A pin holds for its own target."""
    return stored.pinned and stored.champion.target == target


class Needs:
    """Operators that this host lacks are left out, and so are expired champions."""

    def __init__(self, backend: Backend, store: Store, suite: Sequence[Workload]) -> None:
        self._backend, self._store, self._targets = backend, store, host_targets(backend)
        self._suite = [workload for workload in suite if workload.op in self._targets]
        chip = backend.chip.name
        self._expired = store.expiry.of(chip)
        self._served = self._champions(retired=False)
        self._regressions = store.regressions.worst_first(chip, backend.source)
        champions = [stored.champion for stored in self._served.values()]
        known_us = {one.workload: one.default_time_us or one.time_us for one in champions}
        self._traffic = Traffic(store, chip, self._targets, known_us)
        self._abandoned = self._traffic.abandoned - set(map(family_of, self._suite))
        self._op_saving = _savings(champions)
        rungs: dict[Family, list[serving.Rung[Champion]]] = defaultdict(list)
        for champion in filter(self._is_own, champions):
            rungs[family_of(champion.workload)].append((champion.workload.rows, 0, champion))
        self._own = {family: serving.ladder(own) for family, own in rungs.items()}
        self._by_family: dict[Family, list[Workload]] = defaultdict(list)
        for workload in self._served:
            self._by_family[family_of(workload)].append(workload)
        self._called: dict[Workload, RowRange] = {}
        for share in store.demand.today(chip):
            if (workload := share.workload) in self._traffic.loads:
                self._called[workload] = hull([share.rows, self._called.get(workload, share.rows)])
        self._carried: dict[Workload, Load] = defaultdict(Load)
        """By the workload of a champion: all that it serves."""
        for workload in self._called:
            for carrier in (carriers := self._carriers(workload)):
                self._carried[carrier] += _part(self._traffic.loads[workload], len(carriers))

    def tunings(self) -> list[Need]:
        """A workload has one need, for its first reason."""
        found: dict[Workload, Need] = {}
        changed = {need.workload: need for need in self._changed()}
        for need in (*self._regressed(), *self._improvable(), *self._demanded(changed), *changed.values()):
            found.setdefault(need.workload, need)
        for workload in self._suite:
            if workload not in self._served:
                found.setdefault(workload, Need("suite", workload, "", Load(), 0))
        return list(found.values())

    def timings(self, tuned: Iterable[Workload]) -> Iterator[Need]:
        """The one timed longest ago first. Another target's champion is timed only with its tuning."""
        moment, tonight = now(), set(tuned)
        watched = {*self._suite, *(regression.workload for regression in self._regressions)}
        for workload, stored in self._served.items():
            load, untimed = self._carried[workload], moment - stored.updated_at
            load = load if load.rank == Rank.LIVE else Load()
            if self._is_own(stored.champion):
                is_idle = self._traffic.has_clients and load.rank != Rank.LIVE and workload not in watched
                is_due = not is_idle or untimed >= IDLE_TIMING
            else:
                is_due, untimed = workload in tonight, timedelta()
            if is_due:
                risk = NIGHTLY_RISK * max(untimed / timedelta(days=1), 1)
                yield Need("retime", workload, "pinned" if stored.pinned else "", load, risk)

    def _regressed(self) -> Iterator[Need]:
        for regression in self._regressions:
            workload = regression.workload
            if (stored := self._served.get(workload)) and not regression.tuned_at:
                target = self._targets[workload.op]
                if self._store.regressions.bears_on(regression, target) and not is_held(stored, target):
                    lost = regression.slowdown / (1 + regression.slowdown)
                    # Without a champion of their own target, clients run the default.
                    saving = lost if self._is_own(stored.champion) else max(lost, self._saving(workload))
                    detail = regression_task(regression).detail
                    yield Need("regression", workload, detail, self._carried[workload], saving)

    def _changed(self) -> Iterator[Need]:
        for workload, stored in (self._champions(retired=True) | self._served).items():
            if family_of(workload) in self._abandoned or self._has_near(workload):
                continue
            change = describe_change(stored.champion.target, self._targets[workload.op])
            if detail := self._why_again(stored, change) if stored.retired else change:
                yield Need("changed", workload, detail, Load(), 0)

    def _why_again(self, retired: StoredChampion, change: str | None) -> str | None:
        """Why a champion that is out of service needs a tuning, if it does."""
        champion, target = retired.champion, self._targets[retired.champion.workload.op]
        if self._store.planning.was_tuned(champion.workload, target, champion.source, retired.updated_at):
            return None
        is_banned = champion.config in self._store.bans.of(champion.workload, champion.target)
        return change or (None if is_banned else "its champion waits for a new check")

    def _improvable(self) -> Iterator[Need]:
        """This host's own champions that another tuning should improve."""
        for workload, stored in self._served.items():
            champion = stored.champion
            if stored.pinned or not self._is_own(champion) or family_of(workload) in self._abandoned:
                continue
            latest = self._store.runs.last_statuses(workload, champion.target, champion.source, 2)
            load, saving = self._carried[workload], LEFT_TO_SAVE * self._op_saving[workload.op]
            # A race that no step is long enough for must not keep new work waiting, night after night.
            load = replace(load, rank=Rank.FAILING) if latest.count("interrupted") == 2 else load
            # A release may improve the default rule, which is no part of the target.
            if (ratio := champion.time_us / (champion.default_time_us or math.inf)) > TOLERANCE:
                detail = f"it takes {ratio:.2f} times the default's time"
                yield Need("changed", workload, detail, load, 1 - 1 / ratio)
            elif latest[:1] == ["interrupted"]:
                yield Need("unfinished", workload, "its last tuning was cut short", load, saving)

    def _demanded(self, changed: Mapping[Workload, Need]) -> Iterator[Need]:
        """The row counts of a gap get equal parts of its calls, so that they stay together in the plan."""
        called = {one: rows for one, rows in self._called.items() if family_of(one) not in self._abandoned}
        chip, source = self._backend.chip.name, self._backend.source
        gaps = self._store.demand.gaps(chip, called, self._targets, source, NEAR_CHAMPION)
        shared_by = Counter(one for gap in gaps for one in gap.demanded)
        loads: dict[Workload, Load] = defaultdict(Load)
        uncallable = self._uncallable()
        for gap in gaps:
            for workload, one in product([one for one in gap.group if one not in uncallable], gap.demanded):
                loads[workload] += _part(self._traffic.loads[one], shared_by[one] * len(gap.group))
        for workload, load in loads.items():
            # A champion that is tuned again stands for the rows beside it, which it does not serve.
            is_served = (champion := self._own_champion(workload)) and champion.workload != workload
            saving = self._saving(workload) * (LEFT_TO_SAVE if is_served else 1)
            need = changed.get(workload) or Need("demand", workload, "", load, saving)
            yield replace(need, load=load, saving=saving)

    def _uncallable(self) -> set[Workload]:
        """They rest as failed tunings do. A skipped step begins no run, so only the nights know of them."""
        backend = self._backend
        environment = Environment(backend.chip.name, backend.name, backend.source, backend.toolchain)
        steps = self._store.planning.troubled_steps(environment, REST.days)
        skips = Counter(one for step in steps if step.status == "skipped" for one in step.task.workloads)
        return {workload for workload, count in skips.items() if count >= FAILURES}

    def _carriers(self, workload: Workload) -> set[Workload]:
        """The champions that serve its calls. Those of another target count at their own row counts."""
        first, last = self._called[workload]
        ends = (self._own_champion(workload.with_rows(rows)) for rows in {first, last})
        inside = (one for one in self._by_family[family_of(workload)] if first <= one.rows <= last)
        return {*inside, *(champion.workload for champion in ends if champion)}

    def _champions(self, retired: bool) -> dict[Workload, StoredChampion]:
        """The one timed longest ago first, so that all get their turn when a night is too short."""
        by_workload = defaultdict(list)
        for stored in self._store.timings.champions(
            self._backend.chip.name, self._backend.source, None, retired
        ):
            one = stored.champion
            is_expired = self._expired.covers(one.workload.op, one.source, one.target, stored.pinned)
            # This host is about to use its own target, which brings that back.
            if one.workload.op in self._targets and (self._is_own(one) or not is_expired):
                by_workload[one.workload].append(stored)
        chosen = (champion_for(all_, self._targets[workload.op]) for workload, all_ in by_workload.items())
        return {one.champion.workload: one for one in sorted(chosen, key=lambda one: one.revision)}

    def _is_own(self, champion: Champion) -> bool:
        return champion.target == self._targets[champion.workload.op]

    def _own_champion(self, workload: Workload) -> Champion | None:
        rungs, fit = self._own.get(family_of(workload), ()), (False,) * 5
        found = serving.choose(workload.rows, [(fit, rungs)], lambda champion: champion.suits)
        return found and found[0]

    def _has_near(self, workload: Workload) -> bool:
        champion = self._own_champion(workload)
        return bool(champion and _ratio(champion.workload, workload) < NEAR_CHAMPION)

    def _saving(self, workload: Workload) -> float:
        """What tuning has saved on its operator, and on the workload itself under another target."""
        stored = self._served.get(workload)
        return fmean([self._op_saving[workload.op], *(_saved([stored.champion]) if stored else ())])


def host_targets(backend: Backend) -> dict[str, Target]:
    targets = {}
    for spec in specs():
        try:
            targets[spec.name] = backend.target(spec.name)
        except Exception as error:  # One plugin without readable source must not cost the others their night.
            _log.warning("operator left out", extra={"op": spec.name, "error": describe_error(error)})
    return targets


def _savings(champions: Iterable[Champion]) -> dict[str, float]:
    by_op = defaultdict(list)
    for champion in champions:
        by_op[champion.workload.op].append(champion)
    means = {op: fmean([ASSUMED_SAVING, *_saved(own)]) for op, own in by_op.items()}
    return defaultdict(lambda: ASSUMED_SAVING, means)


def _saved(champions: Iterable[Champion]) -> list[float]:
    return [max(1 - one.time_us / one.default_time_us, 0) for one in champions if one.default_time_us]


def _ratio(one: Workload, other: Workload) -> float:
    return max(one.rows / other.rows, other.rows / one.rows)


def _part(load: Load, parts: int) -> Load:
    return Load(load.rank, load.calls / parts, load.time_us / parts)
