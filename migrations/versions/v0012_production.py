"""Demand by model, client target and what ran, with a weight that decays; and the posts already counted."""

import math
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

MOMENT = sa.DateTime(timezone=True)
MEAN_LIFE_SECONDS = 2 * 86400 / math.log(2)


def upgrade() -> None:
    for name in ("model", "triton", "cann", "compiler", "kernel_hash", "ran", "why"):
        op.add_column("demand", sa.Column(name, sa.Text))
    op.add_column("demand", sa.Column("origin_key", sa.Text, nullable=False, server_default=""))
    op.add_column("demand", sa.Column("log_weight", sa.Double, nullable=False, server_default="0"))
    op.drop_index("uq_demand_workload", "demand")
    op.create_index("uq_demand_origin", "demand", ["workload_key", "chip", "origin_key"], unique=True)
    _weigh()

    op.create_table(
        "demand_senders",
        sa.Column("sender", sa.Text, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("last_seen_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("sender", name="pk_demand_senders"),
    )
    op.create_index("ix_demand_senders_last_seen_at", "demand_senders", ["last_seen_at"])


def _weigh() -> None:
    """As if each workload's calls had come evenly between its first report and its last."""
    moments = (sa.column(name, MOMENT) for name in ("first_seen_at", "last_seen_at"))
    demand = sa.table("demand", sa.column("id"), sa.column("calls"), *moments, sa.column("log_weight"))
    connection, weights = op.get_bind(), []
    for row in connection.execute(sa.select(demand)).all():
        first, last = _lives(row.first_seen_at), _lives(row.last_seen_at)
        left = -math.expm1(first - last) / (last - first) if last > first else 1
        weights.append({"row": row.id, "weight": math.log(max(row.calls, 1) * left) + last})
    if weights:
        update = demand.update().where(demand.c.id == sa.bindparam("row"))
        connection.execute(update.values(log_weight=sa.bindparam("weight")), weights)


def _lives(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / MEAN_LIFE_SECONDS
