"""Tuning runs, and the trials that they add."""

import os
import socket
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, RowMapping, case, func, insert, select, update

from ...core.config import Config
from ...core.errors import InputError
from ...core.results import Method, Source, SpaceCounts, Trial
from ...core.target import Target
from ...core.workload import Workload
from ..champions.bans import read_lifted
from ..champions.retirement import retire_wrong
from ..champions.revisions import current_revision
from ..db import rows
from ..db.clock import shared_now
from ..db.columns import now
from ..db.queries import EVERYTHING, FIRST_PAGE, Filter, Page, Window, fetch_page, is_subject
from ..db.resource import Resource
from ..db.tables import runs
from ..db.tables import trials as trial_table
from ..pool.tables import workers
from ..pool.workers import any_alive

Ending = Literal["finished", "interrupted", "failed"]
Status = Literal["running", Ending]

SILENCE_LIMIT = timedelta(minutes=30)
"""A run that stores nothing for this long counts as interrupted, until it stores something again."""


@dataclass(frozen=True)
class Run:
    id: int
    workload: Workload
    target: Target
    source: Source
    status: Status
    versions: Mapping[str, str]
    budget: int
    counts: SpaceCounts | None
    """None unless the run lived to report them."""
    trial_count: int
    error: str | None
    host: str
    started_at: datetime
    ended_at: datetime | None
    method: Method | None = None


class Runs(Resource):
    worker_id: int | None = None
    """Of this process, if it sends heartbeats."""

    def begin(
        self,
        workload: Workload,
        target: Target,
        source: Source,
        versions: Mapping[str, str],
        budget: int,
        method: Method | None = None,
        fresh: bool = False,
    ) -> int:
        with self._database.writing() as connection:
            _mark_abandoned(connection)
            moment = now()
            statement = insert(runs).values(
                **rows.subject_values(workload, target, source),
                method=method,
                status="running",
                versions=dict(versions),
                budget=budget,
                fresh=fresh,
                trial_count=0,
                host=socket.gethostname(),
                pid=os.getpid(),
                worker_id=self.worker_id,
                start_revision=current_revision(connection, target.chip),
                started_at=moment,
                alive_at=moment,
            )
            return int(connection.execute(statement.returning(runs.c.id)).scalar_one())

    def add_trials(self, run_id: int, trials: Sequence[Trial]) -> None:
        """Store all of them or none. With no trials, this only says that the run is alive.

        A champion whose config is among them with a wrong output is retired.
        """
        moment = now()
        values = [{**rows.trial_values(trial), "run_id": run_id, "created_at": moment} for trial in trials]
        revived = case((runs.c.ended_at.is_(None), "running"), else_=runs.c.status)
        with self._database.writing() as connection:
            _change(connection, run_id, status=revived, trial_count=runs.c.trial_count + len(values))
            if values:
                connection.execute(insert(trial_table), values)
                retire_wrong(connection, run_id, trials)

    def end(self, run_id: int, status: Ending, counts: SpaceCounts, error: str | None = None) -> None:
        with self._database.writing() as connection:
            _change(connection, run_id, status=status, counts=counts.to_json(), error=error, ended_at=now())

    def interrupt_own(self) -> None:
        """Mark the runs that this worker could not end, because the database was away."""
        own = update(runs).where(runs.c.status == "running", runs.c.worker_id == self.worker_id)
        with self._database.writing() as connection:
            connection.execute(own.values(status="interrupted"))

    def began_fresh(
        self, workload: Workload, target: Target, source: Source, method: Method | None, since: datetime
    ) -> bool:
        same = runs.c.method.is_not_distinct_from(method)
        query = select(runs.c.id).where(is_subject(runs, workload, target, source), same, runs.c.fresh)
        with self._database.reading() as connection:
            return connection.scalar(query.where(runs.c.started_at >= since)) is not None

    def search_trials(
        self, workload: Workload, target: Target, source: Source, method: Method | None
    ) -> list[Trial]:
        """The search trials on exactly this workload, target, source and method, oldest first.

        They begin with the latest fresh run. A wrong output whose ban was lifted is left out.
        """
        same = (
            is_subject(runs, workload, target, source),
            runs.c.method.is_not_distinct_from(method),
        )
        first = select(func.coalesce(func.max(runs.c.id), 0)).where(*same, runs.c.fresh).correlate(None)
        query = (
            select(trial_table)
            .join(runs)
            .where(*same, runs.c.id >= first.scalar_subquery(), trial_table.c.phase == "search")
        )
        with self._database.reading() as connection:
            lifted = read_lifted(connection, workload, target)
            found = connection.execute(query.order_by(trial_table.c.id)).mappings()
            return [
                rows.read_trial(row)
                for row in found
                if not (row["cause"] == "wrong_output" and Config(row["config"]) in lifted)
            ]

    def last_status(self, workload: Workload, target: Target, source: Source) -> Status | None:
        return next(iter(self.last_statuses(workload, target, source, 1)), None)

    def last_statuses(self, workload: Workload, target: Target, source: Source, count: int) -> list[Status]:
        """Newest first."""
        return [run.status for run in self._newest(is_subject(runs, workload, target, source), count)]

    def get(self, run_id: int) -> Run | None:
        return next(iter(self._newest(runs.c.id == run_id, 1)), None)

    def page(
        self, only: Filter = EVERYTHING, window: Window = FIRST_PAGE, status: Status | None = None
    ) -> Page[Run]:
        """Newest first."""
        query = select(runs).where(*only.conditions(runs)).order_by(runs.c.id.desc())
        with self._database.reading() as connection:
            abandoned = _abandoned(connection)
            if status == "interrupted":
                query = query.where((runs.c.status == status) | runs.c.id.in_(abandoned))
            elif status:
                query = query.where(runs.c.status == status, runs.c.id.not_in(abandoned))
            return fetch_page(connection, query, window, lambda row: _read(row, abandoned))

    def _newest(self, condition: Any, count: int) -> list[Run]:
        query = select(runs).where(condition).order_by(runs.c.id.desc()).limit(count)
        with self._database.reading() as connection:
            abandoned = _abandoned(connection)
            return [_read(row, abandoned) for row in connection.execute(query).mappings()]


