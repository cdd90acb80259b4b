"""The workers of the pool, and the state of their devices."""

import os
import socket
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, case, func, insert, select, update

from ...core.results import Source
from ...core.target import Toolchain
from ..db.clock import shared_now
from ..db.database import Database
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.tables import runs
from .tables import jobs, workers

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
    place: Environment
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


class Workers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(
        self, place: Environment, device: int | None, schedule: str | None, lost_seconds: float
    ) -> int:
        """Add this process, which counts as lost after `lost_seconds` without a heartbeat."""
        with self._database.writing() as connection:
            alive = _alive(connection, lost_seconds)
            statement = insert(workers).values(
                **asdict(place),
                **alive,
                host=socket.gethostname(),
                pid=os.getpid(),
                device=device,
                schedule=schedule,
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

    def interrupt_runs(self, worker_id: int) -> None:
        with self._database.writing() as connection:
            interrupt_runs(connection, worker_id)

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
                workers.c.alive_at > moment - LISTED_FOR,
                *equalities(workers, chip=chip, backend=backend, host=host),
            )
            if state:
                query = query.where(_state(moment) == state)
            query = query.order_by(workers.c.expires_at <= moment, workers.c.id.desc())
            return fetch_page(connection, query, window, _read)

    def count_ready(self, place: Environment) -> int:
        """The idle and busy workers of exactly this place."""
        with self._database.reading() as connection:
            query = select(workers.c.toolchain).where(
                workers.c.expires_at > shared_now(connection),
                *equalities(workers, chip=place.chip, backend=place.backend, state="ready"),
            )
            return list(connection.scalars(query)).count(asdict(place.toolchain))


def interrupt_runs(connection: Connection, worker_id: int) -> None:
    """Mark the tuning runs that a worker's process could not end itself."""
    worker = connection.execute(select(workers).where(workers.c.id == worker_id)).one()
    # A restarted container has the same host name and pid as the one before it.
    successors = select(func.min(workers.c.started_at)).where(
        workers.c.host == worker.host, workers.c.pid == worker.pid, workers.c.id > worker_id
    )
    theirs = equalities(runs, status="running", host=worker.host, pid=worker.pid)
    if succeeded_at := connection.scalar(successors):
        theirs.append(runs.c.started_at < succeeded_at)
    connection.execute(update(runs).where(*theirs).values(status="interrupted"))


def read_environment(row: RowMapping) -> Environment:
    return Environment(row["chip"], row["backend"], row["source"], Toolchain(**row["toolchain"]))


def _alive(connection: Connection, seconds: float) -> dict[str, datetime]:
    moment = shared_now(connection)
    return {"alive_at": moment, "expires_at": moment + timedelta(seconds=seconds)}


def _change(connection: Connection, worker_id: int, **values: Any) -> None:
    connection.execute(update(workers).where(workers.c.id == worker_id).values(**values))


def _job_id() -> ColumnElement[int]:
    running = select(func.max(jobs.c.id)).where(jobs.c.status == "running", jobs.c.worker_id == workers.c.id)
    return running.scalar_subquery()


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
    plain = ("id", "host", "pid", "device", "schedule", "job_id", "faults", "last_fault")
    return WorkerRecord(
        place=read_environment(row),
        state=row["shown_state"],
        **{name: row[name] for name in (*plain, "started_at", "alive_at")},
    )
