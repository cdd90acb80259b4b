"""The steps of a nightly run, and the budget that any number of devices share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from sqlalchemy import Connection, Row, RowMapping, case, delete, func, insert, select, update

from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.resource import Resource
from .tables import nightly_runs, workers
from .tables import nightly_steps as steps
from .workers import any_alive

Reason = Literal["retime", "regression", "changed", "unfinished", "demand", "suite"]
"""In their order where demand does not decide it. All but the first are reasons to tune."""
StepEnding = Literal["done", "failed", "skipped"]
StepStatus = Literal["waiting", "running", "deferred", StepEnding]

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

    status: StepEnding | Literal["waiting"]
    result: Mapping[str, Any] | None = None
    error: str | None = None
    follow_up: Task | None = None
    """A tuning that a step found the need for."""
    seconds: float | None = None
    """What a step took. If nobody knows, it is charged the time since its start, up to what it reserved."""


@dataclass(frozen=True)
class Step:
    id: int
    nightly_id: int
    task: Task
    status: StepStatus
    seconds: float
    """What it may take while it runs, and what it took afterwards."""
    result: Mapping[str, Any] | None
    error: str | None
    failures: int
    worker_id: int | None
    broken_worker_id: int | None

    def results(self) -> dict[Workload, dict[str, Any]]:
        """Of a step that is done. A row count that failed, or that the time did not reach, has none."""
        first, workload = dict(self.result or {}), self.task.workload
        found = [first, *first.pop("others", ())] if self.status == "done" else []
        return {workload.with_rows(one.get("shape", workload.shape)[0]): one for one in found}

    def to_json(self) -> dict[str, Any]:
        outcome = {"status": self.status, "result": self.result, "error": self.error}
        return {**self.task.to_json(), **outcome, "seconds": round(self.seconds, 3)}


FollowUp = tuple[Step, list[int]]
"""A new step, and the ids of the waiting tunings of the same workload that it replaces."""


class NightlySteps(Resource):
    def start_next(self, nightly_id: int, worker_id: int | None = None) -> Step | None:
        """For a run without the queue. None if the steps or the budget have run out."""
        with self._database.writing() as connection:
            seconds, reasons = allowance(connection, nightly_id)
            for reason in reasons:
                waiting = equalities(steps, nightly_id=nightly_id, status="waiting", reason=reason)
                first = select(steps.c.id).where(*waiting).order_by(steps.c.stage, steps.c.id).limit(1)
                if step_id := connection.scalar(first):
                    return start_step(connection, step_id, seconds, worker_id)
            return None

    def end(self, step: Step, outcome: AttemptResult) -> None:
        """For a run without the queue."""
        with self._database.writing() as connection:
            end_step(connection, step, outcome)

    def close(self, nightly_id: int) -> list[Step]:
        """Defer what is left to a later night, and return every step."""
        with self._database.writing() as connection:
            lock_night(connection, nightly_id)
            left = steps.c.status.in_(("waiting", "running"))
            statement = update(steps).where(steps.c.nightly_id == nightly_id, left)
            connection.execute(statement.values(status="deferred", seconds=0))
            return steps_of(connection, nightly_id)

    def page(
        self, nightly_id: int, window: Window = FIRST_PAGE, status: StepStatus | None = None
    ) -> Page[Step]:
        """In the order of the plan. The step of a lost worker waits for another, if there is a pool."""
        with self._database.reading() as connection:
            moment, left = shared_now(connection), steps.c.status.in_(("waiting", "running"))
            night = connection.execute(select(nightly_runs).where(nightly_runs.c.id == nightly_id)).first()
            alone = night and not night.scheduled_for
            owner = night.worker_id if night and alone else steps.c.worker_id
            lost = left & ~any_alive(moment, workers.c.id == owner)
            shown = case((lost, "deferred" if alone else "waiting"), else_=steps.c.status)
            query = select(
                *(column for column in steps.c if column.name not in ("status", "seconds")),
                shown.label("status"),
                case((lost, 0.0), else_=steps.c.seconds).label("seconds"),
            ).where(steps.c.nightly_id == nightly_id, *([shown == status] if status else []))
            return fetch_page(connection, query.order_by(steps.c.stage, steps.c.id), window, read_step)


def lock_night(connection: Connection, nightly_id: int) -> Row[Any]:
    """Whatever changes a run's steps takes this lock before any other."""
    query = select(nightly_runs).where(nightly_runs.c.id == nightly_id)
    return connection.execute(query.with_for_update(key_share=True)).one()