def search_method(connection: Connection, *conditions: ColumnElement[bool]) -> Method | None:
    """Of the latest of these runs whose search timed anything. A champion may have been timed again since."""
    trial = trial_table.c
    timed = select(trial.id).where(trial.run_id == runs.c.id, trial.phase == "search", trial.time_us > 0)
    query = select(runs.c.method).where(*conditions, timed.exists()).order_by(runs.c.id.desc())
    method: Method | None = connection.scalar(query.limit(1))
    return method


def _change(connection: Connection, run_id: int, **values: Any) -> None:
    if not connection.execute(
        update(runs).where(runs.c.id == run_id).values(alive_at=now(), **values)
    ).rowcount:
        raise InputError(f"there is no run {run_id}")


def _mark_abandoned(connection: Connection) -> None:
    if abandoned := _abandoned(connection):
        # A row that another process holds is being marked, or is alive after all.
        unclaimed = select(runs.c.id).where(runs.c.id.in_(abandoned), runs.c.status == "running")
        claimed = unclaimed.with_for_update(skip_locked=True)
        connection.execute(update(runs).where(runs.c.id.in_(claimed)).values(status="interrupted"))


def _abandoned(connection: Connection) -> list[int]:
    """Runs stored as running that have gone silent, or whose worker or process on this host has gone."""
    run = runs.c
    lost = run.worker_id.is_not(None) & ~any_alive(shared_now(connection), workers.c.id == run.worker_id)
    query = select(run.id, run.host, run.pid, run.alive_at, lost.label("lost")).where(run.status == "running")
    host, too_old = socket.gethostname(), now() - SILENCE_LIMIT
    return [
        one.id
        for one in connection.execute(query)
        if one.lost or one.alive_at < too_old or (one.host == host and not _process_exists(one.pid))
    ]


def _process_exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _read(row: RowMapping, abandoned: Collection[int]) -> Run:
    status = "interrupted" if row["id"] in abandoned else row["status"]
    return rows.from_row(Run, row, status=status, counts=row["counts"] and SpaceCounts(**row["counts"]))
