"""A config that gave a wrong output is banned for its family and target, and its champions are retired."""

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
    for champion in connection.execute(suspects.order_by(champions.c.id)).mappings().all():
        if reason := reasons.get(_key(champion["family_key"], champion)):
            _retire(connection, stored, champion, reason)


def _key(family: str, row: Any) -> tuple[str, str, str]:
    return family, row["target_key"], json.dumps(row["config"], sort_keys=True)


def _retire(connection: sa.Connection, stored: sa.MetaData, champion: Any, reason: str) -> None:
    champions, events, counters = map(
        stored.tables.__getitem__, ("champions", "champion_events", "chip_revisions")
    )
    moment, this = datetime.now(UTC), champions.c.id == champion["id"]
    raised = connection.scalar(
        counters.update()
        .where(counters.c.chip == champion["chip"])
        .values(revision=counters.c.revision + 1, changed_at=moment)
        .returning(counters.c.revision)
    )
    connection.execute(
        champions.update().where(this).values(retired=True, pinned=False, revision=raised, updated_at=moment)
    )
    event = {name: champions.c[name] for name in {one.name for one in events.c} if name in champions.c}
    del event["id"]
    event |= {
        "champion_id": champions.c.id,
        "kind": sa.literal("retired"),
        "note": sa.literal(reason),
        "created_at": champions.c.updated_at,
    }
    connection.execute(events.insert().from_select(list(event), sa.select(*event.values()).where(this)))
