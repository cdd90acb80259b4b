"""One queue: each waiting job and nightly step has exactly one Procrastinate job.

The workers are stopped for an upgrade, so whatever is stored as running waits again, with no failure counted.
"""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    connection = op.get_bind()
    op.execute(
        "UPDATE runs SET status = 'interrupted' WHERE status = 'running' AND EXISTS (SELECT 1 FROM workers "
        "WHERE host = runs.host AND pid = runs.pid AND started_at <= runs.started_at)"
    )
    op.execute("UPDATE jobs SET status = 'waiting' WHERE status = 'running'")
    op.execute("UPDATE nightly_steps SET status = 'waiting', seconds = 0 WHERE status = 'running'")
    if sa.inspect(connection).has_table("procrastinate_jobs"):
        _fill_queue(connection)

    key = "INTEGER" if connection.dialect.name == "sqlite" else "BIGINT"
    for table, column in (
        ("jobs", "broken_worker_id"),
        ("nightly_runs", "worker_id"),
        ("nightly_steps", "worker_id"),
        ("nightly_steps", "broken_worker_id"),
    ):
        # Alembic cannot add a column with a foreign key on SQLite, though SQLite can.
        op.execute(f"ALTER TABLE {table} ADD COLUMN {column} {key} REFERENCES workers (id)")
    op.execute(f"ALTER TABLE runs ADD COLUMN worker_id {key}")
    op.add_column("workers", sa.Column("in_pool", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("nightly_steps", sa.Column("failures", sa.Integer, nullable=False, server_default="0"))
    op.drop_column("jobs", "ticket_id")
    op.drop_column("nightly_runs", "expires_at")


def _fill_queue(connection: sa.Connection) -> None:
    """The queue could lack a job's row, or hold one that was out of date."""
    op.execute(
        "DELETE FROM procrastinate_jobs WHERE status <> 'todo' OR NOT EXISTS (SELECT 1 FROM jobs "
        "WHERE ticket_id = procrastinate_jobs.id AND status = 'waiting' AND nightly_id IS NULL)"
    )
    missing = sa.text(
        "SELECT * FROM jobs WHERE status = 'waiting' AND nightly_id IS NULL "
        "AND NOT EXISTS (SELECT 1 FROM procrastinate_jobs WHERE id = ticket_id) ORDER BY id"
    )
    defer = sa.text(
        "INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, args, scheduled_at) "
        "SELECT :queue, 'tiletune.job', LEAST(attempts, 1), merge_key, jsonb_build_object('job_id', id), "
        "not_before FROM jobs WHERE id = :id"
    )
    for job in connection.execute(missing).all():
        digest = hashlib.sha256(json.dumps([job.chip, job.toolchain], sort_keys=True).encode()).hexdigest()
        connection.execute(defer, {"queue": f"{job.backend}-{digest[:24]}", "id": job.id})
    op.execute(
        "INSERT INTO procrastinate_jobs (queue_name, task_name, args) "
        "SELECT 'nightly-' || nightly_id || '-' || reason, 'tiletune.step', "
        "jsonb_build_object('step_id', id) FROM nightly_steps WHERE status = 'waiting' "
        "AND nightly_id IN (SELECT nightly_id FROM jobs WHERE status = 'waiting') ORDER BY id"
    )
