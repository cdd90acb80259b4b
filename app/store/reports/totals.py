"""How many of each thing the database holds, for metrics. No query here touches the trials."""

from typing import Any

from sqlalchemy import ColumnElement, Subquery, func, select

from ..db.resource import Resource
from ..db.tables import IS_SERVED, champions
from ..pool.jobs import shown_jobs
from ..pool.tables import nightly_runs, regressions

Tally = dict[tuple[str, ...], Any]
"""A figure for each combination of labels that occurs."""


class Totals(Resource):
    def champions(self) -> Tally:
        """By chip and source."""
        return self._tally(func.count(), [champions.c.chip, champions.c.source], IS_SERVED)

    def pinned_champions(self) -> Tally:
        """By chip and source."""
        return self._tally(func.count(), [champions.c.chip, champions.c.source], champions.c.pinned)

    def jobs(self) -> Tally:
        """By chip, backend and status."""
        job = self._jobs().c
        return self._tally(func.count(), [job.chip, job.backend, job.status])

    def oldest_waiting_job(self) -> Tally:
        """When it was submitted, by chip and backend."""
        job = self._jobs().c
        return self._tally(func.min(job.created_at), [job.chip, job.backend], job.status == "waiting")

    def open_regressions(self) -> Tally:
        """By chip and source."""
        column = regressions.c
        return self._tally(func.count(), [column.chip, column.source], column.closed_at.is_(None))

    def last_finished_night(self) -> Tally:
        """When it ended, by chip and backend."""
        column = nightly_runs.c
        return self._tally(
            func.max(column.ended_at), [column.chip, column.backend], column.status == "finished"
        )

    def _jobs(self) -> Subquery:
        with self._database.reading() as connection:
            return shown_jobs(connection)

    def _tally(
        self, figure: ColumnElement[Any], labels: list[ColumnElement[Any]], *conditions: ColumnElement[bool]
    ) -> Tally:
        with self._database.reading() as connection:
            found = connection.execute(select(figure, *labels).where(*conditions).group_by(*labels))
            return {tuple(row[1:]): row[0] for row in found}
