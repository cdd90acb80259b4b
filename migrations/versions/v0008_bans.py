"""A config that gave a wrong output is banned for its family and target, and its champions are retired.

A regression also keeps the config of its latest time, and counts the times that could not judge it.
"""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    bans = op.create_table(
        "bans",
        sa.Column("id", Id, nullable=False),
        sa.Column("family_key", sa.Text, nullable=False),
        sa.Column("target_key", sa.Text, nullable=False),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("run_id", Id, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_bans"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_bans_run_id"),
    )
    op.create_index("ix_bans_family", "bans", ["family_key", "target_key"])
    op.add_column("regressions", sa.Column("latest_config", sa.JSON))
    op.add_column("regressions", sa.Column("unjudged", sa.Integer, nullable=False, server_default="0"))

    connection, stored = op.get_bind(), sa.MetaData()
    stored.reflect(connection, only=["runs", "trials", "champions", "champion_events", "chip_revisions"])
    runs, trials, champions = (stored.tables[name] for name in ("runs", "trials", "champions"))
    wrong = (
        sa.select(trials, *runs.c["workload_key", "target_key", "row_count", "width"])
        .join(runs)
        .where(trials.c.cause == "wrong_output")
    )
    reasons: dict[tuple[str, str, str], str] = {}
    for trial in connection.execute(wrong.order_by(trials.c.id)).mappings().all():
        shape = f"{trial['row_count']}x{trial['width']}"
        family = trial["workload_key"].replace(f" {shape}", f" Mx{trial['width']}", 1)
        if (key := _key(family, trial)) not in reasons:
            reasons[key] = f"run {trial['run_id']}, on {shape}: wrong_output: {trial['detail']}"
            copied = {name: trial[name] for name in ("target_key", "config", "run_id", "created_at")}
            detail = f"{trial['detail']} (on {shape})"
            connection.execute(bans.insert().values(**copied, family_key=family, detail=detail))

    suspects = sa.select(champions).where(
        ~champions.c.retired, champions.c.family_key.in_(sa.select(bans.c.family_key))
    )
    banned_somewhere = {(family, config) for family, _, config in reasons}
    for champion in connection.execute(suspects.order_by(champions.c.id)).mappings().all():
        family, _, config = key = _key(champion["family_key"], champion)
        if key in reasons:
            _retire(connection, stored, champion, reasons[key])
        elif (family, config) in banned_somewhere:
            _next_revision(connection, stored, champion["chip"])  # Its snapshot entry gains `banned_on`.


def _key(family: str, row: Any) -> tuple[str, str, str]:
    return family, row["target_key"], json.dumps(row["config"], sort_keys=True)


def _next_revision(connection: sa.Connection, stored: sa.MetaData, chip: str) -> Any:
    counters = stored.tables["chip_revisions"]
    return connection.scalar(
        counters.update()
        .where(counters.c.chip == chip)
        .values(revision=counters.c.revision + 1, changed_at=datetime.now(UTC))
        .returning(counters.c.revision)
    )


def _retire(connection: sa.Connection, stored: sa.MetaData, champion: Any, reason: str) -> None:
    champions, events = stored.tables["champions"], stored.tables["champion_events"]
    moment, this = datetime.now(UTC), champions.c.id == champion["id"]
    raised = _next_revision(connection, stored, champion["chip"])
    connection.execute(
        champions.update().where(this).values(retired=True, pinned=False, revision=raised, updated_at=moment)
    )
    event: dict[str, Any] = {one.name: champions.c[one.name] for one in events.c if one.name in champions.c}
    del event["id"]
    event |= {
        "champion_id": champions.c.id,
        "kind": sa.literal("retired"),
        "note": sa.literal(reason),
        "created_at": champions.c.updated_at,
    }
    connection.execute(events.insert().from_select(list(event), sa.select(*event.values()).where(this)))
