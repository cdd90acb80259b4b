"""Older rows get what their readers used to fill in: ranges, methods, and the endings of nights."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    with op.batch_alter_table("nightly_steps") as steps:
        steps.drop_index("ix_nightly_steps_job")
        steps.drop_column("job_id")
    stored = sa.MetaData()
    names = ["champion_events", "jobs", "nightly_steps"]
    stored.reflect(op.get_bind(), only=names)
    _give_ranges(stored)
    _rewrite(stored.tables["jobs"].c.result, _with_method)
    _rewrite(stored.tables["nightly_steps"].c.result, _with_method)
    _rewrite(stored.tables["nightly_runs"].c.report, _whole_report)
    _end_failed_nights(stored)


def _give_ranges(stored: sa.MetaData) -> None:
    """The cautious range that a champion without one has been served for."""
    champions, events = stored.tables["champions"], stored.tables["champion_events"]
    for table, source in ((champions, champions), (events, events.join(champions))):
        query = sa.select(*table.c["id", "time_us", "default_time_us"], champions.c.row_count)
        ranges = {}
        for row in op.get_bind().execute(query.select_from(source).where(table.c.max_rows == 0)):
            lead = row.default_time_us / row.time_us if row.time_us and row.default_time_us else 1.0
            reach = min(max(lead * 1.10, 1.0), 2.0)
            ranges[row.id] = math.ceil(row.row_count / reach), row.row_count * math.floor(reach)
        _set_ranges(table, ranges)


def _set_ranges(table: sa.Table, ranges: dict[int, tuple[int, int]]) -> None:
    if values := [{"row": key, "min_rows": first, "max_rows": last} for key, (first, last) in ranges.items()]:
        op.get_bind().execute(table.update().where(table.c.id == sa.bindparam("row")), values)


def _rewrite(column: sa.Column[Any], change: Callable[[Any], Any]) -> None:
    connection, table = op.get_bind(), column.table
    for key, old in connection.execute(sa.select(table.c.id, column).where(column.is_not(None))).all():
        if old and (new := change(old)) != old:
            connection.execute(table.update().where(table.c.id == key).values({column: new}))


def _with_method(timed: Any) -> Any:
    """Until schema 0006, every msprof time was by `op`."""
    if not timed or "source" not in timed:
        return timed
    return {**timed, "method": timed.get("method") or ("op" if timed["source"] == "msprof" else None)}


def _whole_report(report: dict[str, Any]) -> dict[str, Any]:
    steps = {
        name: [{"other_rows": [], **step, "result": _with_method(step["result"])} for step in report[name]]
        for name in ("tuned", "problems")
    }
    regressions = [_with_method(one) for one in report["regressions"]]
    added = {name: report.get(name, []) for name in ("other_toolchains", "left_out")}
    return {**report, **added, **steps, "regressions": regressions}


def _end_failed_nights(stored: sa.MetaData) -> None:
    """Until schema 0009 a night had a job for each device. Those could fail, and one success was enough."""
    jobs, nights, steps = (stored.tables[name] for name in ("jobs", "nightly_runs", "nightly_steps"))
    own = jobs.c.nightly_id == nights.c.id
    error = sa.select(sa.func.max(jobs.c.error)).where(own, jobs.c.status == "failed").scalar_subquery()
    failed = nights.update().where(
        nights.c.status == "running",
        sa.exists().where(own, jobs.c.status == "failed"),
        ~sa.exists().where(own, jobs.c.status.not_in(("failed", "cancelled"))),
    )
    failed = failed.values(status="failed", error=error, ended_at=datetime.now(UTC))
    ended = op.get_bind().scalars(failed.returning(nights.c.id)).all()
    left = steps.c.nightly_id.in_(ended), steps.c.status.in_(("waiting", "running"))
    op.execute(steps.update().where(*left).values(status="deferred", seconds=0))
