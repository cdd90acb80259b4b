"""Nightly runs: their limits, their ends and their reports."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, case, exists, insert, select, update

from ..db.clock import shared_now
from ..db.database import upsert
from ..db.queries import FIRST_PAGE, Page, Window, equalities, fetch_page
from ..db.resource import Resource
from ..db.rows import from_row
from .jobs import UNFINISHED
from .nightly_steps import Task, step_values
from .tables import jobs, nightly_runs, nightly_steps
from .workers import Environment, any_alive, attends_night, read_environment

NightEnding = Literal["finished", "failed", "interrupted"]
NightStatus = Literal["running", NightEnding]

_UNDER_WAY = exists().where(jobs.c.nightly_id == nightly_runs.c.id, jobs.c.status.in_(UNFINISHED))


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
            statement = update(nightly_runs).where(*equalities(nightly_runs, id=nightly_id, status="running"))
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
        with self._database.reading() as connection:
            only = equalities(nightly_runs, chip=chip, backend=backend, source=source)
            query = _select(connection).where(*only).order_by(nightly_runs.c.id.desc())
            return fetch_page(connection, query, window, _read)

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
    if tasks:
        values = [step_values(nightly_id, task, place) for place, task in enumerate(tasks)]
        connection.execute(insert(nightly_steps), values)
    return _find(connection, nightly_runs.c.id == nightly_id)[0]


def _unreported(connection: Connection, pool: Environment, condition: ColumnElement[bool]) -> list[Night]:
    same_pool = equalities(nightly_runs, chip=pool.chip, backend=pool.backend, status="running")
    return _find(connection, *same_pool, nightly_runs.c.scheduled_for.is_not(None), condition)


def _select(connection: Connection) -> Select[Any]:
    """A run reads as interrupted while no process is alive that could go on with it."""
    night, attended = nightly_runs.c, any_alive(shared_now(connection), attends_night())
    status = case(((night.status == "running") & ~attended, "interrupted"), else_=night.status)
    return select(*(one for one in night if one.name not in ("report", "status")), status.label("status"))


def _find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Night]:
    query = _select(connection).where(*conditions).order_by(nightly_runs.c.id)
    return [_read(row) for row in connection.execute(query).mappings()]


def _read(row: RowMapping) -> Night:
    return from_row(Night, row, environment=read_environment(row), limits=from_row(Limits, row))
