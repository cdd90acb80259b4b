"""Nightly runs: their limits, their ends and their reports."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, exists, select, update

from ..db.clock import shared_now
from ..db.database import upsert
from ..db.queries import FIRST_PAGE, Page, Window, equalities
from ..db.resource import Resource
from ..db.rows import from_row
from . import jobs as job_store
from .nightly_steps import Task, add_steps, defer_steps
from .tables import IS_LISTED, jobs, nightly_runs
from .workers import Environment, attends_night, is_gone, read_environment

NightEnding = Literal["finished", "failed", "interrupted"]
NightStatus = Literal["running", NightEnding]

_UNDER_WAY = exists().where(
    jobs.c.nightly_id == nightly_runs.c.id, IS_LISTED, jobs.c.status.in_(job_store.UNFINISHED)
)
_NIGHTS = select(*(column for column in nightly_runs.c if column.name != "report"))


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
    environment: Environment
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


class Nightly(Resource):
    def begin(
        self, environment: Environment, limits: Limits, tasks: Sequence[Task], worker_id: int | None = None
    ) -> Night:
        """A run that the process `worker_id` works through by itself."""
        with self._database.writing() as connection:
            night = add_night(connection, environment, limits, tasks, worker_id=worker_id)
            assert night is not None
            return night

    def is_begun(self, environment: Environment, due: datetime) -> bool:
        same = equalities(nightly_runs, chip=environment.chip, backend=environment.backend, scheduled_for=due)
        with self._database.reading() as connection:
            return bool(_find(connection, *same))

    def end(self, nightly_id: int, status: NightEnding, error: str | None, report: Mapping[str, Any]) -> bool:
        """False if another process ended it first."""
        with self._database.writing() as connection:
            statement = update(nightly_runs).filter_by(id=nightly_id, ended_at=None)
            values = {"status": status, "error": error, "report": report, "ended_at": shared_now(connection)}
            return bool(connection.execute(statement.values(**values)).rowcount)

    def note_webhook(self, nightly_id: int, outcome: str) -> None:
        with self._database.writing() as connection:
            connection.execute(update(nightly_runs).filter_by(id=nightly_id).values(webhook=outcome))

    def get(self, nightly_id: int) -> Night | None:
        with self._database.reading() as connection:
            return next(iter(_find(connection, nightly_runs.c.id == nightly_id)), None)

    def report(self, nightly_id: int) -> dict[str, Any] | None:
        """None until the run has ended."""
        query = select(nightly_runs.c.report).where(nightly_runs.c.id == nightly_id)
        return self._one(query, lambda row: row["report"])

    def page(
        self,
        window: Window = FIRST_PAGE,
        chip: str | None = None,
        backend: str | None = None,
        source: str | None = None,
    ) -> Page[Night]:
        """Newest first."""
        only = equalities(nightly_runs, chip=chip, backend=backend, source=source)
        return self._page(_NIGHTS.where(*only).order_by(nightly_runs.c.id.desc()), window, _read)

    def ready_to_end(self, environment: Environment) -> list[tuple[Night, NightEnding, str | None]]:
        """The pool's runs whose job has ended, and how."""
        with self._database.reading() as connection:
            over = _unreported(connection, environment, ~_UNDER_WAY)
            succeeded = jobs.c.nightly_id.in_([night.id for night in over]), jobs.c.status == "succeeded"
            finished = set(connection.scalars(select(jobs.c.nightly_id).where(*succeeded)))
        return [
            (night, "finished", None)
            if night.id in finished
            else (night, "interrupted", "its jobs were cancelled")
            for night in over
        ]


def under_way(connection: Connection, environment: Environment) -> list[Night]:
    """The pool's runs on that chip and backend, whatever their toolchain."""
    return _unreported(connection, environment, _UNDER_WAY)


def deserted(connection: Connection, *conditions: ColumnElement[bool]) -> list[Night]:
    """The runs that no living process could go on with."""
    attended = exists().where(attends_night(), ~is_gone(connection)).correlate(nightly_runs)
    return _find(connection, ~attended, *conditions)


def interrupt(connection: Connection, night: Night) -> None:
    """Until its next step starts. The pool's steps wait for that, and a command's are left to later runs."""
    job_store.lock_key(connection, night.id)
    if deserted(connection, *equalities(nightly_runs, id=night.id, status="running")):
        statement = update(nightly_runs).filter_by(id=night.id, status="running")
        connection.execute(statement.values(status="interrupted"))
        job_store.update_unfinished(connection, job_store.of_night(night.id), status="waiting")
        if not night.scheduled_for:
            defer_steps(connection, night.id)


def add_night(
    connection: Connection, environment: Environment, limits: Limits, tasks: Sequence[Task], **origin: object
) -> Night | None:
    """None if another is `scheduled_for` the same moment."""
    statement = upsert(connection, nightly_runs).values(
        **asdict(environment),
        **asdict(limits),
        **origin,
        status="running",
        used_seconds=0,
        started_at=shared_now(connection),
    )
    nightly_id = connection.scalar(statement.on_conflict_do_nothing().returning(nightly_runs.c.id))
    if nightly_id is None:
        return None
    add_steps(connection, nightly_id, tasks)
    return _find(connection, nightly_runs.c.id == nightly_id)[0]


def _unreported(connection: Connection, pool: Environment, condition: ColumnElement[bool]) -> list[Night]:
    same_pool = (
        *equalities(nightly_runs, chip=pool.chip, backend=pool.backend),
        nightly_runs.c.ended_at.is_(None),
    )
    return _find(connection, *same_pool, nightly_runs.c.scheduled_for.is_not(None), condition)


def _find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Night]:
    query = _NIGHTS.where(*conditions).order_by(nightly_runs.c.id)
    return [_read(row) for row in connection.execute(query).mappings()]


def _read(row: RowMapping) -> Night:
    return from_row(Night, row, environment=read_environment(row), limits=from_row(Limits, row))
