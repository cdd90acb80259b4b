"""What was tuned near a workload, for a search to start from. Every query reads a bounded number of rows."""

import math
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Double, RowMapping, case, cast, select

from ...core.config import Config
from ...core.results import Source, is_estimate
from ...core.target import Target
from ...core.workload import Workload
from ..db import rows
from ..db.queries import equalities
from ..db.resource import Resource
from ..db.tables import champions, runs, trials
from .runs import search_method

MAX_NEIGHBOURS = 4
MAX_TRIALS = 120
"""For each neighbour."""
_SHORTLIST = 200
_MAX_RUNS = 200
_MAX_DISTANCE = 8.0


@dataclass(frozen=True)
class Neighbour:
    workload: Workload
    target: Target
    source: Source
    times_us: dict[Config, float | None]
    """All by one method. None for a config that overflowed the UB."""


class Neighbours(Resource):
    def nearest(self, workload: Workload, target: Target, source: Source) -> list[Neighbour]:
        """The search trials behind the operator's nearest other champions, nearest first."""
        column = champions.c
        own = (workload.key, rows.target_key(target), source)
        query = select(
            *(column[name] for name in rows.subject_values(workload, target, source)), column.id
        ).where(column.op == workload.op)
        # The database narrows them down by shape; it has no logarithm to weigh the rest with.
        width, height = _ratio(column.width, workload.width), _ratio(column.row_count, workload.rows)
        query = query.order_by(width * width * width * height, column.chip != target.chip, column.id.desc())
        with self._database.reading() as connection:
            scored = [
                (_distance(row, workload, target), row)
                for row in connection.execute(query.limit(_SHORTLIST)).mappings()
                if (row["workload_key"], row["target_key"], row["source"]) != own
            ]
            scored.sort(key=lambda pair: pair[0])
            return [_read(connection, row) for far, row in scored[:MAX_NEIGHBOURS] if far <= _MAX_DISTANCE]


def _ratio(column: Any, wanted: int) -> Any:
    stored = cast(column, Double)
    return case((stored > wanted, stored / wanted), else_=float(wanted) / stored)


def _distance(row: RowMapping, workload: Workload, target: Target) -> float:
    """In doublings of the width, which decides what fits far more than the row count does."""
    return float(
        abs(math.log2(row["width"] / workload.width))
        + abs(math.log2(row["row_count"] / workload.rows)) / 3
        + 0.25 * (row["target_key"] != rows.target_key(target))
        + 0.5 * (row["chip"] != target.chip)
        + 0.5 * (row["dtype"] != workload.dtype)
        + 1.0 * (row["attrs"] != dict(workload.attrs))
        + 2.0 * is_estimate(row["source"])
        # An NPU and a GPU share little but the names of their parameters.
        + (math.inf if row["chip"].startswith("Ascend") != target.chip.startswith("Ascend") else 0)
    )


def _read(connection: Connection, row: RowMapping) -> Neighbour:
    subject = [runs.c[name] == row[name] for name in ("workload_key", "target_key", "source")]
    subject += equalities(runs, method=search_method(connection, *subject))
    their_runs = select(runs.c.id).where(*subject).order_by(runs.c.id.desc()).limit(_MAX_RUNS)
    query = select(trials.c.config, trials.c.time_us).where(
        trials.c.run_id.in_(their_runs),
        trials.c.phase == "search",
        trials.c.time_us.is_not(None) | (trials.c.cause == "ub_overflow"),
    )
    latest = connection.execute(query.order_by(trials.c.id.desc()).limit(MAX_TRIALS)).all()
    times = {Config(config): time_us for config, time_us in reversed(latest)}
    return Neighbour(rows.read_workload(row), rows.read_target(row), row["source"], times)
