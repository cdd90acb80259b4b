"""What expiry and pruning need, and nightly steps that tune several row counts."""

from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    starts = op.create_table(
        "expiry_starts",
        sa.Column("chip", sa.Text, nullable=False),
        sa.Column("started_at", moment, nullable=False),
        sa.PrimaryKeyConstraint("chip", name="pk_expiry_starts"),
    )
    # Nobody knows what these chips' clients have used so far.
    chips = sa.select(sa.table("chip_revisions", sa.column("chip")), sa.literal(datetime.now(UTC), moment))
    op.execute(starts.insert().from_select(["chip", "started_at"], chips))
    op.create_table(
        "champion_removals",
        sa.Column("chip", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("chip", name="pk_champion_removals"),
    )
    op.add_column("nightly_steps", sa.Column("other_rows", sa.JSON))
    op.create_index("ix_champions_run", "champions", ["run_id"])
    op.create_index("ix_champion_events_run", "champion_events", ["run_id"])
    op.create_index("ix_nightly_steps_job", "nightly_steps", ["job_id"])
