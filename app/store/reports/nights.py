"""What nightly runs found. A run that reads `finished` only reached its end; these say how it went."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select

from ..champions.regressions import Regression, read_regression
from ..db.resource import Resource
from ..pool.tables import IS_STEP, jobs, nightly_runs, regressions


@dataclass(frozen=True)
class Findings:
    failed_steps: int
    open_ids: frozenset[int]
    """The regressions that were open at its end, whichever run found them. Until then, its own so far."""
    closed_ids: frozenset[int]
    """Those that closed while it ran."""


class NightFindings(Resource):
    def of(self, nightly_ids: Sequence[int]) -> dict[int, Findings]:
        night, step, slow = nightly_runs.c, jobs.c, regressions.c
        failures = select(step.nightly_id, func.count()).where(
            step.nightly_id.in_(nightly_ids), IS_STEP, step.status == "failed"
        )
        found = select(slow.nightly_id, slow.id, slow.resolution).where(slow.nightly_id.in_(nightly_ids))
        reports = select(night.id, night.report).where(night.id.in_(nightly_ids))
        resolutions: dict[int, dict[int, str | None]] = {one: {} for one in nightly_ids}
        with self._database.reading() as connection:
            failed = {row[0]: row[1] for row in connection.execute(failures.group_by(step.nightly_id))}
            for nightly_id, regression_id, resolution in connection.execute(found):
                resolutions[nightly_id][regression_id] = resolution
            for nightly_id, report in connection.execute(reports):
                reported = (report or {}).get("regressions", ())
                resolutions[nightly_id] |= {one["id"]: one["resolution"] for one in reported}
        return {
            nightly_id: Findings(
                failed.get(nightly_id, 0),
                frozenset(one for one, resolution in states.items() if not resolution),
                frozenset(one for one, resolution in states.items() if resolution),
            )
            for nightly_id, states in resolutions.items()
        }

    def regressions(self, ids: Collection[int]) -> list[Regression]:
        """As they stand today, the worst first. Those that were pruned are missing."""
        found = self._all(select(regressions).where(regressions.c.id.in_(ids)), read_regression)
        return sorted(found, key=lambda one: -one.slowdown)
