"""One tuning run: search, race, promote."""

import contextlib
from collections.abc import Callable, Sequence

from ..backends.base import Backend
from ..core.config import Config
from ..core.workload import Workload
from ..store import Store
from .breakpoints import first_unsettled
from .budget import Budget
from .calls import ready
from .lockstep import alone
from .outcome import Progress, TuneResult
from .race.decision import NoWinner
from .row_times import RowTimes
from .stages import PRIOR_SHARE, Session, Tuning, search_share

__all__ = ["NoWinner", "Progress", "TuneResult", "tune"]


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
    budget = budget or Budget()
    with contextlib.ExitStack() as runs:
        session = Session(backend, store, budget, runs, fresh, on_progress)
        tuning = Tuning(session, ready(workload, backend.chip, store), budget.trials, configs)
        until = session.moment(search_share(backend, workload.op))
        alone(backend, tuning.search(until, session.moment(PRIOR_SHARE)))
        alone(backend, tuning.race())
        times = RowTimes(backend, tuning.workload, budget.deadline)
        while first_unsettled(session, times, [tuning]):
            alone(backend, tuning.race())
        return tuning.promote()
