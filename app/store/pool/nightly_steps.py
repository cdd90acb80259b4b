"""The steps of a nightly run, which any number of devices draw from one budget."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, get_args

from sqlalchemy import Connection, Row, RowMapping, delete, func, insert, select, update

from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.database import Database
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from .tables import nightly_runs
from .tables import nightly_steps as steps

Reason = Literal["retime", "regression", "changed", "unfinished", "demand", "suite"]
"""In the order of their turns. All but the first are reasons to tune."""
StepEnding = Literal["done", "failed", "skipped"]
StepStatus = Literal["waiting", "running", "deferred", StepEnding]

GRACE = timedelta(minutes=10)
"""How long past its time a step may run before its process counts as killed."""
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
class Step:
    id: int
    nightly_id: int
    task: Task
    status: StepStatus
    seconds: float
    """What it may take while it runs, and what it took afterwards."""
    result: Mapping[str, Any] | None
    error: str | None

    def to_json(self) -> dict[str, Any]:
        outcome = {"status": self.status, "result": self.result, "error": self.error}
        return {**self.task.to_json(), **outcome, "seconds": round(self.seconds, 3)}


class NightlySteps:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, nightly_id: int, job_id: int | None = None) -> Step | None:
        """The next step, with its time set apart from the budget. None if either has run out."""
        with self._database.writing() as connection:
            night = _lock(connection, nightly_id)
            if night.status != "running":
                return None
            moment = shared_now(connection)
            used = night.used_seconds
            held = (
                _select(connection, nightly_id=nightly_id, status="running", job_id=job_id) if job_id else []
            )
            for lost in held:
                # The job's earlier attempt: charge it, and let the step resume from its stored trials.
                used += min(lost["seconds"], (moment - lost["started_at"]).total_seconds())
                _change(connection, lost["id"], status="waiting", seconds=0)
            free = night.budget_seconds - used - _seconds(connection, nightly_id, status="running")
            row = None
            if free >= SMALLEST_SHARE * min(night.step_seconds, night.budget_seconds):
                row = _next(connection, night)
            expires_at = moment + timedelta(seconds=night.step_seconds) + GRACE
            _change_night(connection, nightly_id, used_seconds=used, expires_at=expires_at)
            if row is None:
                return None
            seconds = min(free, night.step_seconds)
            return _change(
                connection, row["id"], status="running", job_id=job_id, seconds=seconds, started_at=moment
            )

    def end(
        self,
        step: Step,
        status: StepEnding | Literal["waiting"],
        seconds: float,
        result: Mapping[str, Any] | None = None,
        error: str | None = None,
    ) -> None:
        """Charge the budget. `waiting` leaves the step to another device, or another night."""
        with self._database.writing() as connection:
            night = _lock(connection, step.nightly_id)
            if _select(connection, id=step.id, status="running"):
                _change(connection, step.id, status=status, seconds=seconds, result=result, error=error)
                _change_night(connection, step.nightly_id, used_seconds=night.used_seconds + seconds)

    def add(self, nightly_id: int, task: Task) -> None:
        """Add a tuning, in place of any that waits for the same workload."""
        with self._database.writing() as connection:
            _lock(connection, nightly_id)
            same = equalities(steps, nightly_id=nightly_id, status="waiting", workload_key=task.workload.key)
            connection.execute(delete(steps).where(*same, steps.c.reason != "retime"))
            connection.execute(insert(steps).values(step_values(nightly_id, task)))

    def close(self, nightly_id: int) -> list[Step]:
        """Defer what is left to a later night, and return every step."""
        with self._database.writing() as connection:
            _lock(connection, nightly_id)
            left = steps.c.status.in_(("waiting", "running"))
            statement = update(steps).where(steps.c.nightly_id == nightly_id, left)
            connection.execute(statement.values(status="deferred", seconds=0))
            return [_read(row) for row in _select(connection, nightly_id=nightly_id)]

    def page(
        self, nightly_id: int, window: Window = FIRST_PAGE, status: StepStatus | None = None
    ) -> Page[Step]:
        """In the order of the plan."""
        query = select(steps).where(*equalities(steps, nightly_id=nightly_id, status=status))
        with self._database.reading() as connection:
            return fetch_page(connection, query.order_by(steps.c.stage, steps.c.id), window, _read)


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


def _next(connection: Connection, night: Row[Any]) -> RowMapping | None:
    waiting = select(steps).where(*equalities(steps, nightly_id=night.id, status="waiting"))
    first = waiting.order_by(steps.c.stage, steps.c.id).limit(1)
    retimed = night.used_seconds and _seconds(connection, night.id, reason="retime")
    if retimed > RETIME_SHARE * night.budget_seconds and (
        tuning := connection.execute(first.where(steps.c.reason != "retime")).mappings().first()
    ):
        return tuning
    return connection.execute(first).mappings().first()


def _seconds(connection: Connection, nightly_id: int, **values: object) -> float:
    query = select(func.sum(steps.c.seconds)).where(*equalities(steps, nightly_id=nightly_id, **values))
    if "status" not in values:
        query = query.where(steps.c.status != "running")
    return connection.scalar(query) or 0.0


def _lock(connection: Connection, nightly_id: int) -> Row[Any]:
    query = select(nightly_runs).where(nightly_runs.c.id == nightly_id)
    return connection.execute(query.with_for_update(key_share=True)).one()


def _change_night(connection: Connection, nightly_id: int, **values: Any) -> None:
    connection.execute(update(nightly_runs).where(nightly_runs.c.id == nightly_id).values(**values))


def _select(connection: Connection, **values: object) -> list[RowMapping]:
    query = select(steps).where(*equalities(steps, **values)).order_by(steps.c.stage, steps.c.id)
    return list(connection.execute(query).mappings())


def _change(connection: Connection, step_id: int, **values: Any) -> Step:
    statement = update(steps).where(steps.c.id == step_id).values(**values)
    return _read(connection.execute(statement.returning(steps)).mappings().one())


def _read(row: RowMapping) -> Step:
    task = Task(row["reason"], rows.read_workload(row), row["detail"])
    plain = ("id", "nightly_id", "status", "seconds", "error")
    return Step(task=task, result=rows.read_outcome(row["result"]), **{name: row[name] for name in plain})
