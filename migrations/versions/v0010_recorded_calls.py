"""The descriptions of calls of users' decorated functions."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "recorded_calls",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("workload_key", "op", "dtype")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("row_count", "width")),
        sa.Column("attrs", sa.JSON, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_recorded_calls"),
    )
    op.create_index("uq_recorded_calls_workload", "recorded_calls", ["workload_key"], unique=True)
    op.create_index("ix_recorded_calls_op", "recorded_calls", ["op", "width"])
