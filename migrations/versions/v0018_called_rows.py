"""Demand keeps the least and the most rows that were called, and savings get a table."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

AMOUNTS = ("default_us", "champion_us", "log_calls", "log_default_us", "log_champion_us")


def upgrade() -> None:
    for name in ("least_rows", "most_rows"):
        op.add_column("demand", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.execute("UPDATE demand SET least_rows = row_count, most_rows = row_count")

    op.create_table(
        "savings",
        *(sa.Column(name, sa.Text, nullable=False) for name in ("chip", "model", "basis")),
        sa.Column("calls", sa.Double, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False, server_default="0") for name in AMOUNTS),
        sa.Column("last_seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("chip", "model", "basis", name="pk_savings"),
    )
    # Nothing says which champions these calls ran, so only their number is kept.
    op.execute(
        "INSERT INTO savings (chip, model, basis, calls, last_seen_at) "
        "SELECT chip, coalesce(model, ''), 'earlier', sum(calls), max(last_seen_at) FROM demand "
        "WHERE ran IN ('measured', 'estimate') GROUP BY chip, coalesce(model, '')"
    )
