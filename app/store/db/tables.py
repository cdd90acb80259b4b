"""The tables of runs, trials and champions. Every change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    false,
)

from ...core.results import ESTIMATE, OTHER_TIMES
from .columns import AnyText, Id, Json, Moment

# Named constraints can be altered later, on SQLite too.
metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
    }
)


def workload_columns() -> list[Column[Any]]:
    return [
        Column("workload_key", AnyText, nullable=False),
        Column("op", AnyText, nullable=False),
        Column("dtype", AnyText, nullable=False),
        Column("row_count", BigInteger, nullable=False),
        Column("width", BigInteger, nullable=False),
        Column("attrs", Json, nullable=False),
    ]


def subject_columns() -> list[Column[Any]]:
    """What was tuned, under which conditions, and how it was timed."""
    return [
        *workload_columns(),
        # The five columns after it as one value, since NULLs never collide in a unique index.
        Column("target_key", AnyText, nullable=False),
        Column("chip", AnyText, nullable=False),
        Column("triton", AnyText, nullable=False),
        Column("cann", AnyText),
        Column("compiler", AnyText),
        Column("kernel_hash", AnyText, nullable=False),
        Column("source", AnyText, nullable=False),
    ]


def result_columns() -> list[Column[Any]]:
    """A champion's config and its race. History holds all of it, so any past champion can be restored."""
    return [
        Column("config", Json, nullable=False),
        Column("time_us", Double, nullable=False),
        Column("default_config", Json, nullable=False),
        *(Column(name, Double) for name in OTHER_TIMES),
        Column("min_bytes", BigInteger),
        Column("samples_us", Json, nullable=False),
        Column("verdict", Json, nullable=False),
        Column("pipe_utilisation", Json),
        # Not part of a champion's key: a race by the other method replaces its times.
        Column("method", AnyText),
        Column("min_rows", BigInteger, nullable=False),
        Column("max_rows", BigInteger, nullable=False),
        Column("diagnoses", Json),
    ]


runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    *subject_columns(),
    Column("method", AnyText),
    Column("status", AnyText, nullable=False),
    Column("versions", Json, nullable=False),
    Column("budget", BigInteger, nullable=False),
    # It searched anew, so the trials of the runs before it no longer count.
    Column("fresh", Boolean, nullable=False, server_default=false()),
    Column("counts", Json),
    # Kept here so that no page has to count trials.
    Column("trial_count", BigInteger, nullable=False),
    Column("error", AnyText),
    Column("host", AnyText, nullable=False),
    Column("pid", Integer, nullable=False),
    # Set if its process sends heartbeats.
    Column("worker_id", Id),
    # The chip's revision when the run began, which tells the champions that appeared meanwhile.
    Column("start_revision", BigInteger, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("alive_at", Moment, nullable=False),
    Column("ended_at", Moment),
    Index("ix_runs_subject", "workload_key", "target_key", "source", "id"),
    Index("ix_runs_chip", "chip", "id"),
    Index("ix_runs_op", "op", "id"),
    Index("ix_runs_status", "status", "id"),
)

trials = Table(
    "trials",
    metadata,
    Column("id", Id, primary_key=True),
    Column("run_id", Id, ForeignKey("runs.id"), nullable=False),
    Column("phase", AnyText, nullable=False),
    Column("config", Json, nullable=False),
    Column("time_us", Double),
    Column("samples_us", Json, nullable=False),
    Column("cause", AnyText),
    Column("detail", AnyText),
    Column("verdict", Json, nullable=False),
    Column("created_at", Moment, nullable=False),
    Index("ix_trials_run", "run_id", "id"),
)

champions = Table(
    "champions",
    metadata,
    Column("id", Id, primary_key=True),
    *subject_columns(),
    # The workload's key without its row count: where a nearest match is sought.
    Column("family_key", AnyText, nullable=False),
    # The chip's revision at this row's last change.
    Column("revision", BigInteger, nullable=False),
    Column("run_id", Id, ForeignKey("runs.id")),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("pinned", Boolean, nullable=False, server_default=false()),
    # Its config gave a wrong output, or waits for a new check. The row stays for its history.
    Column("retired", Boolean, nullable=False, server_default=false()),
    *result_columns(),
    Index("uq_champions_subject", "workload_key", "target_key", "source", unique=True),
    Index("ix_champions_family", "chip", "family_key", "row_count"),
    Index("ix_champions_revision", "chip", "revision"),
    Index("ix_champions_op", "op", "chip", "source", "dtype", "retired"),
    # Without an index on a foreign key, pruning would scan the table for each row that it deletes.
    Index("ix_champions_run", "run_id"),
)
IS_SERVED = ~champions.c.retired
IS_ESTIMATE = champions.c.source == ESTIMATE

champion_events = Table(
    "champion_events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("champion_id", Id, ForeignKey("champions.id"), nullable=False),
    Column("run_id", Id, ForeignKey("runs.id")),
    Column("kind", AnyText, nullable=False),
    Column("note", AnyText),
    Column("created_at", Moment, nullable=False),
    *result_columns(),
    Index("ix_champion_events_champion", "champion_id", "id"),
    Index("ix_champion_events_run", "run_id"),
)

bans = Table(
    "bans",
    metadata,
    Column("id", Id, primary_key=True),
    Column("family_key", AnyText, nullable=False),
    Column("target_key", AnyText, nullable=False),
    Column("config", Json, nullable=False),
    Column("detail", AnyText, nullable=False),
    Column("run_id", Id, ForeignKey("runs.id"), nullable=False),
    Column("created_at", Moment, nullable=False),
    # Set once an administrator has lifted it, with the reason.
    Column("lifted_at", Moment),
    Column("note", AnyText),
    Index("ix_bans_family", "family_key", "target_key"),
)

chip_revisions = Table(
    "chip_revisions",
    metadata,
    Column("chip", AnyText, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("changed_at", Moment, nullable=False),
)
