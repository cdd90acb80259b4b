"""What happened to each champion, and when. Events are only ever added."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from sqlalchemy import select

from ...core.results import Champion
from ..db.queries import FIRST_PAGE, Page, Window
from ..db.resource import Resource
from ..db.rows import from_row
from ..db.tables import champion_events, champions, subject_columns

EventKind = Literal[
    "promoted", "confirmed", "pinned", "unpinned", "rolled_back", "retired", "withdrawn", "unbanned"
]
"""`withdrawn` voids the champion's checks until then. `unbanned` leaves the champion as it is."""
OUT_OF_SERVICE = ("retired", "withdrawn")


@dataclass(frozen=True)
class ChampionEvent:
    id: int
    kind: EventKind
    run_id: int | None
    created_at: datetime
    champion: Champion
    """As it stood after the event."""
    note: str | None = None
    """The person's reason, or the wrong output that retired it."""


class History(Resource):
    def page(self, champion_id: int, window: Window = FIRST_PAGE) -> Page[ChampionEvent]:
        """Newest first."""
        query = (
            select(champion_events, *(champions.c[column.name] for column in subject_columns()))
            .join_from(champion_events, champions)
            .where(champion_events.c.champion_id == champion_id)
            .order_by(champion_events.c.id.desc())
        )
        return self._page(query, window, partial(from_row, ChampionEvent))
