"""Demand, the profiles imported into it, and configs that failed on clients."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

MOMENT = sa.DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _create(table: str, *columns: sa.Column[Any]) -> None:
    number = _required(sa.BigInteger().with_variant(sa.Integer(), "sqlite"), "id")
    op.create_table(table, *number, *columns, sa.PrimaryKeyConstraint("id", name=f"pk_{table}"))


def upgrade() -> None:
    _create(
        "demand",
        *_required(sa.Text, "chip", "workload_key", "op", "dtype"),
        *_required(sa.BigInteger, "row_count", "width", "calls", "profiled_calls"),
        *_required(sa.JSON, "attrs"),
        *_required(sa.Double, "profiled_us", "nominal_us"),
        *_required(MOMENT, "first_seen_at", "last_seen_at"),
    )
    op.create_index("uq_demand_workload", "demand", ["workload_key", "chip"], unique=True)

    _create(
        "demand_imports", *_required(sa.Text, "fingerprint", "chip", "name"), *_required(MOMENT, "created_at")
    )
    op.create_index("ix_demand_imports_fingerprint", "demand_imports", ["fingerprint"])

    _create(
        "config_failures",
        *_required(sa.Text, "chip", "workload_key", "op", "dtype", "config_hash", "reason"),
        *_required(sa.BigInteger, "row_count", "width", "reports"),
        *_required(sa.JSON, "attrs", "config"),
        *_required(MOMENT, "first_seen_at", "last_seen_at"),
    )
    op.create_index(
        "uq_config_failures_config", "config_failures", ["workload_key", "chip", "config_hash"], unique=True
    )
