"""Procrastinate's tables. It ships SQL scripts, and leaves it to us to know which are due."""

from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection, func, select, text

from ..core.errors import HostError, InputError
from ..store.db.database import Database
from ..store.db.schema import MIGRATION_LOCK

_APPLIED = "procrastinate_tiletune_migrations"


class NoQueue(InputError):
    """The database is SQLite."""


def migrate_queue(database: Database) -> list[str]:
    """Make or update the queue's tables in one transaction, and return the names of the scripts run."""
    if database.is_sqlite:
        raise NoQueue(
            "the job queue needs PostgreSQL, and this database is SQLite. Set TILETUNE_DATABASE_URL to "
            "postgresql://USER:PASSWORD@HOST/DATABASE, or use `tiletune tune` and `tiletune nightly`, "
            "which need no queue"
        )
    if find_spec("procrastinate") is None:
        raise HostError("the job queue needs Procrastinate: pip install 'tiletune[postgres]'")
    shipped = {path.name: path for path in sorted(scripts_folder().glob("migrations/*.sql"))}
    with database.reading() as connection:
        if _exists(connection, _APPLIED) and _applied(connection) >= shipped.keys():
            return []
    with database.writing() as connection:
        connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        scripts: dict[str, str] = {}
        if _exists(connection, _APPLIED):
            applied = _applied(connection)
            scripts = {name: path.read_text() for name, path in shipped.items() if name not in applied}
        elif _exists(connection, "procrastinate_jobs"):
            raise HostError(
                f"database {database.name} has Procrastinate's tables from another program, whose version "
                "is not known; give tiletune a database of its own"
            )
        else:
            from procrastinate.schema import SchemaManager

            connection.exec_driver_sql(f"CREATE TABLE {_APPLIED} (name text PRIMARY KEY)")
            # What `procrastinate schema --read` prints. `--apply` would commit it apart from our record.
            scripts = {"schema.sql": SchemaManager.get_schema()}
        for script in scripts.values():
            connection.exec_driver_sql(script, execution_options={"no_parameters": True})
        record = text(f"INSERT INTO {_APPLIED} VALUES (:name) ON CONFLICT DO NOTHING")
        connection.execute(record, [{"name": name} for name in shipped])
    return list(scripts)


def scripts_folder() -> Path:
    return Path(str(files("procrastinate"))) / "sql"


def _exists(connection: Connection, table: str) -> bool:
    # Not to_regclass, whose cache can miss a table that was made while we waited for the lock.
    query = text("SELECT 1 FROM pg_tables WHERE tablename = :table AND schemaname = current_schema()")
    return connection.scalar(query, {"table": table}) is not None


def _applied(connection: Connection) -> set[str]:
    return set(connection.scalars(text(f"SELECT name FROM {_APPLIED}")))
