"""Jobs, from submission to their end. This table is the truth; the queue only calls workers to it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, func, insert, select, update

from ...core.results import Method
from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.database import Database
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from .tables import jobs, workers
from .workers import interrupt_runs

JobStatus = Literal["waiting", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("waiting", "running")


@dataclass(frozen=True)
class Order:
    """What a job asks for: the tuning of `workload`, or else a device for the run `nightly_id`."""

    chip: str
    backend: str
    workload: Workload | None
    trials: int
    time_budget: float | None = None
    """Seconds, for each attempt."""
    fresh: bool = False
    toolchain: Mapping[str, str] = field(default_factory=dict)
    """The `triton`, `cann` or `compiler` that a worker must have."""
    nightly_id: int | None = None
    method: Method | None = None
    """None leaves it to the worker."""

    @property
    def merge_key(self) -> str:
        subject = self.workload.key if self.workload else self.nightly_id
        parts = [self.chip, self.backend, dict(self.toolchain), subject, *filter(None, [self.method])]
        spelled = json.dumps(parts, sort_keys=True)
        return hashlib.sha256(spelled.encode()).hexdigest()


@dataclass(frozen=True)
class Job:
    id: int
    order: Order
    status: JobStatus
    submissions: int
    attempts: int
    failures: int
    """The attempts that count towards its limit."""
    worker_id: int | None
    progress: Mapping[str, Any] | None
    result: Mapping[str, Any] | None
    error: str | None
    """Why the latest attempt ended, unless it succeeded."""
    created_at: datetime
    not_before: datetime | None
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True)
class Retries:
    limit: int
    """The failures after which a job stops."""
    pause_seconds: float
    """After the first failure. It doubles with each further one."""


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def submit(self, order: Order) -> Job:
        """A new job, or the waiting duplicate that it joined, which gets the larger of each budget."""
        with self._database.writing() as connection:
            if connection.dialect.name == "postgresql":
                # There is no row to lock before the first of two duplicates is stored.
                connection.execute(select(func.pg_advisory_xact_lock(int(order.merge_key[:15], 16))))
            twin = _locked(connection, *equalities(jobs, merge_key=order.merge_key, status="waiting"))
            if twin is None:
                return add_job(connection, order)
            seconds = order.time_budget, twin.order.time_budget
            return _change(
                connection,
                twin.id,
                submissions=twin.submissions + 1,
                trials=max(order.trials, twin.order.trials),
                time_budget=max(seconds[0], seconds[1]) if seconds[0] and seconds[1] else None,
                fresh=order.fresh or twin.order.fresh,
            )

    def get(self, job_id: int) -> Job | None:
        with self._database.reading() as connection:
            row = connection.execute(select(jobs).where(jobs.c.id == job_id)).mappings().first()
            return read_job(row) if row else None

    def page(
        self,
        window: Window = FIRST_PAGE,
        status: JobStatus | None = None,
        chip: str | None = None,
        backend: str | None = None,
        op: str | None = None,
    ) -> Page[Job]:
        """Newest first."""
        query = select(jobs).where(*equalities(jobs, status=status, chip=chip, backend=backend, op=op))
        with self._database.reading() as connection:
            return fetch_page(connection, query.order_by(jobs.c.id.desc()), window, read_job)

    def counts(self, chip: str | None = None) -> dict[JobStatus, int]:
        """Without the statuses that no job has."""
        query = select(jobs.c.status, func.count()).where(*equalities(jobs, chip=chip))
        with self._database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(query.group_by(jobs.c.status))}

    def cancel(self, job_id: int) -> Job | None:
        """A job that has ended is returned as it is. A running one stops at its next progress report."""
        with self._database.writing() as connection:
            job = _locked(connection, jobs.c.id == job_id)
            if job and job.status in UNFINISHED:
                return _change(connection, job_id, status="cancelled", ended_at=shared_now(connection))
            return job

    def claim(self, job_id: int, ticket_id: int, worker_id: int) -> Job | None:
        """None if the ticket is out of date or another worker has the job. Safe to repeat."""
        with self._database.writing() as connection:
            job = _locked(connection, jobs.c.id == job_id, jobs.c.ticket_id == ticket_id)
            if job and job.status == "waiting":
                return _change(
                    connection,
                    job_id,
                    status="running",
                    worker_id=worker_id,
                    attempts=job.attempts + 1,
                    not_before=None,
                    started_at=shared_now(connection),
                )
            return job if job and (job.status, job.worker_id) == ("running", worker_id) else None

    def report(self, job: Job, progress: Mapping[str, Any]) -> bool:
        """False once this attempt is over: the job was cancelled, or given to another worker."""
        with self._database.writing() as connection:
            statement = update(jobs).where(*_attempt(job)).values(progress=dict(progress))
            return bool(connection.execute(statement).rowcount)

    def succeed(self, job: Job, result: Mapping[str, Any] | None) -> None:
        with self._database.writing() as connection:
            ending = {"status": "succeeded", "error": None, "ended_at": shared_now(connection)}
            connection.execute(update(jobs).where(*_attempt(job)).values(**ending, result=result))

    def fail(self, job: Job, error: str, retries: Retries) -> None:
        """The job waits for another attempt, or stops if it has failed too often."""
        with self._database.writing() as connection:
            if _locked(connection, *_attempt(job)):
                _fail(connection, job, error, retries)

    def hand_back(self, job: Job, reason: str) -> None:
        """End an attempt through no fault of the job."""
        with self._database.writing() as connection:
            statement = update(jobs).where(*_attempt(job))
            connection.execute(statement.values(status="waiting", ticket_id=None, error=reason))

    def reclaim(self, limit: int) -> list[int]:
        """Take running jobs from lost workers. That counts as a failure, as a job can kill its worker."""
        with self._database.writing() as connection:
            query = (
                select(jobs, workers.c.host)
                .join_from(jobs, workers)
                .where(jobs.c.status == "running", workers.c.expires_at <= shared_now(connection))
                .with_for_update(of=jobs, skip_locked=True)
            )
            lost = connection.execute(query).mappings().all()
            for row in lost:
                error = f"worker {row['worker_id']} on {row['host']} stopped answering"
                _fail(connection, read_job(row), error, Retries(limit, 0))
                interrupt_runs(connection, row["worker_id"])
            return [row["id"] for row in lost]


def add_job(connection: Connection, order: Order) -> Job:
    statement = insert(jobs).values(
        **(rows.workload_values(order.workload) if order.workload else {}),
        chip=order.chip,
        backend=order.backend,
        toolchain=dict(order.toolchain),
        nightly_id=order.nightly_id,
        trials=order.trials,
        time_budget=order.time_budget,
        fresh=order.fresh,
        method=order.method,
        merge_key=order.merge_key,
        submissions=1,
        status="waiting",
        attempts=0,
        failures=0,
        created_at=shared_now(connection),
    )
    return read_job(connection.execute(statement.returning(jobs)).mappings().one())


def read_job(row: RowMapping) -> Job:
    ordered = ("chip", "backend", "trials", "time_budget", "fresh", "toolchain", "nightly_id", "method")
    workload = rows.read_workload(row) if row["workload_key"] else None
    plain = ("id", "status", "submissions", "attempts", "failures", "worker_id", "progress", "error")
    moments = ("created_at", "not_before", "started_at", "ended_at")
    return Job(
        order=Order(workload=workload, **{name: row[name] for name in ordered}),
        result=rows.read_outcome(row["result"]),
        **{name: row[name] for name in (*plain, *moments)},
    )


def _attempt(job: Job) -> list[ColumnElement[bool]]:
    """Holds only during the attempt in which `job` was read, so a worker given up on changes nothing."""
    return equalities(jobs, id=job.id, status="running", attempts=job.attempts)


def _fail(connection: Connection, job: Job, error: str, retries: Retries) -> None:
    moment = shared_now(connection)
    outcome: dict[str, Any] = {"status": "failed", "ended_at": moment}
    if job.failures + 1 < retries.limit:
        pause = timedelta(seconds=retries.pause_seconds * 2**job.failures)
        outcome = {"status": "waiting", "ticket_id": None, "not_before": moment + pause if pause else None}
    _change(connection, job.id, failures=job.failures + 1, error=error, **outcome)


def _locked(connection: Connection, *conditions: ColumnElement[bool]) -> Job | None:
    query = select(jobs).where(*conditions).order_by(jobs.c.id).limit(1).with_for_update()
    row = connection.execute(query).mappings().first()
    return read_job(row) if row else None


def _change(connection: Connection, job_id: int, **values: Any) -> Job:
    statement = update(jobs).where(jobs.c.id == job_id).values(**values)
    return read_job(connection.execute(statement.returning(jobs)).mappings().one())
