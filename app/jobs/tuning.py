"""What one attempt at a tuning job does, and the loop of a night that has no queue."""

import time
from collections.abc import Callable

from ..backends.base import Backend
from ..backends.selection import with_method
from ..core.errors import HostError
from ..nightly.run import run_step
from ..store import Store
from ..store.db.outage import is_outage
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import Outcome
from ..tuner.budget import Budget
from ..tuner.tune import Progress, tune
from .device import Device


def run_job(job: Job, backend: Backend, store: Store, report: Callable[..., None]) -> Outcome:
    order = job.order
    assert order.workload is not None
    backend = with_method(backend, order.method)

    def on_progress(now: Progress) -> None:
        report(
            stage=now.stage,
            measured=now.counts.measured,
            best_time_us=now.best_time_us,
            source=backend.source,
            method=backend.method,
        )

    deadline = None if order.time_budget is None else time.monotonic() + order.time_budget
    # An attempt that has measured something is resumed, not begun again.
    fresh = order.fresh and not (job.progress or {}).get("measured")
    budget = Budget(order.trials, deadline)
    result = tune(order.workload, backend, store, budget, fresh=fresh, on_progress=on_progress)
    return Outcome("done", result.to_json())


def run_night(nightly_id: int, backend: Backend, device: Device, store: Store, worker_id: int) -> None:
    """Until the steps or the budget run out. A broken device or database raises `HostError`."""
    while step := store.nightly_steps.start_next(nightly_id, worker_id):
        outcome = Outcome("waiting")
        try:
            if (outcome := run_step(step, backend, store)).status == "done":
                device.worked()
        except HostError as error:
            if is_outage(error) or device.failed(step.id, error) or device.is_set_aside:
                raise
            outcome = Outcome("failed", error=str(error))
        finally:
            store.nightly_steps.end(step, outcome)
