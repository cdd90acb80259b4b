"""The tables of demand. Every change here needs a migration."""

from sqlalchemy import BigInteger, Column, Double, Index, Table

from ..db.columns import AnyText, Id, Json, Moment
from ..db.tables import metadata, workload_columns

EVERY_CHIP = ""
"""Stands for a profile that named no chip, since NULLs never collide in a unique index."""

demand = Table(
    "demand",
    metadata,
    Column("id", Id, primary_key=True),
    Column("chip", AnyText, nullable=False),
    *workload_columns(),
    Column("calls", BigInteger, nullable=False),
    # The calls that a profile timed, and their time in all.
    Column("profiled_calls", BigInteger, nullable=False),
    Column("profiled_us", Double, nullable=False),
    # One call's cost where no profile gave one.
    Column("nominal_us", Double, nullable=False),
    Column("first_seen_at", Moment, nullable=False),
    Column("last_seen_at", Moment, nullable=False),
    Index("uq_demand_workload", "workload_key", "chip", unique=True),
)

demand_imports = Table(
    "demand_imports",
    metadata,
    Column("id", Id, primary_key=True),
    Column("fingerprint", AnyText, nullable=False),
    Column("chip", AnyText, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("created_at", Moment, nullable=False),
    Index("ix_demand_imports_fingerprint", "fingerprint"),
)

config_failures = Table(
    "config_failures",
    metadata,
    Column("id", Id, primary_key=True),
    Column("chip", AnyText, nullable=False),
    *workload_columns(),
    # A hash, because an index entry's size is limited.
    Column("config_hash", AnyText, nullable=False),
    Column("config", Json, nullable=False),
    Column("reason", AnyText, nullable=False),
    Column("reports", BigInteger, nullable=False),
    Column("first_seen_at", Moment, nullable=False),
    Column("last_seen_at", Moment, nullable=False),
    Index("uq_config_failures_config", "workload_key", "chip", "config_hash", unique=True),
)
