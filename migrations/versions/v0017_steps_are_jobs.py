"""A nightly step is a job that belongs to a night.

The workers are stopped for an upgrade, so whatever is stored as running waits again, with no failure counted.
The queue is emptied: the first worker puts each waiting job on it again.
"""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_KEPT = (
    "nightly_id, workload_key, op, dtype, row_count, width, attrs, other_rows, reason, stage, detail, "
    "failures, broken_worker_id, result"
)


def upgrade() -> None:
    connection = op.get_bind()
    for column in (
        sa.Column("reason", sa.Text),
        sa.Column("stage", sa.Integer),
        sa.Column("detail", sa.Text),
        sa.Column("other_rows", sa.JSON),
        sa.Column("ticket_id", sa.BigInteger),
        sa.Column("held", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("seconds", sa.Double, nullable=False, server_default="0"),
    ):
        op.add_column("jobs", column)
    if connection.dialect.name == "sqlite":
        last_attempt = "(julianday(ended_at) - julianday(started_at)) * 86400"
    else:
        last_attempt = "extract(epoch FROM ended_at - started_at)"
    op.execute(f"UPDATE jobs SET seconds = {last_attempt} WHERE ended_at > started_at")
    of_night = "SELECT used_seconds FROM nightly_runs night WHERE night.id = jobs.nightly_id"
    op.execute(f"UPDATE jobs SET seconds = ({of_night}) WHERE nightly_id IS NOT NULL")
    op.execute("UPDATE nightly_steps SET seconds = 0 WHERE status = 'running'")
    op.execute(
        f"INSERT INTO jobs ({_KEPT}, status, error, seconds, worker_id, started_at, attempts, "
        "chip, backend, trials, created_at, toolchain, fresh, merge_key, submissions) "
        f"SELECT {_KEPT}, step.status, step.error, seconds, step.worker_id, step.started_at, "
        "CASE WHEN step.started_at IS NULL THEN 0 ELSE 1 END, "
        "chip, backend, trials, night.started_at, '{}', false, '', 1 "
        "FROM nightly_steps step JOIN nightly_runs night ON night.id = nightly_id ORDER BY step.id"
    )
    op.execute("UPDATE jobs SET status = 'waiting' WHERE status = 'running'")
    op.drop_table("nightly_steps")
    op.drop_index("ix_jobs_nightly", "jobs")
    op.create_index("ix_jobs_nightly", "jobs", ["nightly_id", "status", "stage", "id"])
    op.create_index("ix_jobs_reason", "jobs", ["reason", "id"])
    op.create_index("ix_jobs_held", "jobs", ["held", "worker_id"])
    if sa.inspect(connection).has_table("procrastinate_tiletune_migrations"):
        op.execute("DELETE FROM procrastinate_jobs")
