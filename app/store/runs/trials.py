"""Reading one run's trials. No query here spans runs, so none slows as trials pile up."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from sqlalchemy import select

from ...core.results import Cause, Trial
from ..db.queries import FIRST_PAGE, Page, Window, equalities
from ..db.resource import Resource
from ..db.rows import from_row
from ..db.tables import trials

Phase = Literal["search", "race"]


@dataclass(frozen=True)
class StoredTrial:
    id: int
    run_id: int
    created_at: datetime
    trial: Trial


class Trials(Resource):
    def page(
        self,
        run_id: int,
        window: Window = FIRST_PAGE,
        phase: Phase | None = None,
        cause: Cause | None = None,
        rejected: bool | None = None,
    ) -> Page[StoredTrial]:
        """Oldest first."""
        query = select(trials).where(*equalities(trials, run_id=run_id, phase=phase, cause=cause))
        if rejected is not None:
            query = query.where(trials.c.cause.is_not(None) if rejected else trials.c.cause.is_(None))
        return self._page(query.order_by(trials.c.id), window, partial(from_row, StoredTrial))
