"""Tunes several row counts of one family in one search, and divides the rows between their champions."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.deadline import OutOfTime, ensure_time_left
from ..core.errors import InputError, TiletuneError
from ..core.integers import round_up
from ..core.results import is_estimate
from ..core.workload import Workload
from ..operators.protocol import tunable_of
from ..store import Store
from ..store.champions.bans import Banned
from ..store.db.rows import family_key
from .breakpoints import first_unsettled
from .budget import Budget
from .calls import ready
from .cost import follower_trials, leaders_among
from .groups import without_gaps
from .lockstep import Steps, together
from .outcome import Progress, TuneResult
from .race.decision import NoWinner
from .range_plan import GUIDES, RangePlan
from .range_summary import summarise
from .row_times import DOUBT, RowTimes
from .stages import PRIOR_SHARE, Session, Tuning, search_share
from .tune import tune

FOLLOWER_ESTIMATES = 16
MAX_RECORDED = 32
"""The most row counts that are tuned of a function which runs only where it was recorded."""
_COMPARED_WITHIN = 4
"""Each row count also times the fastest configs of this many neighbours on either side."""
_PLANS = 2
"""How often row counts may be added, since a config that fails its checks changes the plan."""
# The parts of the search's time by which the leaders, and then the followers, should end.
_LEADERS_END = 0.5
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
    """Tune workloads that differ only in their row count, and serve all rows from the first to the last.

    The results are in rising order. Besides the workloads, they hold powers of two in any wide gap, earlier
    champions that served some of these rows, and a row count for each config that wins only in between.
    A row count that fails has no result, and `on_failure` hears of it. If all fail, the first error is
    raised. The rest is as in `tune`.
    """
    if len({one.with_rows(1) for one in workloads}) != 1:
        raise InputError("one search takes one or more workloads that differ only in their row count")
    budget = budget or Budget()
    scales = True
    if len(set(workloads)) > 1:
        workloads, scales = _runnable(workloads, backend, store)
    if len(set(workloads)) == 1:
        return [tune(workloads[0], backend, store, budget, fresh=fresh, on_progress=on_progress)]
    with contextlib.ExitStack() as runs:
        repeats = backend.spec.shared_repeats if backend.shares_traces else None
        session = Session(backend, store, budget, runs, fresh, on_progress, repeats)
        family = _Family(session, workloads, scales)
        family.search()
        family.race()
        results = family.promote()
    if not results:
        raise next(iter(family.failures.values()))
    for workload, error in family.failures.items():
        # Nobody asked for the others, whose rows the neighbours have taken.
        if on_failure and workload in workloads:
            on_failure(workload, error)
    rows = [one.rows for one in workloads]
    whole = summarise(family.times, store, (rows[0], rows[-1]), None if scales else rows)
    each = (time.monotonic() - session.start) / len(results)
    return [replace(result, seconds=each, whole_range=whole) for result in results]


def _runnable(
    workloads: Sequence[Workload], backend: Backend, store: Store
) -> tuple[Sequence[Workload], bool]:
    """Those to tune, in rising order, and whether other row counts can be run too."""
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
    counts = dict.fromkeys(round_up(one, largest.row_multiple) for one in wanted)
    group = [largest.with_rows(rows) for rows in counts]
    return (without_gaps(group), True) if recorded is None else (group, False)


def _earlier_champions(workloads: Sequence[Workload], session: Session) -> dict[int, Config]:
    """Those whose ranges meet the new one. They race again, or they would keep rows that they have lost."""
    backend, first, last = session.backend, workloads[0], workloads[-1]
    family = session.store.served.of(backend.chip.name).families().get(family_key(last), {})
    return {
        rows: Config(json.loads(one.entry)["config"])
        for rows, _, one in family.get((backend.source, backend.target(last.op)), ())
        if first.rows <= rows <= last.rows or (one.suits[0] < last.rows and first.rows < one.suits[1])
    }


class _Family:
    def __init__(self, session: Session, workloads: Sequence[Workload], scales: bool) -> None:
        self._session, self._workloads, self._scales = session, workloads, scales
        self._by_rows: dict[int, Tuning] = {}
        self.failures: dict[Workload, TiletuneError] = {}
        self.times = RowTimes(session.backend, workloads[-1], session.budget.deadline)
        self._earlier = _earlier_champions(workloads, session) if scales else {}
        self._counts = sorted({*(one.rows for one in workloads), *self._earlier})
        self._plan = RangePlan(self.times, [one.rows for one in workloads], self._earlier)
        self._share = search_share(session.backend, workloads[0].op)
        # Where no trace is shared, a further race would take minutes.
        self._adds_rows = is_estimate(session.backend.source) or session.backend.shares_traces

    @property
    def _tunings(self) -> list[Tuning]:
        """Those that have not failed, in rising order."""
        return [one for _, one in sorted(self._by_rows.items()) if one.workload not in self.failures]

    def search(self) -> None:
        """A few row counts get a full search. The others get theirs only where there are no estimates."""
        session, moment = self._session, self._session.moment
        leaders = self._begin((one.rows for one in leaders_among(self._workloads)), session.budget.trials)
        self._run(
            {one: one.search(moment(self._share * _LEADERS_END), moment(PRIOR_SHARE)) for one in leaders}
        )
        leaders = self._tunings
        if self._scales and self._estimate(leaders):
            self._compare_contenders()
        else:
            self._search_followers(leaders)
        with contextlib.suppress(OutOfTime):
            for one in self._tunings if self._scales else ():
                self.times.learn(one.workload.rows, one.times_us)

    def _estimate(self, leaders: Sequence[Tuning]) -> bool:
        """False if there are no estimates, or no time for them."""
        guides = {one.workload.rows: one.times_us for one in leaders if one.times_us}
        times = self.times
        times.deadline = self._session.moment(self._share * _FOLLOWERS_END)
        try:
            if not guides:
                return False
            best = next(iter(guides[largest := max(guides)]))
            if not times.estimates(largest, [best])[best]:
                return False
            times.find_cost(largest, [best, *filter(None, [times.default(largest)])])
            self._plan.estimate(guides)
            for one in leaders:
                times.learn(one.workload.rows, one.times_us)
        except OutOfTime:
            return False
        finally:
            times.deadline = self._session.budget.deadline
        return True

    def _compare_contenders(self) -> None:
        """On a device, each row count times what estimates favour at it and around it."""
        session = self._session
        self._begin(self._counts, follower_trials(session.budget.trials), configs=())
        banned = _bans(self._tunings)
        wanted: dict[int, list[Config | None]] = {rows: [self._earlier.get(rows)] for rows in self._counts}
        # These readings are to remove the doubt, so it must keep no config from them.
        self.times.doubt = 1.0
        favourites, self.times.doubt = self._favourites(banned), DOUBT
        for rows, config in favourites.items():
            if rows in wanted or not is_estimate(session.backend.source):
                wanted[min(wanted, key=lambda one: max(one / rows, rows / one))].append(config)
        for rows in () if is_estimate(session.backend.source) else wanted:
            wanted[rows] += self._plan.fastest_at(rows)[:GUIDES]
        timed = {rows: [one for one in some if one and one not in banned] for rows, some in wanted.items()}
        self._run(
            {one: one.compare(timed[one.workload.rows], session.budget.deadline) for one in self._tunings}
        )

    def _search_followers(self, leaders: Sequence[Tuning]) -> None:
        moment, share = self._session.moment, self._share
        until, prior_until = moment(share * _FOLLOWERS_END), moment(share * _LEADERS_END + PRIOR_SHARE)
        self._run(
            {
                one: one.search(until, prior_until, _guides(one, leaders), FOLLOWER_ESTIMATES)
                for one in self._begin(self._counts, follower_trials(self._session.budget.trials))
            }
        )
        tunings = self._tunings
        fastest = [list(one.times_us)[:1] for one in tunings]

        def compare(index: int) -> Steps[None]:
            near = fastest[max(index - _COMPARED_WITHIN, 0) : index + _COMPARED_WITHIN + 1]
            return tunings[index].compare([one for some in near for one in some], moment(share))

        self._run({one: compare(index) for index, one in enumerate(tunings)})

    def race(self) -> None:
        """A winner may fail at a row count of its range, and a wrong output at one bans a config at all."""
        racing, rounds = self._tunings, _PLANS if self._adds_rows else 0
        while racing:
            banned = _bans(racing)
            favourites = self._favourites(banned)
            with contextlib.suppress(OutOfTime):
                ensure_time_left(self._session.moment(1))
                racing += self._begin(favourites if (rounds := rounds - 1) >= 0 else (), 1, configs=())
            self._run({one: one.race(favourites.get(one.workload.rows)) for one in racing})
            racing = self._with_banned_winners(banned) or self._unsettled(banned)

    def _favourites(self, banned: set[Config]) -> Mapping[int, Config | None]:
        known = {one.workload.rows: one.known for one in self._tunings}
        return self._plan.favourites(known, banned, self._adds_rows)

    def _with_banned_winners(self, known: set[Config]) -> list[Tuning]:
        return [one for one in self._tunings if one.winner.config in one.learn_bans() - known]

    def _unsettled(self, banned: set[Config]) -> list[Tuning]:
        """All are settled anew after any race, since a new winner moves its neighbours' breakpoints."""
        failed = first_unsettled(self._session, self.times, self._tunings)
        return list(dict.fromkeys([failed, *self._with_banned_winners(banned)])) if failed else []

    def promote(self) -> list[TuneResult]:
        results = []
        for tuning in self._tunings:
            try:
                results.append(tuning.promote())
            except Banned as error:
                self._fail(tuning, error)
        return results

    def _begin(
        self, counts: Iterable[int], trials: int, configs: Sequence[Config] | None = None
    ) -> list[Tuning]:
        """Those that have not begun before."""
        begun = []
        for workload in map(self._workloads[-1].with_rows, counts):
            try:
                if workload.rows not in self._by_rows and workload not in self.failures:
                    begun.append(Tuning(self._session, workload, trials, configs))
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


def _bans(tunings: Iterable[Tuning]) -> set[Config]:
    return set[Config]().union(*(one.learn_bans() for one in tunings))


def _guides(follower: Tuning, leaders: Sequence[Tuning]) -> list[Tuning]:
    """The nearest leader on each side."""
    rows = follower.workload.rows
    below = [one for one in leaders if one.workload.rows < rows]
    return [*below[-1:], *leaders[len(below) :][:1]]
