"""Nightly runs: their limits, their ends and their reports."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, case, exists, insert, select, update

from ..db.clock import shared_now
from ..db.database import Database, upsert
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from .jobs import UNFINISHED, Order, add_job
from .nightly_steps import GRACE, Task, step_values
from .tables import jobs, nightly_runs, nightly_steps
from .workers import Environment, read_environment

NightEnding = Literal["finished", "failed", "interrupted"]
NightStatus = Literal["running", NightEnding]


@dataclass(frozen=True)
class Limits:
    budget_seconds: float
    """Summed over all the devices that take part."""
    step_seconds: float
    trials: int
    """For each tuning."""


@dataclass(frozen=True)
class Night:
    id: int
    place: Environment
    limits: Limits
    status: NightStatus
    scheduled_for: datetime | None
    """None for a run of `tiletune nightly`."""
    used_seconds: float
    error: str | None
    webhook: str | None
    """`delivered`, or why the report was not. None if there is no webhook."""
    started_at: datetime
    ended_at: datetime | None


class Nightly:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, place: Environment, limits: Limits, tasks: Sequence[Task]) -> Night:
        """A run that the caller works through by itself."""
        with self._database.writing() as connection:
            night = _begin(connection, place, limits, tasks, None)
            assert night is not None
            return night

    def begin_on_pool(
        self, place: Environment, limits: Limits, tasks: Sequence[Task], scheduled_for: datetime, devices: int
    ) -> Night | None:
        """A run with a job for each device. None if it exists already, or the one before is still going."""
        with self._database.writing() as connection:
            same_pool = equalities(nightly_runs, chip=place.chip, backend=place.backend, status="running")
            # Jobs that no worker takes, as after a toolchain upgrade, must not block later nights.
            moment = shared_now(connection)
            overdue = select(nightly_runs.c.id).where(*same_pool, nightly_runs.c.expires_at < moment)
            stranded = update(jobs).where(jobs.c.status == "waiting", jobs.c.nightly_id.in_(overdue))
            connection.execute(stranded.values(status="cancelled", ended_at=moment))
            if connection.scalar(select(nightly_runs.c.id).where(*same_pool, _has_jobs()).limit(1)):
                return None
            night = _begin(connection, place, limits, tasks, scheduled_for)
            if night:
                named = {name: version for name, version in asdict(place.toolchain).items() if version}
                order = Order(
                    place.chip, place.backend, None, limits.trials, toolchain=named, nightly_id=night.id
                )
                for _ in range(devices):
                    add_job(connection, order)
            return night

    def end(self, nightly_id: int, status: NightEnding, error: str | None, report: Mapping[str, Any]) -> bool:
        """False if another process ended it first."""
        with self._database.writing() as connection:
            statement = update(nightly_runs).where(*equalities(nightly_runs, id=nightly_id, status="running"))
            values = {"status": status, "error": error, "report": report, "ended_at": shared_now(connection)}
            return bool(connection.execute(statement.values(**values)).rowcount)

    def note_webhook(self, nightly_id: int, outcome: str) -> None:
        with self._database.writing() as connection:
            statement = update(nightly_runs).where(nightly_runs.c.id == nightly_id)
            connection.execute(statement.values(webhook=outcome))

    def get(self, nightly_id: int) -> Night | None:
        with self._database.reading() as connection:
            return _get(connection, nightly_id)

    def report(self, nightly_id: int) -> dict[str, Any] | None:
        """None until the run has ended."""
        query = select(nightly_runs.c.report).where(nightly_runs.c.id == nightly_id)
        with self._database.reading() as connection:
            report: dict[str, Any] | None = connection.scalar(query)
        return report

    def page(
        self,
        window: Window = FIRST_PAGE,
        chip: str | None = None,
        backend: str | None = None,
        source: str | None = None,
    ) -> Page[Night]:
        """Newest first."""
        with self._database.reading() as connection:
            only = equalities(nightly_runs, chip=chip, backend=backend, source=source)
            query = _select(connection).where(*only).order_by(nightly_runs.c.id.desc())
            return fetch_page(connection, query, window, _read)

    def ending_of_jobs(self, nightly_id: int) -> tuple[NightEnding, str | None]:
        """How a run on the pool ended, and why. One device that worked to the end is enough."""
        query = select(jobs.c.status, jobs.c.error).where(jobs.c.nightly_id == nightly_id)
        with self._database.reading() as connection:
            errors = {job.status: job.error for job in connection.execute(query)}
        if "succeeded" in errors:
            return "finished", None
        return (
            ("failed", errors["failed"]) if "failed" in errors else ("interrupted", "its jobs were cancelled")
        )

    def ready_to_end(self, chip: str, backend: str) -> list[Night]:
        """The pool's runs whose jobs have all ended."""
        with self._database.reading() as connection:
            query = _select(connection).where(
                *equalities(nightly_runs, chip=chip, backend=backend, status="running"),
                nightly_runs.c.scheduled_for.is_not(None),
                ~_has_jobs(),
            )
            return [_read(row) for row in connection.execute(query).mappings()]


def _begin(
    connection: Connection,
    place: Environment,
    limits: Limits,
    tasks: Sequence[Task],
    scheduled_for: datetime | None,
) -> Night | None:
    moment = shared_now(connection)
    statement = upsert(connection, nightly_runs).values(
        **asdict(place),
        **asdict(limits),
        status="running",
        scheduled_for=scheduled_for,
        used_seconds=0,
        started_at=moment,
        expires_at=moment + timedelta(seconds=limits.step_seconds) + GRACE,
    )
    nightly_id = connection.scalar(statement.on_conflict_do_nothing().returning(nightly_runs.c.id))
    if nightly_id is None:
        return None
    if tasks:
        connection.execute(insert(nightly_steps), [step_values(nightly_id, task) for task in tasks])
    return _get(connection, nightly_id)


def _has_jobs() -> ColumnElement[bool]:
    return exists().where(jobs.c.nightly_id == nightly_runs.c.id, jobs.c.status.in_(UNFINISHED))


def _select(connection: Connection) -> Select[Any]:
    """A killed `tiletune nightly` cannot end its run, which reads as interrupted once it is overdue."""
    column = nightly_runs.c
    overdue = column.expires_at < shared_now(connection)
    killed = (column.status == "running") & column.scheduled_for.is_(None) & overdue
    light = (one for one in column if one.name not in ("report", "status"))
    return select(*light, case((killed, "interrupted"), else_=column.status).label("status"))


def _get(connection: Connection, nightly_id: int) -> Night | None:
    row = connection.execute(_select(connection).where(nightly_runs.c.id == nightly_id)).mappings().first()
    return _read(row) if row else None


def _read(row: RowMapping) -> Night:
    plain = ("id", "status", "scheduled_for", "used_seconds", "error", "webhook", "started_at", "ended_at")
    limits = Limits(row["budget_seconds"], row["step_seconds"], row["trials"])
    return Night(place=read_environment(row), limits=limits, **{name: row[name] for name in plain})
