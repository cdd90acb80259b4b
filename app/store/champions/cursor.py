"""Lets a copy of a chip's champions be brought up to date by reading only what changed."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sqlalchemy import ColumnElement, Connection, func, select

from ..db.tables import champion_events, champions


@dataclass(frozen=True)
class Cursor:
    """How far the champions have been read. A new one is before the first."""

    chip: str
    revision: int = -1
    newest_event: tuple[int, datetime] | None = None

    @classmethod
    def at_end(cls, connection: Connection, chip: str) -> Self:
        events = select(champion_events.c.id, champion_events.c.created_at)
        event = connection.execute(events.order_by(champion_events.c.id.desc()).limit(1)).first()
        latest = connection.scalar(select(func.max(champions.c.revision)).where(champions.c.chip == chip))
        return cls(chip, -1 if latest is None else latest, (event.id, event.created_at) if event else None)

    def holds(self, connection: Connection) -> bool:
        """False after a restore or a fresh start, where revision numbers are used again."""
        if self.newest_event is None:
            return False
        event_id, moment = self.newest_event
        query = select(champion_events.c.created_at).where(champion_events.c.id == event_id)
        return bool(connection.scalar(query) == moment)

    def unread(self) -> ColumnElement[bool]:
        return (champions.c.chip == self.chip) & (champions.c.revision > self.revision)
