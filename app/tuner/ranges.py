"""Tunes several row counts of one family in one search, and divides the rows between their champions."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.errors import InputError, TiletuneError
from ..core.integers import round_up
from ..core.workload import Workload
from ..operators.protocol import tunable_of
from ..store import Store
from ..store.champions.bans import Banned
from .breakpoints import divide_rows
from .budget import Budget
from .calls import ready
from .cost import follower_trials, leaders_among
from .lockstep import Steps, together
from .race.decision import NoWinner
from .stages import PRIOR_SHARE, Progress, Session, TuneResult, Tuning, search_share
from .tune import tune

SAME_SPEED = 1.01
"""A config within this many times the best is as good, so that neighbouring row counts can share it."""
FOLLOWER_ESTIMATES = 16
MAX_RECORDED = 32
"""The most row counts that are tuned of a function which runs only where it was recorded."""
_COMPARED_WITHIN = 4
"""Each row count also times the fastest configs of this many neighbours on either side."""
# The parts of the search's time by which the leaders, and then the followers, should end.
_LEADERS_END = 0.45
_FOLLOWERS_END = 0.9


def tune_rows(
    workloads: Sequence[Workload],
    backend: Backend,
    store: Store,
    budget: Budget | None = None,
    *,
    fresh: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
    on_failure: Callable[[Workload, TiletuneError], object] | None = None,
) -> list[TuneResult]:
    """Tune workloads that differ only in their row count. The results are in rising order.

    A row count that fails has no result, and `on_failure` hears of it. If all fail, the first error is
    raised. The rest is as in `tune`.
    """
    if len({one.with_rows(1) for one in workloads}) != 1:
        raise InputError("one search takes one or more workloads that differ only in their row count")
    budget = budget or Budget()
    if len(set(workloads)) > 1:
        workloads = _runnable(workloads, backend, store)
    if len(set(workloads)) == 1:
        return [tune(workloads[0], backend, store, budget, fresh=fresh, on_progress=on_progress)]
    with contextlib.ExitStack() as runs:
        repeats = backend.spec.shared_repeats if backend.shares_traces else None
        session = Session(backend, store, budget, runs, fresh, on_progress, repeats)
        family = _Family(session)
        family.search(workloads)
        family.race()
        results = family.promote()
    if not results:
        raise next(iter(family.failures.values()))
    for workload, error in family.failures.items() if on_failure else ():
        on_failure(workload, error)  # type: ignore[misc]
    each = (time.monotonic() - session.start) / len(results)
    return [replace(result, seconds=each) for result in results]


def _runnable(workloads: Sequence[Workload], backend: Backend, store: Store) -> list[Workload]:
    wanted = sorted({one.rows for one in workloads})
    largest = ready(workloads[0].with_rows(wanted[-1]), backend.chip, store)
    if (recorded := tunable_of(largest.op).row_counts(largest, backend.chip)) is not None:
        inside = sorted(rows for rows in recorded if wanted[0] <= rows <= wanted[-1] or rows == largest.rows)
        if not inside:
            raise InputError(
                f"no call of {largest.op} with {wanted[0]} to {wanted[-1]} rows was recorded, and it has no "
                "`inputs` to make one; `tiletune tune --run` records a program's calls"
            )
        wanted = inside[:: -math.ceil(len(inside) / MAX_RECORDED)][::-1]
    # The call decides how its rows are split over axes.
    return [
        largest.with_rows(rows)
        for rows in dict.fromkeys(round_up(one, largest.row_multiple) for one in wanted)
    ]


class _Family:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_rows: dict[int, Tuning] = {}
        self.failures: dict[Workload, TiletuneError] = {}

    @property
    def _tunings(self) -> list[Tuning]:
        """Those that have not failed, in rising order."""
        return [one for _, one in sorted(self._by_rows.items()) if one.workload not in self.failures]

    def search(self, workloads: Sequence[Workload]) -> None:
        session, share = self._session, search_share(self._session.backend, workloads[0].op)
        trials, moment = session.budget.trials, session.moment
        leaders = self._begin(leaders_among(workloads), trials)
        self._run({one: one.search(moment(share * _LEADERS_END), moment(PRIOR_SHARE)) for one in leaders})
        leaders = self._tunings
        others = [one for one in workloads if one.rows not in self._by_rows and one not in self.failures]
        until, prior_until = moment(share * _FOLLOWERS_END), moment(share * _LEADERS_END + PRIOR_SHARE)
        self._run(
            {
                one: one.search(until, prior_until, _guides(one, leaders), FOLLOWER_ESTIMATES)
                for one in self._begin(others, follower_trials(trials))
            }
        )
        tunings = self._tunings
        fastest = [list(one.times_us)[:1] for one in tunings]

        def compare(index: int) -> Steps[None]:
            near = fastest[max(index - _COMPARED_WITHIN, 0) : index + _COMPARED_WITHIN + 1]
            return tunings[index].compare(list({one: 0 for some in near for one in some}), moment(share))

        self._run({one: compare(index) for index, one in enumerate(tunings)})

    def race(self) -> None:
        """A winner may fail at a row count of its range, and a wrong output at one bans a config at all."""
        racing = self._tunings
        while racing:
            banned = set[Config]().union(*(one.learn_bans() for one in racing))
            times = [
                {one: us for one, us in tuning.times_us.items() if one not in banned} for tuning in racing
            ]
            self._run({one: one.race(best) for one, best in zip(racing, _few_configs(times), strict=True)})
            racing = self._with_banned_winners(banned) or self._unsettled(banned)

    def _with_banned_winners(self, known: set[Config]) -> list[Tuning]:
        return [one for one in self._tunings if one.winner.config in one.learn_bans() - known]

    def _unsettled(self, banned: set[Config]) -> list[Tuning]:
        """All are settled anew after any race, since a new winner moves its neighbours' breakpoints."""
        tunings = self._tunings
        for tuning, suits in zip(tunings, divide_rows(self._session, tunings), strict=True):
            if not tuning.settle(suits):
                return list(dict.fromkeys([tuning, *self._with_banned_winners(banned)]))
        return []

    def promote(self) -> list[TuneResult]:
        results = []
        for tuning in self._tunings:
            try:
                results.append(tuning.promote())
            except Banned as error:
                self._fail(tuning, error)
        return results

    def _begin(self, workloads: Iterable[Workload], trials: int) -> list[Tuning]:
        begun = []
        for workload in workloads:
            try:
                begun.append(Tuning(self._session, workload, trials))
            except InputError as error:
                self.failures[workload] = error
        self._by_rows.update((one.workload.rows, one) for one in begun)
        return begun

    def _run(self, work: dict[Tuning, Steps[None]]) -> None:
        def guarded(tuning: Tuning) -> Steps[None]:
            try:
                yield from work[tuning]
            except (InputError, NoWinner) as error:
                self._fail(tuning, error)

        together(self._session.backend, {tuning: guarded(tuning) for tuning in work})

    def _fail(self, tuning: Tuning, error: TiletuneError) -> None:
        self.failures[tuning.workload], tuning.run.error = error, str(error)


def _guides(follower: Tuning, leaders: Sequence[Tuning]) -> list[Tuning]:
    """The nearest leader on each side."""
    rows = follower.workload.rows
    below = [one for one in leaders if one.workload.rows < rows]
    return [*below[-1:], *leaders[len(below) :][:1]]


def _few_configs(times: Sequence[dict[Config, float]]) -> list[Config | None]:
    """For each row count a config that is as good as its best, changing from one to the next seldom."""
    good = [[one for one, us in own.items() if us <= SAME_SPEED * min(own.values())] for own in times]
    chosen: list[Config | None] = []
    while (start := len(chosen)) < len(good):
        shared, end = good[start], start + 1
        while end < len(good) and (still := [one for one in shared if one in good[end]]):
            shared, end = still, end + 1
        run = times[start:end]
        chosen += [min(shared, key=lambda one: math.prod(own[one] for own in run), default=None)] * len(run)
    return chosen
