"""Runs, trials, champions with their history, and each chip's revision."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _create(table: str, *columns: sa.Column[Any], **references: str) -> None:
    op.create_table(
        table,
        *_required(ID, "id"),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{table}"),
        *(
            sa.ForeignKeyConstraint([column], [f"{other}.id"], name=f"fk_{table}_{column}")
            for column, other in references.items()
        ),
    )


def _subject() -> list[sa.Column[Any]]:
    return [
        *_required(sa.Text, "workload_key", "op", "dtype"),
        *_required(sa.BigInteger, "row_count", "width"),
        *_required(sa.JSON, "attrs"),
        *_required(sa.Text, "target_key", "chip", "triton"),
        *_optional(sa.Text, "cann", "compiler"),
        *_required(sa.Text, "kernel_hash", "source"),
    ]


def _result() -> list[sa.Column[Any]]:
    return [
        *_required(sa.JSON, "config", "default_config"),
        *_required(sa.Double, "time_us"),
        *_optional(sa.Double, "default_time_us", "vendor_time_us", "host_time_us", "vendor_host_time_us"),
        *_optional(sa.BigInteger, "min_bytes"),
        *_required(sa.JSON, "samples_us", "verdict"),
        *_optional(sa.JSON, "pipe_utilisation"),
    ]


def upgrade() -> None:
    _create(
        "runs",
        *_subject(),
        *_required(sa.Text, "status", "host"),
        *_required(sa.Integer, "pid"),
        *_required(sa.BigInteger, "budget", "trial_count", "start_revision"),
        *_required(MOMENT, "started_at", "alive_at"),
        *_optional(MOMENT, "ended_at"),
        *_required(sa.JSON, "versions"),
        *_optional(sa.JSON, "counts"),
        *_optional(sa.Text, "error"),
    )
    op.create_index("ix_runs_subject", "runs", ["workload_key", "target_key", "source", "id"])
    for column in ("chip", "op", "status"):
        op.create_index(f"ix_runs_{column}", "runs", [column, "id"])

    _create(
        "trials",
        *_required(ID, "run_id"),
        *_required(sa.Text, "phase"),
        *_optional(sa.Double, "time_us"),
        *_optional(sa.Text, "cause", "detail"),
        *_required(sa.JSON, "config", "samples_us", "verdict"),
        *_required(MOMENT, "created_at"),
        run_id="runs",
    )
    op.create_index("ix_trials_run", "trials", ["run_id", "id"])

    _create(
        "champions",
        *_subject(),
        *_required(sa.Text, "family_key"),
        *_required(sa.BigInteger, "revision"),
        *_optional(ID, "run_id"),
        *_required(MOMENT, "created_at", "updated_at"),
        *_result(),
        run_id="runs",
    )
    op.create_index(
        "uq_champions_subject", "champions", ["workload_key", "target_key", "source"], unique=True
    )
    op.create_index("ix_champions_family", "champions", ["chip", "family_key", "row_count"])
    op.create_index("ix_champions_revision", "champions", ["chip", "revision"])
    op.create_index("ix_champions_op", "champions", ["op", "chip", "source", "dtype"])

    _create(
        "champion_events",
        *_required(ID, "champion_id"),
        *_optional(ID, "run_id"),
        *_required(sa.Text, "kind"),
        *_required(MOMENT, "created_at"),
        *_result(),
        champion_id="champions",
        run_id="runs",
    )
    op.create_index("ix_champion_events_champion", "champion_events", ["champion_id", "id"])

    op.create_table(
        "chip_revisions",
        *_required(sa.Text, "chip"),
        *_required(sa.BigInteger, "revision"),
        *_required(MOMENT, "changed_at"),
        sa.PrimaryKeyConstraint("chip", name="pk_chip_revisions"),
    )
