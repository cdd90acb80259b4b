"""The workers of the pool, and the state of their devices."""

import os
import socket
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, Text, case, exists, func, select, text

from ...core.results import Source
from ...core.target import Toolchain
from ..db.clock import shared_now
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.resource import Resource
from ..db.rows import from_row
from .tables import IS_LISTED, jobs, nightly_runs, workers

WorkerState = Literal["idle", "busy", "set_aside", "stopped", "lost"]

LISTED_FOR = timedelta(days=1)
"""How long a worker stays in the list after its last heartbeat."""


@dataclass(frozen=True)
class Environment:
    """Where times are taken."""

    chip: str
    backend: str
    source: Source
    toolchain: Toolchain


@dataclass(frozen=True)
class WorkerRecord:
    id: int
    environment: Environment
    host: str
    pid: int
    device: int | None
    """None for the offline backend."""
    schedule: str | None
    """The cron expression on which it starts nightly runs."""
    state: WorkerState
    job_id: int | None
    faults: int
    """Of its device, in a row."""
    last_fault: str | None
    started_at: datetime
    alive_at: datetime


class Workers(Resource):
    def register(
        self,
        environment: Environment,
        device: int | None,
        schedule: str | None,
        lost_seconds: float,
        in_pool: bool = True,
    ) -> int:
        """Add this process, which counts as lost after `lost_seconds` without a heartbeat."""
        with self._database.writing() as connection:
            alive = _alive(connection, lost_seconds)
            statement = workers.insert().values(
                **asdict(environment),
                **alive,
                host=socket.gethostname(),
                pid=os.getpid(),
                device=device,
                schedule=schedule,
                in_pool=in_pool,
                state="ready",
                faults=0,
                started_at=alive["alive_at"],
            )
            return int(connection.execute(statement.returning(workers.c.id)).scalar_one())

    def beat(self, worker_id: int, lost_seconds: float) -> None:
        with self._database.writing() as connection:
            _change(connection, worker_id, **_alive(connection, lost_seconds))

    def report_device(self, worker_id: int, faults: int, last_fault: str | None, set_aside: bool) -> None:
        with self._database.writing() as connection:
            state = "set_aside" if set_aside else "ready"
            _change(connection, worker_id, state=state, faults=faults, last_fault=last_fault)

    def stop(self, worker_id: int) -> None:
        with self._database.writing() as connection:
            _change(connection, worker_id, state="stopped", **_alive(connection, 0))

    def get(self, worker_id: int) -> WorkerRecord | None:
        with self._database.reading() as connection:
            query = _select(shared_now(connection)).where(workers.c.id == worker_id)
            row = connection.execute(query).mappings().first()
            return _read(row) if row else None

    def page(
        self,
        window: Window = FIRST_PAGE,
        chip: str | None = None,
        backend: str | None = None,
        host: str | None = None,
        state: WorkerState | None = None,
    ) -> Page[WorkerRecord]:
        """Those heard from within `LISTED_FOR`: the living first, and then the newest."""
        with self._database.reading() as connection:
            moment = shared_now(connection)
            query = _select(moment).where(
                workers.c.in_pool,
                workers.c.alive_at > moment - LISTED_FOR,
                *equalities(workers, chip=chip, backend=backend, host=host),
            )
            if state:
                query = query.where(_state(moment) == state)
            query = query.order_by(workers.c.expires_at <= moment, workers.c.id.desc())
            return fetch_page(connection, query, window, _read)


def any_alive(moment: datetime, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Whether a worker that meets the conditions is alive."""
    return exists().where(workers.c.expires_at > moment, *conditions).correlate_except(workers)


def is_gone(connection: Connection) -> ColumnElement[bool]:
    """Of a worker. If PostgreSQL has restarted since its last heartbeat, its silence counts only from when
    the database is known to answer again: the start of the oldest session. A `tiletune nightly` gets no such
    allowance, since it does not outlast an outage."""
    moment, worker = shared_now(connection), workers.c
    silent = worker.expires_at <= moment
    if connection.dialect.name == "sqlite":
        return silent
    sessions = "SELECT min(backend_start) FROM pg_stat_activity WHERE datname = current_database()"
    answering_for: timedelta = moment - connection.scalar(text(sessions))
    no_restart = func.pg_postmaster_start_time() < worker.alive_at
    return silent & (no_restart | ~worker.in_pool | (worker.expires_at - worker.alive_at <= answering_for))


def attends_night() -> ColumnElement[bool]:
    """Of a worker and a nightly run: it is the run's own process, or it can take the run's steps."""
    night, worker = nightly_runs.c, workers.c
    return (worker.id == night.worker_id) | (
        (night.scheduled_for.is_not(None) & worker.in_pool & (worker.state == "ready"))
        & (worker.chip == night.chip)
        & (worker.backend == night.backend)
        & (worker.toolchain.cast(Text) == night.toolchain.cast(Text))
    )


def read_environment(row: RowMapping) -> Environment:
    return Environment(row["chip"], row["backend"], row["source"], Toolchain(**row["toolchain"]))


def _alive(connection: Connection, seconds: float) -> dict[str, datetime]:
    moment = shared_now(connection)
    return {"alive_at": moment, "expires_at": moment + timedelta(seconds=seconds)}


def _change(connection: Connection, worker_id: int, **values: Any) -> None:
    connection.execute(workers.update().where(workers.c.id == worker_id).values(**values))


def _job_id() -> ColumnElement[int]:
    """For a step, that of its night."""
    held = jobs.alias()
    night = select(func.max(jobs.c.id)).where(jobs.c.nightly_id == held.c.nightly_id, IS_LISTED)
    query = select(func.coalesce(night.scalar_subquery(), held.c.id))
    return query.where(held.c.held, held.c.worker_id == workers.c.id).limit(1).scalar_subquery()


def _state(moment: datetime) -> ColumnElement[str]:
    return case(
        (workers.c.state == "stopped", "stopped"),
        (workers.c.expires_at <= moment, "lost"),
        (workers.c.state == "set_aside", "set_aside"),
        (_job_id().is_(None), "idle"),
        else_="busy",
    )


def _select(moment: datetime) -> Select[Any]:
    return select(workers, _state(moment).label("shown_state"), _job_id().label("job_id"))


def _read(row: RowMapping) -> WorkerRecord:
    return from_row(WorkerRecord, row, environment=read_environment(row), state=row["shown_state"])
