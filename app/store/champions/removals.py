"""Says that champions were deleted. An index that reads only the rows that changed would not see that."""

from sqlalchemy import BigInteger, Column, Connection, Table, select

from ..db.columns import AnyText
from ..db.database import upsert
from ..db.tables import metadata
from .revisions import next_revision

champion_removals = Table(
    "champion_removals",
    metadata,
    Column("chip", AnyText, primary_key=True),
    # The chip's revision at the latest deletion.
    Column("revision", BigInteger, nullable=False),
)


def note_removal(connection: Connection, chip: str) -> None:
    """Call in the transaction that deletes them."""
    latest = {"revision": next_revision(connection, chip)}
    statement = upsert(connection, champion_removals).values(chip=chip, **latest)
    connection.execute(statement.on_conflict_do_update(index_elements=["chip"], set_=latest))


def removed_after(connection: Connection, chip: str, revision: int) -> bool:
    column = champion_removals.c
    return bool(connection.scalar(select(column.chip).where(column.chip == chip, column.revision > revision)))
