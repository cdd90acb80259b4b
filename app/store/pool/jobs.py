"""Each job's request, progress and result. The queue changes them, inside its own transactions."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping, Subquery, Text, case, cast, exists, func, select, update

from ...core.results import Method
from ...core.workload import Workload
from ..db import rows
from ..db.clock import shared_now
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.resource import Resource
from .nightly_steps import AttemptResult
from .tables import jobs, nightly_runs
from .workers import any_alive, attends_night, works_on_job

JobStatus = Literal["waiting", "running", "succeeded", "failed", "cancelled"]
UNFINISHED = ("waiting", "running")


@dataclass(frozen=True)
class Order:
    """What a job asks for: the tuning of `workload`, or else the whole run `nightly_id`."""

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
    status: JobStatus
    submissions: int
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
        with self._database.reading() as connection:
            return get_job(connection, job_id)

    def page(
        self,
        window: Window = FIRST_PAGE,
        status: JobStatus | None = None,
        chip: str | None = None,
        backend: str | None = None,
        op: str | None = None,
    ) -> Page[Job]:
        """Newest first."""
        with self._database.reading() as connection:
            shown = shown_jobs(connection)
            query = select(shown).where(*equalities(shown, status=status, chip=chip, backend=backend, op=op))
            return fetch_page(connection, query.order_by(shown.c.id.desc()), window, _read)

    def counts(self, chip: str | None = None) -> dict[JobStatus, int]:
        """Without the statuses that no job has."""
        with self._database.reading() as connection:
            shown = shown_jobs(connection)
            query = select(shown.c.status, func.count()).where(*equalities(shown, chip=chip))
            return {row[0]: row[1] for row in connection.execute(query.group_by(shown.c.status))}


def shown_jobs(connection: Connection) -> Subquery:
    """A job whose worker is lost waits for another, whether or not one is alive to say so."""
    # The job of a nightly run goes on between two steps, when no worker holds any.
    attends = exists().where(nightly_runs.c.id == jobs.c.nightly_id, attends_night())
    working = works_on_job() | attends.correlate_except(nightly_runs)
    lost = (jobs.c.status == "running") & ~any_alive(shared_now(connection), working)
    silent = "worker " + cast(jobs.c.worker_id, Text) + " stopped answering"
    return select(
        *(column for column in jobs.c if column.name not in ("status", "error")),
        case((lost, "waiting"), else_=jobs.c.status).label("status"),
        case((lost & jobs.c.nightly_id.is_(None), silent), else_=jobs.c.error).label("error"),
    ).subquery()


def get_job(connection: Connection, job_id: int) -> Job | None:
    shown = shown_jobs(connection)
    row = connection.execute(select(shown).where(shown.c.id == job_id)).mappings().first()
    return _read(row) if row else None


def add_or_join(connection: Connection, order: Order) -> Job:
    """A new job, or the waiting duplicate that it joined, which gets the larger of each budget."""
    if connection.dialect.name == "postgresql":
        # There is no row to lock before the first of two duplicates is stored.
        connection.execute(select(func.pg_advisory_xact_lock(int(order.merge_key[:15], 16))))
    twins = select(jobs).where(*equalities(jobs, merge_key=order.merge_key, status="waiting"))
    twin = connection.execute(twins.order_by(jobs.c.id).limit(1).with_for_update()).first()
    if twin is None:
        new = {"submissions": 1, "status": "waiting", "attempts": 0, "failures": 0}
        statement = jobs.insert().values(
            **(rows.workload_values(order.workload) if order.workload else {}),
            **{name: value for name, value in vars(order).items() if name != "workload"},
            **new,
            merge_key=order.merge_key,
            created_at=shared_now(connection),
        )
        return _read(connection.execute(statement.returning(jobs)).mappings().one())
    seconds = order.time_budget, twin.time_budget
    return _change(
        connection,
        twin.id,
        submissions=twin.submissions + 1,
        trials=max(order.trials, twin.trials),
        time_budget=max(seconds[0], seconds[1]) if seconds[0] and seconds[1] else None,
        fresh=order.fresh or twin.fresh,
    )


def start_job(connection: Connection, job_id: int, worker_id: int) -> Job:
    started = {"status": "running", "not_before": None, "started_at": shared_now(connection)}
    return _change(connection, job_id, **started, worker_id=worker_id, attempts=jobs.c.attempts + 1)


def end_job(connection: Connection, job_id: int, outcome: AttemptResult, **noted: Any) -> None:
    status = "succeeded" if outcome.status == "done" else outcome.status
    update_unfinished(connection, job_id, status=status, result=outcome.result, error=outcome.error, **noted)


def update_unfinished(
    connection: Connection, job_id: int | None = None, nightly_id: int | None = None, **values: Any
) -> None:
    """Change a job, or the job of a nightly run, unless it has ended."""
    if values.get("status") == "running":
        values["started_at"] = func.coalesce(jobs.c.started_at, shared_now(connection))
    elif values.get("status", "waiting") != "waiting":
        values["ended_at"] = shared_now(connection)
    named = jobs.c.id == job_id if job_id else jobs.c.nightly_id == nightly_id
    connection.execute(update(jobs).where(named, jobs.c.status.in_(UNFINISHED)).values(**values))


def _read(row: RowMapping) -> Job:
    order = rows.from_row(Order, row, workload=rows.read_workload(row) if row["workload_key"] else None)
    return rows.from_row(Job, row, order=order)


def _change(connection: Connection, job_id: int, **values: Any) -> Job:
    statement = update(jobs).where(jobs.c.id == job_id).values(**values)
    return _read(connection.execute(statement.returning(jobs)).mappings().one())
