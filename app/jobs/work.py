"""What one attempt at a job does."""

import time
from typing import Any

from ..backends.base import Backend
from ..backends.selection import with_method
from ..nightly.run import Shift
from ..store import Store
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import Task
from ..tuner.budget import Budget
from ..tuner.tune import Progress, tune


class Withdrawn(BaseException):
    """The job was cancelled or given to another worker. As after Ctrl-C, its run counts as interrupted."""


def perform(job: Job, backend: Backend, store: Store) -> dict[str, Any] | None:
    """The job's result. A job that only lends its device to a nightly run has none."""
    order = job.order
    backend = with_method(backend, order.method)

    def report(**progress: object) -> None:
        if not store.jobs.report(job, progress):
            raise Withdrawn

    def report_step(task: Task) -> None:
        report(stage=task.reason, workload=task.workload.key)

    def report_tuning(now: Progress) -> None:
        report(
            stage=now.stage,
            measured=now.counts.measured,
            best_time_us=now.best_time_us,
            source=backend.source,
            method=backend.method,
        )

    if order.workload is None:
        night = store.nightly.get(order.nightly_id or 0)
        assert night is not None
        Shift(night, backend, store, report_step, job.id).run()
        return None
    deadline = None if order.time_budget is None else time.monotonic() + order.time_budget
    result = tune(
        order.workload,
        backend,
        store,
        Budget(order.trials, deadline),
        # An attempt that has measured something is resumed, not begun again.
        fresh=order.fresh and not (job.progress or {}).get("measured"),
        on_progress=report_tuning,
    )
    return result.to_json()
