"""The steps of a nightly run, and the budget that any number of devices share."""

from collections.abc import Mapping
from dataclasses import dataclass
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
"""In the order in which they are taken. All but the first are reasons to tune."""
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

    def to_json(self) -> dict[str, Any]:
        subject = {"workload": self.workload.key, **self.workload.to_json()}
        return {"reason": self.reason, **subject, "detail": self.detail}


@dataclass(frozen=True)
class Outcome:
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
                if step_id := connection.scalar(select(func.min(steps.c.id)).where(*waiting)):
                    return start_step(connection, step_id, seconds, worker_id)
            return None

    def end(self, step: Step, outcome: Outcome) -> None:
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
            return fetch_page(connection, query.order_by(steps.c.stage, steps.c.id), window, _read)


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
    reasons = list(get_args(Reason))
    retiming = connection.scalar(spent.where(~running, steps.c.reason == "retime"))
    if retiming > RETIME_SHARE * night.budget_seconds:
        reasons.append(reasons.pop(0))
    return min(free, night.step_seconds), reasons


def start_step(connection: Connection, step_id: int, seconds: float, worker_id: int | None) -> Step:
    started = {"status": "running", "error": None, "started_at": shared_now(connection)}
    statement = update(steps).where(steps.c.id == step_id)
    statement = statement.values(**started, seconds=seconds, worker_id=worker_id)
    return _read(connection.execute(statement.returning(steps)).mappings().one())


def end_step(connection: Connection, step: Step, outcome: Outcome, **noted: int) -> FollowUp | None:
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
    if not (task := outcome.follow_up):
        return None
    same = equalities(steps, nightly_id=night.id, status="waiting", workload_key=task.workload.key)
    replaced = delete(steps).where(*same, steps.c.reason != "retime").returning(steps.c.id)
    ids = list(connection.scalars(replaced))
    added = connection.execute(insert(steps).values(step_values(night.id, task)).returning(steps))
    return _read(added.mappings().one()), ids


def get_step(connection: Connection, step_id: int) -> Step:
    return _read(connection.execute(select(steps).where(steps.c.id == step_id)).mappings().one())


def steps_of(connection: Connection, nightly_id: int, status: StepStatus | None = None) -> list[Step]:
    query = select(steps).where(*equalities(steps, nightly_id=nightly_id, status=status))
    return [_read(row) for row in connection.execute(query.order_by(steps.c.stage, steps.c.id)).mappings()]


def step_values(nightly_id: int, task: Task) -> dict[str, Any]:
    return {
        **rows.workload_values(task.workload),
        "nightly_id": nightly_id,
        "reason": task.reason,
        "stage": get_args(Reason).index(task.reason),
        "detail": task.detail,
        "status": "waiting",
        "seconds": 0,
    }


def _read(row: RowMapping) -> Step:
    return rows.from_row(Step, row, task=rows.from_row(Task, row), result=rows.read_outcome(row["result"]))
