"""What one attempt at a tuning job does."""

import time
from collections.abc import Callable

from ..backends.base import Backend
from ..backends.selection import with_method
from ..core.catalogue import known_spec
from ..core.errors import InputError
from ..store import Store
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import AttemptResult
from ..tuner.budget import Budget
from ..tuner.groups import spanning
from ..tuner.ranges import tune_rows
from ..tuner.tune import Progress, tune


def run_job(job: Job, backend: Backend, store: Store, report: Callable[..., None]) -> AttemptResult:
    order = job.order
    assert order.workload is not None
    if known_spec(order.workload.op) is None:
        raise InputError(
            f"this worker has not loaded the operator {order.workload.op}; start it with --plugin MODULE"
        )
    backend = with_method(backend, order.method)

    def on_progress(now: Progress) -> None:
        report(
            stage=now.stage,
            measured=now.counts.measured,
            best_time_us=now.best_time_us,
            source=backend.source,
            method=backend.method,
            **({"workload": str(now.workload)} if order.min_rows else {}),
        )

    deadline = None if order.time_budget is None else time.monotonic() + order.time_budget
    # An attempt that has measured something is resumed, not begun again.
    fresh = order.fresh and not (job.progress or {}).get("measured")
    budget = Budget(order.trials, deadline)
    if order.min_rows is None:
        result = tune(order.workload, backend, store, budget, fresh=fresh, on_progress=on_progress)
        return AttemptResult("done", result.to_json())
    failures: dict[str, str] = {}
    results = tune_rows(
        spanning(order.min_rows, order.workload),
        backend,
        store,
        budget,
        fresh=fresh,
        on_progress=on_progress,
        on_failure=lambda workload, error: failures.update({workload.key: str(error)}),
    )
    items = [result.to_json() for result in results]
    return AttemptResult("done", {**items[-1], "row_counts": items, "failures": failures})
