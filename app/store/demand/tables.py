"""The tables of demand. Every change here needs a migration."""

from sqlalchemy import BigInteger, Column, Double, Index, Table

from ..db.columns import AnyText, Id, Json, Moment
from ..db.tables import metadata, workload_columns

EVERY_CHIP = ""
"""Stands for a profile that named no chip, since NULLs never collide in a unique index."""
ORIGIN = ("model", "triton", "cann", "compiler", "kernel_hash", "ran", "why")

demand = Table(
    "demand",
    metadata,
    Column("id", Id, primary_key=True),
    Column("chip", AnyText, nullable=False),
    *workload_columns(),
    # A hash of the seven columns after it, or empty if they all are. Each is NULL where nobody said.
    Column("origin_key", AnyText, nullable=False, server_default=""),
    *(Column(name, AnyText) for name in ORIGIN),
    # Of the calls. A client counts all row counts around a power of two under that one.
    *(Column(name, BigInteger, nullable=False, server_default="0") for name in ("least_rows", "most_rows")),
    Column("calls", BigInteger, nullable=False),
    # See `decay.py`.
    Column("log_weight", Double, nullable=False, server_default="0"),
    # The calls that a profile timed, and their time in all.
    Column("profiled_calls", BigInteger, nullable=False),
    Column("profiled_us", Double, nullable=False),
    # One call's cost where no profile gave one.
    Column("nominal_us", Double, nullable=False),
    Column("first_seen_at", Moment, nullable=False),
    Column("last_seen_at", Moment, nullable=False),
    Index("uq_demand_origin", "workload_key", "chip", "origin_key", unique=True),
)

savings = Table(
    "savings",
    metadata,
    Column("chip", AnyText, primary_key=True),
    # Empty for the processes that name none.
    Column("model", AnyText, primary_key=True),
    Column("basis", AnyText, primary_key=True),
    Column("calls", Double, nullable=False),
    # What the calls would have taken, and what they took. Then the three sums as weights that fade.
    *(
        Column(name, Double, nullable=False, server_default="0")
        for name in ("default_us", "champion_us", "log_calls", "log_default_us", "log_champion_us")
    ),
    Column("last_seen_at", Moment, nullable=False),
)

demand_senders = Table(
    "demand_senders",
    metadata,
    Column("sender", AnyText, primary_key=True),
    # Of its latest post that was counted.
    Column("sequence", BigInteger, nullable=False),
    Column("last_seen_at", Moment, nullable=False),
    Index("ix_demand_senders_last_seen_at", "last_seen_at"),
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
