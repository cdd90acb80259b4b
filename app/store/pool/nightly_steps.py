"""The jobs that are steps of a nightly run, and the budget that any number of devices share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import Connection, Row, RowMapping, Select, delete, func, insert, select, update

from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.queries import FIRST_PAGE, Page, Window, equalities
from ..db.resource import Resource
from . import jobs as job_store
from .jobs import Job, StepStatus
from .tables import IS_STEP, jobs, nightly_runs

Reason = Literal["retime", "regression", "changed", "unfinished", "demand", "suite"]
"""In their order where demand does not decide it. All but the first are reasons to tune."""

RETIME_SHARE = 0.5
"""Past this part of the budget, tuning goes first, so that a large store cannot starve it."""
SMALLEST_SHARE = 0.05
"""Of a step's time. The scraps of a budget would only start work that cannot end."""


@dataclass(frozen=True)
class Task:
    reason: Reason
    workload: Workload
    detail: str = ""
    other_rows: tuple[int, ...] = ()
    """The family's other row counts that the same search tunes."""

    @property
    def workloads(self) -> list[Workload]:
        return [self.workload, *map(self.workload.with_rows, self.other_rows)]

    def to_json(self) -> dict[str, Any]:
        subject = {"workload": self.workload.key, **self.workload.to_json()}
        return {"reason": self.reason, **subject, "other_rows": list(self.other_rows), "detail": self.detail}


@dataclass(frozen=True)
class AttemptResult:
    """Of one attempt at a step or a job. `waiting` leaves the work to another attempt."""

    status: Literal["done", "failed", "skipped", "waiting"]
    result: Mapping[str, Any] | None = None
    error: str | None = None
    follow_up: Task | None = None
    """A tuning that a step found the need for."""
    seconds: float | None = None
    """By default the time since its start, and for a step no more than it reserved."""


@dataclass(frozen=True)
class Step(Job):
    nightly_id: int
    task: Task

    def results(self) -> dict[Workload, dict[str, Any]]:
        """Of a step that is done. A row count that failed, or that the time did not reach, has none."""
        first, workload = dict(self.result or {}), self.task.workload
        found = [first, *first.pop("others", ())] if self.status == "done" else []
        return {workload.with_rows(one.get("shape", workload.shape)[0]): one for one in found}

    def to_json(self) -> dict[str, Any]:
        outcome = {"status": self.status, "result": self.result, "error": self.error}
        return {**self.task.to_json(), **outcome, "seconds": round(self.seconds, 3)}


class NightlySteps(Resource):
    def start_next(self, nightly_id: int, worker_id: int | None = None) -> Step | None:
        with self._database.writing() as connection:
            return start_step(connection, nightly_id, worker_id)

    def end(self, step: Step, outcome: AttemptResult) -> None:
        with self._database.writing() as connection:
            end_attempt(connection, step, outcome)

    def close(self, nightly_id: int) -> list[Step]:
        """Defer what is left to a later night, and return every step."""
        with self._database.writing() as connection:
            defer_steps(connection, nightly_id)
            return [read_step(row) for row in connection.execute(_steps(nightly_id)).mappings()]

    def page(
        self, nightly_id: int, window: Window = FIRST_PAGE, status: StepStatus | None = None
    ) -> Page[Step]:
        """In the order of the plan."""
        return self._page(_steps(nightly_id, status), window, read_step)


def next_step(connection: Connection, nightly_id: int) -> tuple[int, float] | None:
    """Its id, and the seconds that it may reserve. None if the steps or the budget have run out."""
    night = _night(connection, nightly_id)

    def total(column: Any, **only: str) -> float:
        query = select(func.sum(column)).where(*equalities(jobs, nightly_id=nightly_id, **only), IS_STEP)
        return connection.scalar(query) or 0.0

    free = night.budget_seconds - night.used_seconds - total(jobs.c.time_budget, status="running")
    if night.ended_at or free < SMALLEST_SHARE * min(night.step_seconds, night.budget_seconds):
        return None
    waiting = _steps(nightly_id, "waiting").limit(1)
    if total(jobs.c.seconds, reason="retime") > RETIME_SHARE * night.budget_seconds:
        waiting = waiting.order_by(None).order_by(jobs.c.reason == "retime", jobs.c.stage, jobs.c.id)
    step = connection.execute(waiting).first()
    return (step.id, min(free, night.step_seconds)) if step else None


def is_at_work(connection: Connection, nightly_id: int) -> bool:
    """A running step may yet return some of the budget, or add a tuning."""
    return connection.execute(_steps(nightly_id, "running")).first() is not None


