"""Checking a database's schema version, and applying the Alembic migrations."""

import threading
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from ...core.errors import HostError, quoted

MIGRATION_LOCK = int.from_bytes(b"tiletune")
"""The key of PostgreSQL's advisory lock."""

# Alembic keeps the running migration in module globals.
_one_migration = threading.Lock()


def alembic_config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "tiletune.migrations:.")
    return config


@cache
def scripts() -> ScriptDirectory:
    return ScriptDirectory.from_config(alembic_config())


def is_current(connection: Connection, name: str) -> bool:
    """False if there are migrations to apply. A version that we do not know is an error."""
    found = set(MigrationContext.configure(connection).get_current_heads())
    if strange := found - {script.revision for script in scripts().walk_revisions()}:
        raise HostError(
            f"database {name} has schema version {quoted(min(strange))}, from a newer release of tiletune "
            "or from another program, and was left untouched; upgrade tiletune or choose another database"
        )
    return found == set(scripts().get_heads())


def upgrade(connection: Connection, name: str) -> None:
    """Migrate inside the caller's writing transaction, which on SQLite already excludes other writers."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    if not is_current(connection, name):
        with _one_migration:
            command.upgrade(alembic_config(connection), "heads")
