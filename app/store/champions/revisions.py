"""A counter per chip that moves whenever one of its champions does, so caches can be checked cheaply."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from ..db.columns import now
from ..db.database import upsert
from ..db.tables import chip_revisions


@dataclass(frozen=True)
class Revision:
    number: int
    changed_at: datetime
    """Tells equal numbers apart after a database is restored or made anew."""


def current_revision(connection: Connection, chip: str) -> int:
    return connection.scalar(select(chip_revisions.c.revision).where(chip_revisions.c.chip == chip)) or 0


def lock_chip(connection: Connection, chip: str) -> None:
    """Hold the chip's other writers until the commit. On SQLite, a writer already excludes all others."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(chip, 0))))


def next_revision(connection: Connection, chip: str) -> int:
    """Call before changing a champion. It takes the chip's lock."""
    lock_chip(connection, chip)
    moment = now()
    statement = (
        upsert(connection, chip_revisions)
        .values(chip=chip, revision=1, changed_at=moment)
        .on_conflict_do_update(
            index_elements=["chip"], set_={"revision": chip_revisions.c.revision + 1, "changed_at": moment}
        )
    )
    return int(connection.execute(statement.returning(chip_revisions.c.revision)).scalar_one())