def start_step(connection: Connection, nightly_id: int, worker_id: int | None) -> Step | None:
    """A run that was interrupted goes on. One that has nothing left to do ends its job."""
    job_store.lock_key(connection, nightly_id)
    night, own = _night(connection, nightly_id), job_store.of_night(nightly_id)
    if night.status == "interrupted" and not night.ended_at:
        connection.execute(update(nightly_runs).filter_by(id=nightly_id).values(status="running"))
        deferred = update(jobs).filter_by(nightly_id=nightly_id, status="deferred")
        connection.execute(deferred.values(status="waiting", ended_at=None))
    if found := next_step(connection, nightly_id):
        since = func.coalesce(jobs.c.started_at, shared_now(connection))
        started = {"status": "running", "attempts": 1, "worker_id": worker_id, "started_at": since}
        job_store.update_unfinished(connection, own, **started)
        return read_step(job_store.start(connection, found[0], worker_id, time_budget=found[1], error=None))
    if not is_at_work(connection, nightly_id):
        job_store.update_unfinished(connection, own, status="succeeded")
    return None


def end_attempt(connection: Connection, job: Job, outcome: AttemptResult, **noted: Any) -> None:
    """Of any job, and safe to repeat. One that was cancelled or deferred meanwhile is only let go."""
    job_store.lock(connection, job.order)
    if not job_store.find(connection, job_store.is_attempt(job)):
        return
    assert job.started_at
    nightly_id, seconds = job.order.nightly_id, outcome.seconds
    if seconds is None:
        seconds = (shared_now(connection) - job.started_at).total_seconds()
        seconds = min(seconds, job.order.time_budget or 0) if nightly_id else seconds
    ending = {"result": outcome.result, "error": outcome.error, **noted}
    ending["status"] = "succeeded" if outcome.status == "done" and not nightly_id else outcome.status
    counts = job_store.update_unfinished(connection, jobs.c.id == job.id, **ending)
    row = job_store.change(connection, job.id, held=False, seconds=jobs.c.seconds + seconds)
    if nightly_id:
        whole = update(jobs).where(job_store.of_night(nightly_id))
        connection.execute(whole.values(seconds=jobs.c.seconds + seconds))
    if counts and nightly_id:
        charge = update(nightly_runs).filter_by(id=nightly_id)
        connection.execute(charge.values(used_seconds=nightly_runs.c.used_seconds + seconds))
        if outcome.follow_up:
            _follow_up(connection, nightly_id, row["stage"], outcome.follow_up)


def defer_steps(connection: Connection, nightly_id: int) -> None:
    job_store.lock_key(connection, nightly_id)
    job_store.update_unfinished(connection, (jobs.c.nightly_id == nightly_id) & IS_STEP, status="deferred")


def add_steps(connection: Connection, nightly_id: int, tasks: Sequence[Task], first_place: int = 0) -> None:
    night = _night(connection, nightly_id)
    shared = {"nightly_id": nightly_id, "chip": night.chip, "backend": night.backend, "trials": night.trials}
    shared |= {"toolchain": {}, "fresh": False, "merge_key": "", "created_at": shared_now(connection)}
    values = [
        {**job_store.NEW, **shared, **rows.workload_values(task.workload), "stage": place}
        | {"reason": task.reason, "detail": task.detail, "other_rows": list(task.other_rows) or None}
        for place, task in enumerate(tasks, first_place)
    ]
    if values:
        connection.execute(insert(jobs), values)


def read_step(row: RowMapping) -> Step:
    task = rows.from_row(Task, row, other_rows=tuple(row["other_rows"] or ()))
    return Step(**vars(job_store.read_job(row)), nightly_id=row["nightly_id"], task=task)


def _follow_up(connection: Connection, nightly_id: int, place: int, task: Task) -> None:
    """It takes the place and the row counts of a waiting tuning of its workload, or else comes next."""
    workload = task.workload
    near = _steps(nightly_id, "waiting").filter_by(op=workload.op, width=workload.width)
    tunings = connection.execute(near.where(jobs.c.reason != "retime")).mappings()
    replaced = [row for row in tunings if workload in read_step(row).task.workloads]
    row_counts = {one.rows for row in replaced for one in read_step(row).task.workloads} - {workload.rows}
    connection.execute(delete(jobs).where(jobs.c.id.in_([row["id"] for row in replaced])))
    place = min((row["stage"] for row in replaced), default=place)
    add_steps(connection, nightly_id, [replace(task, other_rows=tuple(sorted(row_counts)))], place)


def _steps(nightly_id: int, status: StepStatus | None = None) -> Select[Any]:
    query = select(jobs).where(IS_STEP, *equalities(jobs, nightly_id=nightly_id, status=status))
    return query.order_by(jobs.c.stage, jobs.c.id)


def _night(connection: Connection, nightly_id: int) -> Row[Any]:
    return connection.execute(select(nightly_runs).filter_by(id=nightly_id)).one()
