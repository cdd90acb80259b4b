"""Workers, jobs, nightly runs with their steps, and regressions."""

import sqlalchemy as sa
from alembic import op

from tiletune.migrations.versions.v0001_evidence import ID, MOMENT, _create, _optional, _required

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    _create(
        "workers",
        *_required(sa.Text, "chip", "backend", "source", "host", "state"),
        *_required(sa.JSON, "toolchain"),
        *_required(sa.Integer, "pid", "faults"),
        *_optional(sa.Integer, "device"),
        *_optional(sa.Text, "schedule", "last_fault"),
        *_required(MOMENT, "started_at", "alive_at", "expires_at"),
    )
    op.create_index("ix_workers_alive", "workers", ["alive_at"])

    _create(
        "nightly_runs",
        *_required(sa.Text, "chip", "backend", "source", "status"),
        *_required(sa.JSON, "toolchain"),
        *_required(sa.Double, "budget_seconds", "step_seconds", "used_seconds"),
        *_required(sa.Integer, "trials"),
        *_optional(sa.Text, "error", "webhook"),
        *_optional(sa.JSON, "report"),
        *_required(MOMENT, "started_at", "expires_at"),
        *_optional(MOMENT, "scheduled_for", "ended_at"),
    )
    op.create_index(
        "uq_nightly_runs_schedule", "nightly_runs", ["chip", "backend", "scheduled_for"], unique=True
    )

    _create(
        "jobs",
        *_required(sa.Text, "chip", "backend", "merge_key", "status"),
        *_required(sa.JSON, "toolchain"),
        *_optional(sa.Text, "workload_key", "op", "dtype", "error"),
        *_optional(sa.BigInteger, "row_count", "width", "ticket_id"),
        *_optional(sa.JSON, "attrs", "progress", "result"),
        *_optional(ID, "nightly_id", "worker_id"),
        *_required(sa.Integer, "trials", "submissions", "attempts", "failures"),
        *_optional(sa.Double, "time_budget"),
        *_required(sa.Boolean, "fresh"),
        *_required(MOMENT, "created_at"),
        *_optional(MOMENT, "not_before", "started_at", "ended_at"),
        nightly_id="nightly_runs",
        worker_id="workers",
    )
    op.create_index("ix_jobs_status", "jobs", ["status", "id"])
    op.create_index("ix_jobs_merge", "jobs", ["merge_key", "status"])
    op.create_index("ix_jobs_chip", "jobs", ["chip", "id"])
    op.create_index("ix_jobs_nightly", "jobs", ["nightly_id"])

    _create(
        "nightly_steps",
        *_required(ID, "nightly_id"),
        *_required(sa.Text, "workload_key", "op", "dtype", "reason", "detail", "status"),
        *_required(sa.BigInteger, "row_count", "width"),
        *_required(sa.JSON, "attrs"),
        *_required(sa.Integer, "stage"),
        *_optional(ID, "job_id"),
        *_required(sa.Double, "seconds"),
        *_optional(sa.JSON, "result"),
        *_optional(sa.Text, "error"),
        *_optional(MOMENT, "started_at"),
        nightly_id="nightly_runs",
        job_id="jobs",
    )
    op.create_index("ix_nightly_steps_order", "nightly_steps", ["nightly_id", "status", "stage", "id"])

    _create(
        "regressions",
        *_required(sa.Text, "workload_key", "op", "dtype", "chip", "source"),
        *_required(sa.BigInteger, "row_count", "width"),
        *_required(sa.JSON, "attrs", "config", "baseline_target", "target"),
        *_required(ID, "champion_id"),
        *_optional(ID, "nightly_id"),
        *_required(sa.Double, "baseline_us", "margin", "time_us", "latest_us"),
        *_optional(sa.Text, "resolution"),
        *_required(MOMENT, "opened_at"),
        *_optional(MOMENT, "tuned_at", "closed_at"),
        champion_id="champions",
        nightly_id="nightly_runs",
    )
    op.create_index("ix_regressions_workload", "regressions", ["workload_key", "chip", "source"])
    op.create_index("ix_regressions_chip", "regressions", ["chip", "closed_at"])
