"""What the plan of a night needs to know of earlier nights and of imported profiles."""

from datetime import datetime

from sqlalchemy import select, tuple_

from ...core.results import Source
from ...core.target import Target
from ...core.workload import Workload
from ..db import rows
from ..db.queries import Window
from ..db.resource import Resource
from ..db.tables import workload_columns
from ..demand.tables import EVERY_CHIP, demand
from ..pool.nightly import Nightly
from ..pool.nightly_steps import Step, read_step
from ..pool.tables import IS_STEP, jobs
from ..pool.workers import Environment


class Planning(Resource):
    def profiled(self, chip: str) -> list[Workload]:
        query = select(*(demand.c[one.name] for one in workload_columns()))
        query = query.where(demand.c.chip.in_([chip, EVERY_CHIP]))
        return self._all(
            query.where((demand.c.profiled_calls > 0) | (demand.c.chip == EVERY_CHIP)), rows.read_workload
        )

    def was_tuned(self, workload: Workload, target: Target, source: Source, since: datetime) -> bool:
        """By a night's step. A user's function may have got its champion under another key."""
        step = jobs.c
        done = step.workload_key == workload.key, step.status == "done", step.reason != "retime"
        query = select(step.nightly_id).where(*done, step.started_at > since)
        nights = map(Nightly(self._database).get, self._all(query, lambda row: row["nightly_id"]))
        hosts = (night.environment for night in nights if night)
        return (target.chip, target.toolchain, source) in (
            (one.chip, one.toolchain, one.source) for one in hosts
        )

    def troubled_steps(self, environment: Environment, nights: int) -> list[Step]:
        """The last nights' ended steps on each operator and width where one went wrong, oldest first."""
        latest = Nightly(self._database).page(Window(nights), environment.chip, environment.backend)
        step = jobs.c
        recent = step.nightly_id.in_([one.id for one in latest.items if one.environment == environment])
        troubled = select(step.op, step.width).where(recent, IS_STEP, step.error.is_not(None))
        query = select(jobs).where(
            IS_STEP,
            recent,
            step.status.in_(("done", "failed", "skipped")),
            tuple_(step.op, step.width).in_(troubled.correlate(None)),
        )
        return self._all(query.order_by(step.nightly_id, step.id), read_step)
