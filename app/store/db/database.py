"""Transactions, and database failures as errors that a user can act on."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from ...core.errors import HostError
from . import engines, schema

_FULL_DISK_BYTES = 1 << 16


class Database:
    """An open database whose schema is this release's."""

    def __init__(self, url: str, lock_seconds: float, keep_open: bool = True) -> None:
        self.url = engines.parse_url(url)
        self.name = engines.describe(self.url)
        """Safe to show."""
        self.is_sqlite = self.url.drivername == "sqlite"
        if self.is_sqlite:
            self._engine = self._reader = engines.sqlite_engine(self.url, lock_seconds, keep_open)
        else:
            self._engine = engines.postgres_engine(self.url, lock_seconds)
            self._reader = self._engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self._engine.execution_options(writes=True)
        try:
            self._prepare(lock_seconds)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that sees one moment of the database and waits for no writer."""
        with self._explained(), self._reader.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is committed on leaving, or rolled back on an exception."""
        with self._explained(), self._writer.begin() as connection:
            yield connection

    def check(self) -> None:
        """Raise `HostError` unless the database answers and still has this release's schema."""
        if not self._is_current():
            raise HostError(
                f"database {self.name} has an older schema or none; restart tiletune to migrate it"
            )

    def close(self) -> None:
        self._engine.dispose()

    def _is_current(self) -> bool:
        with self.reading() as connection:
            return schema.is_current(connection, self.name)

    def _prepare(self, lock_seconds: float) -> None:
        # First, so that nothing is written to a database from a newer release.
        current = self._is_current()
        if self.is_sqlite:
            with self.reading() as connection:
                engines.use_write_ahead_log(connection, lock_seconds)
        if not current:
            with self.writing() as connection:
                schema.upgrade(connection, self.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            raise HostError(f"database {self.name}: {self._cause(error.orig)}") from error
        except sqlite3.Error as error:
            raise HostError(f"database {self.name}: {self._cause(error)}") from error
        except PoolTimeout as error:
            raise HostError(f"database {self.name}: every connection is busy") from error

    def _cause(self, error: BaseException | None) -> str:
        code, path = getattr(error, "sqlite_errorname", ""), Path(self.name)
        if code.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")):
            with suppress(OSError):
                if shutil.disk_usage(path.parent).free < _FULL_DISK_BYTES:
                    return f"{error} (the disk is full)"
        if code == "SQLITE_CANTOPEN":
            try:
                (path if path.parent.is_dir() else path.parent).open("rb").close()
            except OSError as reason:
                return f"{error} ({reason.strerror}: {reason.filename})"
        return str(error).strip().partition("\n")[0]


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`, on either database."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
