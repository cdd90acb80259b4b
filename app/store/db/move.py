"""Copying an SQLite database's contents into PostgreSQL."""

from collections.abc import Callable

from sqlalchemy import JSON, Connection, Table, Text, cast, func, literal, select

from ...core.errors import HostError, InputError
from .database import Database
from .tables import metadata

_ROWS_AT_ONCE = 2000


def move(
    source: Database, target: Database, on_table: Callable[[str, int], object] = lambda *_: None
) -> dict[str, int]:
    """Copy every table with its ids, in one transaction, and return the row counts. `source` is only read."""
    tables = metadata.sorted_tables
    copied = {}
    with source.reading() as reader, target.writing() as writer:
        names = ", ".join(_quoted(writer, table.name) for table in tables)
        writer.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")
        if used := [
            table.name for table in tables if writer.scalar(select(literal(1)).select_from(table).limit(1))
        ]:
            raise InputError(
                f"database {target.name} already holds data (in {', '.join(used)}), and was left untouched; "
                "move into a new database, before any server or worker uses it"
            )
        for table in tables:
            copied[table.name] = _copy(table, reader, writer)
            on_table(table.name, copied[table.name])
        # Last, since a rollback does not take a sequence back.
        for table in tables:
            if (ids := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(_quoted(writer, table.name), ids.name)
                writer.execute(select(func.setval(sequence, func.coalesce(func.max(ids), 0) + 1, False)))
    return copied


def _copy(table: Table, reader: Connection, writer: Connection) -> int:
    import psycopg

    # JSON travels as the text that it is stored as.
    values = [cast(one, Text) if isinstance(one.type, JSON) else one for one in table.columns]
    query = select(*values).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
    names = ", ".join(_quoted(writer, column.name) for column in table.columns)
    cursor = writer.connection.cursor()
    try:
        with cursor.copy(f"COPY {_quoted(writer, table.name)} ({names}) FROM STDIN") as stream:
            for row in reader.execute(query):
                stream.write_row(row)
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise HostError(f"table {table.name} could not be copied, so nothing was moved: {cause}") from error
    return int(cursor.rowcount)


def _quoted(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)
