"""The tables of workers, jobs, nightly runs and regressions. Every change here needs a migration."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, false, true

from ..db.columns import AnyText, Id, Json, Moment
from ..db.tables import metadata, workload_columns


def _environment_columns() -> list[Column[Any]]:
    return [
        Column("chip", AnyText, nullable=False),
        Column("backend", AnyText, nullable=False),
        Column("source", AnyText, nullable=False),
        Column("toolchain", Json, nullable=False),
    ]


workers = Table(
    "workers",
    metadata,
    Column("id", Id, primary_key=True),
    *_environment_columns(),
    Column("host", AnyText, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("device", Integer),
    Column("schedule", AnyText),
    # False for a `tiletune nightly`, which is here only to show that it is alive.
    Column("in_pool", Boolean, nullable=False, server_default=true()),
    Column("state", AnyText, nullable=False),
    Column("faults", Integer, nullable=False),
    Column("last_fault", AnyText),
    Column("started_at", Moment, nullable=False),
    Column("alive_at", Moment, nullable=False),
    # Each worker says how long its own silence may last, so that hosts need not agree on it.
    Column("expires_at", Moment, nullable=False),
    Index("ix_workers_alive", "alive_at"),
)

nightly_runs = Table(
    "nightly_runs",
    metadata,
    Column("id", Id, primary_key=True),
    *_environment_columns(),
    Column("status", AnyText, nullable=False),
    # Null for a run that `tiletune nightly` does by itself.
    Column("scheduled_for", Moment),
    # That process. Null for a run on the pool.
    Column("worker_id", Id, ForeignKey("workers.id")),
    Column("budget_seconds", Double, nullable=False),
    Column("step_seconds", Double, nullable=False),
    Column("trials", Integer, nullable=False),
    Column("used_seconds", Double, nullable=False),
    Column("error", AnyText),
    Column("report", Json),
    Column("webhook", AnyText),
    Column("started_at", Moment, nullable=False),
    Column("ended_at", Moment),
    Index("uq_nightly_runs_schedule", "chip", "backend", "scheduled_for", unique=True),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("chip", AnyText, nullable=False),
    Column("backend", AnyText, nullable=False),
    # The versions that a worker must have. Those not named are open.
    Column("toolchain", Json, nullable=False),
    # Null for the job that stands for a whole nightly run on the pool.
    *(Column(column.name, column.type) for column in workload_columns()),
    # Set if it tunes every row count from here to `row_count`.
    Column("min_rows", BigInteger),
    Column("nightly_id", Id, ForeignKey("nightly_runs.id")),
    # These four are set for a step of that run. `stage` is its place in the plan.
    Column("reason", AnyText),
    Column("stage", Integer),
    Column("detail", AnyText),
    Column("other_rows", Json),
    Column("trials", Integer, nullable=False),
    Column("time_budget", Double),
    Column("fresh", Boolean, nullable=False),
    Column("method", AnyText),
    # Equal for duplicates. Not unique: a job may go back to waiting beside one that came meanwhile.
    Column("merge_key", AnyText, nullable=False),
    Column("submissions", Integer, nullable=False),
    Column("status", AnyText, nullable=False),
    # The Procrastinate job that may start its next attempt.
    Column("ticket_id", BigInteger),
    # While an attempt goes on, which it does for a moment after the job is cancelled.
    Column("held", Boolean, nullable=False, server_default=false()),
    Column("seconds", Double, nullable=False, server_default="0"),
    Column("attempts", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("worker_id", Id, ForeignKey("workers.id")),
    # The last worker whose device was found broken after an attempt.
    Column("broken_worker_id", Id, ForeignKey("workers.id")),
    Column("progress", Json),
    Column("result", Json),
    Column("error", AnyText),
    Column("created_at", Moment, nullable=False),
    Column("not_before", Moment),
    Column("started_at", Moment),
    Column("ended_at", Moment),
    Index("ix_jobs_status", "status", "id"),
    Index("ix_jobs_merge", "merge_key", "status"),
    Index("ix_jobs_chip", "chip", "id"),
    Index("ix_jobs_nightly", "nightly_id", "status", "stage", "id"),
    Index("ix_jobs_reason", "reason", "id"),
    Index("ix_jobs_held", "held", "worker_id"),
)

IS_STEP = jobs.c.reason.is_not(None)
IS_LISTED = jobs.c.reason.is_(None)
"""Among the jobs that users see. A step is listed with its night."""

regressions = Table(
    "regressions",
    metadata,
    Column("id", Id, primary_key=True),
    *workload_columns(),
    Column("chip", AnyText, nullable=False),
    Column("source", AnyText, nullable=False),
    Column("method", AnyText),
    Column("champion_id", Id, ForeignKey("champions.id"), nullable=False),
    Column("nightly_id", Id, ForeignKey("nightly_runs.id")),
    Column("config", Json, nullable=False),
    Column("baseline_us", Double, nullable=False),
    Column("baseline_target", Json, nullable=False),
    Column("margin", Double, nullable=False),
    Column("time_us", Double, nullable=False),
    Column("target", Json, nullable=False),
    Column("latest_us", Double, nullable=False),
    # Null while it is the first.
    Column("latest_config", Json),
    Column("unjudged", Integer, nullable=False, server_default="0"),
    Column("resolution", AnyText),
    Column("opened_at", Moment, nullable=False),
    Column("tuned_at", Moment),
    Column("closed_at", Moment),
    Index("ix_regressions_workload", "workload_key", "chip", "source"),
    Index("ix_regressions_chip", "chip", "closed_at"),
)