def allowance(connection: Connection, nightly_id: int) -> tuple[float, list[Reason]]:
    """The seconds that the next step may reserve, and the reasons to look for it under, in order."""
    night = lock_night(connection, nightly_id)
    running = steps.c.status == "running"
    spent = select(func.coalesce(func.sum(steps.c.seconds), 0.0)).where(steps.c.nightly_id == nightly_id)
    free = night.budget_seconds - night.used_seconds - connection.scalar(spent.where(running))
    if night.status != "running" or free < SMALLEST_SHARE * min(night.step_seconds, night.budget_seconds):
        return 0, []
    waiting = equalities(steps, nightly_id=nightly_id, status="waiting")
    heads = select(steps.c.reason, func.min(steps.c.stage)).where(*waiting).group_by(steps.c.reason)
    places = {head[0]: head[1] for head in connection.execute(heads)}
    reasons: list[Reason] = sorted(get_args(Reason), key=lambda reason: places.get(reason, math.inf))
    retiming = connection.scalar(spent.where(~running, steps.c.reason == "retime"))
    if retiming > RETIME_SHARE * night.budget_seconds:
        reasons.sort(key=lambda reason: reason == "retime")
    return min(free, night.step_seconds), reasons


def start_step(connection: Connection, step_id: int, seconds: float, worker_id: int | None) -> Step:
    started = {"status": "running", "error": None, "started_at": shared_now(connection)}
    statement = update(steps).where(steps.c.id == step_id)
    statement = statement.values(**started, seconds=seconds, worker_id=worker_id)
    return read_step(connection.execute(statement.returning(steps)).mappings().one())


def end_step(connection: Connection, step: Step, outcome: AttemptResult, **noted: int) -> FollowUp | None:
    """Record the outcome, charge the budget and add the follow-up, unless the run was closed meanwhile."""
    night, running = lock_night(connection, step.nightly_id), equalities(steps, id=step.id, status="running")
    if not (started_at := connection.scalar(select(steps.c.started_at).where(*running))):
        return None
    elapsed = min(step.seconds, (shared_now(connection) - started_at).total_seconds())
    seconds = elapsed if outcome.seconds is None else outcome.seconds
    ending = {"status": outcome.status, "result": outcome.result, "error": outcome.error}
    connection.execute(update(steps).where(*running).values(**ending, **noted, seconds=seconds))
    charge = update(nightly_runs).where(nightly_runs.c.id == night.id)
    connection.execute(charge.values(used_seconds=night.used_seconds + seconds))
    return _follow_up(connection, step, outcome.follow_up) if outcome.follow_up else None


def _follow_up(connection: Connection, after: Step, task: Task) -> FollowUp:
    """It takes the place and the row counts of a waiting tuning of its workload, or else comes next."""
    workload = task.workload
    near = equalities(steps, nightly_id=after.nightly_id, op=workload.op, width=workload.width)
    waiting = select(steps).where(*near, steps.c.status == "waiting", steps.c.reason != "retime")
    replaced = [row for row in connection.execute(waiting).mappings() if workload in _task(row).workloads]
    row_counts = {one.rows for row in replaced for one in _task(row).workloads} - {workload.rows}
    places = [row["stage"] for row in replaced]
    places = places or list(connection.scalars(select(steps.c.stage).where(steps.c.id == after.id)))
    ids = [row["id"] for row in replaced]
    connection.execute(delete(steps).where(steps.c.id.in_(ids)))
    values = step_values(after.nightly_id, replace(task, other_rows=tuple(sorted(row_counts))), min(places))
    return read_step(connection.execute(insert(steps).values(values).returning(steps)).mappings().one()), ids


def get_step(connection: Connection, step_id: int) -> Step:
    return read_step(connection.execute(select(steps).where(steps.c.id == step_id)).mappings().one())


def steps_of(connection: Connection, nightly_id: int, status: StepStatus | None = None) -> list[Step]:
    query = select(steps).where(*equalities(steps, nightly_id=nightly_id, status=status))
    return [
        read_step(row) for row in connection.execute(query.order_by(steps.c.stage, steps.c.id)).mappings()
    ]


def step_values(nightly_id: int, task: Task, place: int) -> dict[str, Any]:
    return {
        **rows.workload_values(task.workload),
        "nightly_id": nightly_id,
        "reason": task.reason,
        "other_rows": list(task.other_rows) or None,
        "stage": place,
        "detail": task.detail,
        "status": "waiting",
        "seconds": 0,
    }


def read_step(row: RowMapping) -> Step:
    return rows.from_row(Step, row, task=_task(row))


def _task(row: RowMapping) -> Task:
    return rows.from_row(Task, row, other_rows=tuple(row["other_rows"] or ()))
