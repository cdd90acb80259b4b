"""A chip's champions as a snapshot."""

import hashlib
from dataclasses import dataclass
from typing import Any

from sqlalchemy import RowMapping, select

from ..core import snapshot
from . import rows
from .database import Database
from .revisions import Revision
from .tables import champions, chip_revisions

_SUBJECT = ("op", "dtype", "row_count", "width", "attrs", "source")
_TARGET = ("chip", "triton", "cann", "compiler", "kernel_hash")


@dataclass(frozen=True)
class EncodedSnapshot:
    revision: str
    data: bytes
    champions: int
    estimates: int
    """How many of the champions were not measured."""


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, chip: str) -> EncodedSnapshot:
        """The champions and their revision come from one moment of the database."""
        columns = (champions.c[name] for name in (*_SUBJECT, *_TARGET, "config", *snapshot.TIMES))
        query = (
            select(*columns)
            .where(champions.c.chip == chip)
            .order_by(champions.c.pinned, champions.c.revision)
        )
        with self._database.reading() as connection:
            counter = connection.execute(select(chip_revisions).where(chip_revisions.c.chip == chip)).first()
            found = connection.execute(query).mappings().all()
        revision = revision_name(chip, Revision(counter.revision, counter.changed_at) if counter else None)
        estimates = sum(row["source"] == "estimate" for row in found)
        data = snapshot.encode(chip, revision, map(_entry, found))
        return EncodedSnapshot(revision, data, len(found), estimates)


def revision_name(chip: str, revision: Revision | None) -> str:
    """A database that was restored or made anew repeats the numbers, but not the moments."""
    number, moment = (revision.number, revision.changed_at.isoformat()) if revision else (0, "")
    digest = hashlib.sha256(f"{snapshot.VERSION} {chip} {moment}".encode()).hexdigest()
    return f"{number}-{digest[:16]}"


def _entry(row: RowMapping) -> dict[str, Any]:
    return {
        **rows.read_workload(row).to_json(),
        "chip": row["chip"],
        "target": {name: row[name] for name in _TARGET},
        **{name: row[name] for name in ("source", "config", *snapshot.TIMES)},
    }
