"""A chip's champions as a snapshot."""

import hashlib
import threading
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, RowMapping, select

from ...core import snapshot
from ..db import rows
from ..db.database import Database
from ..db.tables import champions, chip_revisions
from .cursor import Cursor
from .revisions import Revision

_SUBJECT = ("op", "dtype", "row_count", "width", "attrs", "source", "method")
_TARGET = ("chip", "triton", "cann", "compiler", "kernel_hash")


@dataclass(frozen=True)
class EncodedSnapshot:
    revision: str
    data: bytes
    champions: int
    estimates: int
    """How many of the champions were not measured."""


class _Lines:
    """A chip's encoded entries, kept so that a promotion costs one entry's encoding and not all of them."""

    def __init__(self, chip: str) -> None:
        self.cursor = Cursor(chip)
        # By champion, in the order of their last change.
        self.unpinned: dict[int, bytes] = {}
        self.pinned: dict[int, bytes] = {}
        self.estimates: set[int] = set()

    def update(self, connection: Connection) -> None:
        columns = champions.c[("id", "pinned", "retired", *_SUBJECT, *_TARGET, "config", *snapshot.TIMES)]
        query = select(*columns).where(self.cursor.unread()).order_by(champions.c.revision)
        for batch in connection.execute(query.execution_options(yield_per=2000)).mappings().partitions():
            _, *lines, _ = snapshot.encode("", "", map(_entry, batch)).splitlines()
            for row, line in zip(batch, lines, strict=True):
                self.unpinned.pop(row["id"], None)
                self.pinned.pop(row["id"], None)
                if row["retired"]:
                    self.estimates.discard(row["id"])
                    continue
                (self.pinned if row["pinned"] else self.unpinned)[row["id"]] = line.removesuffix(b",")
                if row["source"] == "estimate":
                    self.estimates.add(row["id"])
        self.cursor = Cursor.at_end(connection, self.cursor.chip)

    def encoded(self, revision: str) -> EncodedSnapshot:
        opening, _, closing = snapshot.encode(self.cursor.chip, revision, []).splitlines(keepends=True)
        lines = [*self.unpinned.values(), *self.pinned.values()]
        data = b"".join([opening, b",\n".join(lines), b"\n", closing])
        return EncodedSnapshot(revision, data, len(lines), len(self.estimates))


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._held: dict[str, _Lines] = {}
        self._one_read = threading.Lock()

    def read(self, chip: str) -> EncodedSnapshot:
        """The champions and their revision come from one moment of the database."""
        with self._one_read, self._database.reading() as connection:
            counter = connection.execute(select(chip_revisions).where(chip_revisions.c.chip == chip)).first()
            lines = self._held.pop(chip, None)
            if lines is None or not lines.cursor.holds(connection):
                lines = _Lines(chip)
            lines.update(connection)
            if counter:  # Anyone can make up a GPU's name.
                self._held[chip] = lines
            return lines.encoded(
                revision_name(chip, Revision(counter.revision, counter.changed_at) if counter else None)
            )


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
        **{name: row[name] for name in ("source", "method", "config", *snapshot.TIMES)},
    }
