"""One step of a night, which a worker or `tiletune nightly` takes."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from ..backends.base import Backend
from ..core.errors import CannotCall, HostError, TiletuneError, describe_error
from ..core.workload import Workload
from ..store import Store
from ..store.champions.current import champion_for
from ..store.pool.nightly import Night
from ..store.pool.nightly_steps import AttemptResult, Step, Task
from ..store.pool.workers import Environment
from ..tuner.budget import Budget
from ..tuner.ranges import tune_rows
from .needs import is_held, regression_task
from .operators import why_lacking
from .retime import Unusable, retime

_log = logging.getLogger(__name__)
_RETIRED = "its champion was retired for a wrong output"


def environment_of(backend: Backend) -> Environment:
    return Environment(backend.chip.name, backend.name, backend.source, backend.toolchain)


def run_step(
    step: Step, backend: Backend, store: Store, report: Callable[..., None] = lambda **progress: None
) -> AttemptResult:
    """`report` may raise a `BaseException` to stop it. A `HostError` is left for the caller to judge."""
    task, night, start = step.task, store.nightly.get(step.nightly_id), time.monotonic()
    assert night is not None
    reserved = step.order.time_budget or 0
    deadline = start + reserved

    def on_progress(_: object = None) -> None:
        report(stage=task.reason, workload=task.workload.key)

    on_progress()
    try:
        if lacking := why_lacking(task.workload.op):
            # Another host made the plan.
            outcome = AttemptResult("skipped", error=lacking)
        elif task.reason == "retime":
            outcome = _retime(step, backend, store, deadline)
        else:
            outcome = _tune(task, night, backend, store, deadline, on_progress)
    except HostError:
        raise
    except Exception as error:
        budget_ended = time.monotonic() >= deadline and reserved < night.limits.step_seconds
        if isinstance(error, CannotCall):
            outcome = AttemptResult("skipped", error=describe_error(error))
        else:
            outcome = (
                AttemptResult("waiting")
                if budget_ended
                else AttemptResult("failed", error=describe_error(error))
            )
    fields = {"nightly": night.id, "reason": task.reason, "status": outcome.status, "error": outcome.error}
    _log.info("step ended", extra={**fields, "workload": task.workload.key})
    return replace(outcome, seconds=time.monotonic() - start)


def _tune(
    task: Task, night: Night, backend: Backend, store: Store, deadline: float, report: Callable[..., None]
) -> AttemptResult:
    """The result is that of the task's own workload if it has one, with the rest under `others`."""
    # After a slowdown the stored times are out of date, except those of an earlier attempt tonight.
    conditions = backend.target(task.workload.op), backend.source, backend.method
    fresh = task.reason == "regression" and not any(
        store.runs.began_fresh(workload, *conditions, since=night.started_at) for workload in task.workloads
    )
    budget = Budget(night.limits.trials, deadline)
    failures: dict[Workload, TiletuneError] = {}
    results = tune_rows(
        task.workloads,
        backend,
        store,
        budget,
        fresh=fresh,
        on_progress=report,
        on_failure=failures.__setitem__,
    )
    results.sort(key=lambda one: one.champion.workload != task.workload)
    first, *others = (one.to_json() for one in results)
    problems = "; ".join(f"{one.rows} rows: {describe_error(error)}" for one, error in failures.items())
    return AttemptResult("done", {**first, "others": others} if others else first, problems or None)


def _retime(step: Step, backend: Backend, store: Store, deadline: float) -> AttemptResult:
    workload = step.task.workload
    target = backend.target(workload.op)
    served = store.timings.champions(target.chip, backend.source, workload)
    if not served:
        return AttemptResult("skipped", error=_RETIRED, follow_up=Task("regression", workload, _RETIRED))
    stored = champion_for(served, target)
    try:
        retimed = retime(stored, backend, store, deadline, step.nightly_id)
    except Unusable as error:
        if stored.champion.target != target:
            return AttemptResult("skipped", error=f"under the new target, {error}")
        held = stored.pinned and store.champions.current(workload, target, backend.source)
        tuning = None if held else Task("regression", workload, str(error))
        return AttemptResult("failed", error=str(error), follow_up=tuning)
    slower = None if is_held(stored, target) else retimed.regression
    times = {"time_us": retimed.time_us, "baseline_us": retimed.baseline_us, "method": retimed.method}
    return AttemptResult("done", times, follow_up=regression_task(slower) if slower else None)
