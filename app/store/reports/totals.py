"""How many of each thing the database holds, for metrics. No query here touches the trials."""

from typing import Any

from sqlalchemy import ColumnElement, func, select

from ..db.resource import Resource
from ..db.tables import IS_SERVED, champions
from ..pool.tables import IS_LISTED, jobs, nightly_runs, regressions

Tally = dict[tuple[str, ...], Any]
"""A figure for each combination of labels that occurs."""


class Totals(Resource):
    def tallies(self) -> dict[str, Tally]:
        """By the name of each one's gauge."""
        with self._database.reading() as connection:

            def tally(figure: ColumnElement[Any], labels: list[Any], *only: ColumnElement[bool]) -> Tally:
                found = connection.execute(select(figure, *labels).where(*only).group_by(*labels))
                return {tuple(row[1:]): row[0] for row in found}

            champion, slow, night, job = champions.c, regressions.c, nightly_runs.c, jobs.c
            return {
                "champions": tally(func.count(), [champion.chip, champion.source], IS_SERVED),
                "pinned_champions": tally(func.count(), [champion.chip, champion.source], champion.pinned),
                "open_regressions": tally(func.count(), [slow.chip, slow.source], slow.closed_at.is_(None)),
                "jobs": tally(func.count(), [job.chip, job.backend, job.status], IS_LISTED),
                "oldest_waiting_job_timestamp_seconds": tally(
                    func.min(job.created_at), [job.chip, job.backend], IS_LISTED, job.status == "waiting"
                ),
                "last_nightly_timestamp_seconds": tally(
                    func.max(night.ended_at), [night.chip, night.backend], night.status == "finished"
                ),
            }
