"""Each job's request, progress and result. The queue changes them, inside its own transactions."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, func, select, update

from ...core.results import Method
from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.queries import FIRST_PAGE, Page, Window, equalities
from ..db.resource import Resource
from .tables import IS_LISTED, jobs

JobStatus = Literal["waiting", "running", "succeeded", "failed", "cancelled"]
StepStatus = Literal["waiting", "running", "deferred", "done", "failed", "skipped"]
UNFINISHED = ("waiting", "running")
NEW = {"submissions": 1, "status": "waiting", "attempts": 0, "failures": 0}


@dataclass(frozen=True)
class Order:
    """What a job asks for: work on `workload`, perhaps as a step of `nightly_id`, or that whole run."""

    chip: str
    backend: str
    workload: Workload | None
    trials: int
    time_budget: float | None = None
    """Seconds, for each attempt. A step gets them from its night's budget when it starts."""
    fresh: bool = False
    toolchain: Mapping[str, str] = field(default_factory=dict)
    """The `triton`, `cann` or `compiler` that a worker must have."""
    nightly_id: int | None = None
    method: Method | None = None
    """None leaves it to the worker."""
    min_rows: int | None = None
    """Asks for every row count from here to the workload's."""

    @property
    def merge_key(self) -> str:
        subject = self.workload.key if self.workload else self.nightly_id
        parts = [
            self.chip,
            self.backend,
            dict(self.toolchain),
            subject,
            *filter(None, [self.method, self.min_rows]),
        ]
        spelled = json.dumps(parts, sort_keys=True)
        return hashlib.sha256(spelled.encode()).hexdigest()


@dataclass(frozen=True)
class Job:
    id: int
    order: Order
    status: JobStatus | StepStatus
    submissions: int
    seconds: float
    """What its ended attempts took together. A night's are those of its steps."""
    attempts: int
    failures: int
    """The attempts that count towards its limit."""
    worker_id: int | None
    broken_worker_id: int | None
    progress: Mapping[str, Any] | None
    result: Mapping[str, Any] | None
    error: str | None
    """Why the latest attempt ended, unless it succeeded."""
    created_at: datetime
    not_before: datetime | None
    started_at: datetime | None
    ended_at: datetime | None


class Jobs(Resource):
    def get(self, job_id: int) -> Job | None:
        return self._one(select(jobs).where(IS_LISTED, jobs.c.id == job_id), read_job)

    def page(
        self,
        window: Window = FIRST_PAGE,
        status: JobStatus | None = None,
        chip: str | None = None,
        backend: str | None = None,
        op: str | None = None,
    ) -> Page[Job]:
        """Newest first."""
        only = equalities(jobs, status=status, chip=chip, backend=backend, op=op)
        return self._page(select(jobs).where(IS_LISTED, *only).order_by(jobs.c.id.desc()), window, read_job)

    def counts(self, chip: str | None = None) -> dict[JobStatus, int]:
        """Without the statuses that no job has."""
        query = select(jobs.c.status, func.count()).where(IS_LISTED, *equalities(jobs, chip=chip))
        with self._database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(query.group_by(jobs.c.status))}


def lock(connection: Connection, order: Order) -> None:
    """Taken before any other, to change a job, its duplicates or anything of its night."""
    lock_key(connection, order.nightly_id or int(order.merge_key[:15], 16))


def lock_key(connection: Connection, key: int) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(key)))


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Job]:
    query = select(jobs).where(*conditions).order_by(jobs.c.id)
    return [read_job(row) for row in connection.execute(query).mappings()]


def add_or_join(connection: Connection, order: Order) -> Job:
    """A new job, or the waiting duplicate that it joined, which gets the larger of each budget."""
    lock(connection, order)
    twins = select(jobs).where(*equalities(jobs, merge_key=order.merge_key, status="waiting"))
    twin = connection.execute(twins.order_by(jobs.c.id).limit(1)).first()
    if twin is None:
        statement = jobs.insert().values(
            **(rows.workload_values(order.workload) if order.workload else {}),
            **{name: value for name, value in vars(order).items() if name != "workload"},
            **NEW,
            merge_key=order.merge_key,
            created_at=shared_now(connection),
        )
        return read_job(connection.execute(statement.returning(jobs)).mappings().one())
    seconds = order.time_budget, twin.time_budget
    joined = change(
        connection,
        twin.id,
        submissions=twin.submissions + 1,
        trials=max(order.trials, twin.trials),
        time_budget=max(seconds[0], seconds[1]) if seconds[0] and seconds[1] else None,
        fresh=order.fresh or twin.fresh,
        # With the progress of an earlier attempt, it would resume from the stored trials.
        progress=None if order.fresh and not twin.fresh else twin.progress,
    )
    return read_job(joined)


def start(connection: Connection, job_id: int, worker_id: int | None, **values: Any) -> RowMapping:
    """Begin an attempt."""
    values |= {"status": "running", "held": True, "not_before": None, "started_at": shared_now(connection)}
    return change(connection, job_id, **values, worker_id=worker_id, attempts=jobs.c.attempts + 1)


def is_attempt(job: Job) -> ColumnElement[bool]:
    """Every write of an attempt names it, so that a worker that was presumed lost changes nothing."""
    return (jobs.c.id == job.id) & (jobs.c.attempts == job.attempts) & jobs.c.held


def of_night(nightly_id: int | None) -> ColumnElement[bool]:
    return (jobs.c.nightly_id == nightly_id) & IS_LISTED


def update_unfinished(connection: Connection, which: ColumnElement[bool], **values: Any) -> bool:
    """False if they have all ended."""
    if values.get("status", "waiting") not in UNFINISHED:
        values["ended_at"] = shared_now(connection)
    statement = update(jobs).where(which, jobs.c.status.in_(UNFINISHED))
    return bool(connection.execute(statement.values(**values)).rowcount)


def change(connection: Connection, job_id: int, **values: Any) -> RowMapping:
    statement = update(jobs).where(jobs.c.id == job_id).values(**values)
    return connection.execute(statement.returning(jobs)).mappings().one()


def read_job(row: RowMapping) -> Job:
    order = rows.from_row(Order, row, workload=rows.read_workload(row) if row["workload_key"] else None)
    return rows.from_row(Job, row, order=order)
