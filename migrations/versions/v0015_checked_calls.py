"""Posts get a place of their own, bans can be lifted, and users' champions wait for a new check."""

import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

_NOTE = "an earlier release checked it for fewer properties of a call, so it waits for a new tuning"


def upgrade() -> None:
    op.add_column(
        "recorded_calls", sa.Column("checked", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("recorded_calls", sa.Column("posted", sa.Text))
    op.add_column("recorded_calls", sa.Column("in_use", sa.Text))
    op.add_column("bans", sa.Column("lifted_at", sa.DateTime(timezone=True)))
    op.add_column("bans", sa.Column("note", sa.Text))
    stored = sa.MetaData()
    stored.reflect(op.get_bind(), only=["champion_events", "chip_revisions", "recorded_calls"])
    _mark_as_posted(stored.tables["recorded_calls"])
    _withdraw(stored)


def _mark_as_posted(calls: sa.Table) -> None:
    """Any post could replace a description, so each may be a client's."""
    connection = op.get_bind()
    values = [
        {"row": key, "description": json.dumps({**json.loads(text), "posted": True}, separators=(",", ":"))}
        for key, text in connection.execute(sa.select(calls.c.id, calls.c.description)).all()
    ]
    if values:
        connection.execute(calls.update().where(calls.c.id == sa.bindparam("row")), values)


def _withdraw(stored: sa.MetaData) -> None:
    """Retired ones too, or a rollback would serve their earlier configs.

    They keep their pins, so that they do not expire.
    """
    champions, events, counters = (
        stored.tables[name] for name in ("champions", "champion_events", "chip_revisions")
    )
    moment = datetime.now(UTC)
    users = champions.c.op.in_(sa.select(stored.tables["recorded_calls"].c.op))
    changed = counters.c.chip.in_(sa.select(champions.c.chip).where(users))
    op.execute(counters.update().where(changed).values(revision=counters.c.revision + 1, changed_at=moment))
    event = {name: champions.c[name] for name in events.c.keys() if name in champions.c and name != "id"}  # noqa: SIM118
    given = {"kind": "withdrawn", "note": _NOTE, "created_at": moment}
    values = {
        **event,
        **{name: sa.literal(value, events.c[name].type) for name, value in given.items()},
        "champion_id": champions.c.id,
    }
    query = sa.select(*values.values()).where(users).order_by(champions.c.id)
    op.execute(events.insert().from_select(list(values), query))
    latest = sa.select(counters.c.revision).where(counters.c.chip == champions.c.chip).scalar_subquery()
    op.execute(champions.update().where(users).values(retired=True, revision=latest, updated_at=moment))
