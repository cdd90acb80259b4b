"""A workload's served time, night after night, whichever champion and toolchain it came from."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, select

from ...core.results import Champion, Method, Source, method_of
from ...core.target import Target
from ...core.workload import Workload
from ..db import rows
from ..db.database import Database
from ..db.queries import equalities
from ..db.tables import champion_events, champions
from ..pool.tables import regressions
from .records import StoredChampion, read_stored, record
from .revisions import next_revision

_TARGET = ("chip", "triton", "cann", "compiler", "kernel_hash")
_TIMED = ("promoted", "confirmed")
"""The events that bring a new time. The others repeat a stored one."""


@dataclass(frozen=True)
class Timing:
    time_us: float
    target: Target


class Timings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def champions(
        self, chip: str, source: Source, workload: Workload | None = None, retired: bool = False
    ) -> list[StoredChampion]:
        """Of every target, the one that was timed longest ago first."""
        only = equalities(champions, chip=chip, source=source, workload_key=workload and workload.key)
        query = select(champions).where(*only, champions.c.retired == retired).order_by(champions.c.revision)
        with self._database.reading() as connection:
            return [read_stored(row) for row in connection.execute(query).mappings()]

    def recent(
        self, workload: Workload, chip: str, source: Source, limit: int, method: Method | None = None
    ) -> list[Timing]:
        """By one method, oldest first.

        They start anew where an operator accepted a slowdown by that method, or chose another config.
        """
        method = method_of(source, method)
        same = {"workload_key": workload.key, "chip": chip, "source": source}
        event = champion_events.c
        accepted = select(func.max(regressions.c.opened_at)).where(
            *equalities(regressions, **same, method=method, resolution="accepted")
        )
        with self._database.reading() as connection:
            conditions: list[ColumnElement[bool]] = equalities(champions, **same)
            if since := connection.scalar(accepted):
                conditions.append(event.created_at >= since)
            query = (
                select(*event["kind", "config", "time_us", "method"], *champions.c[_TARGET])
                .join_from(champion_events, champions)
                .where(*conditions)
            )
            own = query.with_only_columns(event.id).where(*equalities(champion_events, method=method))
            ids = connection.scalars(own.order_by(event.id.desc()).limit(limit)).all()
            if not ids:
                return []
            # The other method's events are read too: an operator's choice may be among them.
            events = connection.execute(query.where(event.id >= ids[-1]).order_by(event.id)).mappings().all()
        timings: list[Timing] = []
        config = None
        for row in events:
            timing = [Timing(row["time_us"], rows.read_target(row))] if row["method"] == method else []
            if row["kind"] in _TIMED:
                timings += timing
            elif row["config"] != config:
                timings = timing
            config = row["config"]
        return timings

    def methods(
        self, workload: Workload, chip: str, source: Source, since: datetime, limit: int
    ) -> list[Method | None]:
        """Of the workload's latest times since that moment, newest first."""
        event = champion_events.c
        query = (
            select(event.method)
            .join_from(champion_events, champions)
            .where(*equalities(champions, workload_key=workload.key, chip=chip, source=source))
            .where(event.kind.in_(_TIMED), event.created_at >= since)
        )
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(event.id.desc()).limit(limit)))

    def confirm(self, champion_id: int, retimed: Champion) -> bool:
        """Store a champion's new times. False if its config is no longer served.

        The champion keeps its run, which holds the search that found it.
        """
        with self._database.writing() as connection:
            revision = next_revision(connection, retimed.target.chip)
            served = connection.execute(select(champions).where(champions.c.id == champion_id)).one()
            if served.retired or served.config != retimed.config:
                return False
            record(connection, retimed, "confirmed", revision, served.run_id, note="timed again")
            return True
