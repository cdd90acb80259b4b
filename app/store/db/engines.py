"""From a database URL to an engine that is set up for several processes."""

import json
import math
import sqlite3
import time
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry, NullPool, QueuePool

from ...core.errors import HostError, InputError, quoted

_FORMS = "use sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"
_POSTGRES_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "30000", "application_name": "tiletune"}
# PostgreSQL refuses NaN in JSON, so SQLite must not take it either.
_to_json = partial(json.dumps, allow_nan=False, separators=(",", ":"))


def parse_url(text: str) -> URL:
    """No error repeats the text, which may hold a password."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"the database URL cannot be read; {_FORMS}") from None
    backend = url.get_backend_name().lower()
    if backend == "sqlite":
        if url.host or url.username or url.database in (None, "", ":memory:"):
            raise InputError(
                "the database URL names no file; use sqlite:///relative.db or sqlite:////absolute.db"
            )
        try:
            return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
        except RuntimeError:
            raise InputError(f"the database file {quoted(url.database)} is in no known home folder") from None
    if backend in ("postgresql", "postgres"):
        if "@" in f"{url.host}{url.database}":
            raise InputError("the database URL has more than one @; write an @ in the password as %40")
        return url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    raise InputError(f"the database URL is for {quoted(backend)}, which is not supported; {_FORMS}")


def describe(url: URL) -> str:
    """The database's name for messages, without the password or the options, which may hold one."""
    if url.drivername == "sqlite":
        return str(url.database)
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))


def postgres_engine(url: URL, lock_seconds: float) -> Engine:
    try:
        engine = create_engine(url, pool_pre_ping=True, json_serializer=_to_json)
    except ImportError as error:
        raise HostError(f"PostgreSQL needs a driver: pip install 'tiletune[postgres]' ({error})") from None
    except ArgumentError as error:
        raise InputError(f"the database URL cannot be used: {error}") from None

    # Many rows go in one statement. In the middle of psycopg's pipeline, a session does not count as idle.
    engine.dialect.use_insertmanyvalues_wo_returning = True
    # A stopped process loses its locks well before those who wait for them give up.
    idle = f"SET LOCAL idle_in_transaction_session_timeout = {int(max(lock_seconds / 3, 1) * 1000)}"
    waits = f"SET LOCAL lock_timeout = {int(lock_seconds * 1000)}"

    @event.listens_for(engine, "begin")
    def limit_locks(connection: Connection) -> None:
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql(f"{idle}; {waits}" if writes else idle)

    return engine


def sqlite_engine(url: URL, lock_seconds: float, keep_open: bool) -> Engine:
    """Without `keep_open`, an idle process holds no write-ahead log, for about 1 ms more a transaction.

    SQLite would apply a log that is held to whatever file is put in this one's place, and a file that is
    moved away would lack its latest commits.
    """
    path = Path(str(url.database))
    mode = "rwc"

    def connect() -> sqlite3.Connection:
        # Only the first connection may create the file: a lost one must not come back empty.
        nonlocal mode
        uri = f"{path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            uri, timeout=lock_seconds, uri=True, isolation_level=None, check_same_thread=False
        )
        mode = "rw"
        connection.execute("PRAGMA foreign_keys = ON")
        # SQLite has these only if it was built with them.
        connection.create_function("exp", 1, math.exp, deterministic=True)
        connection.create_function("ln", 1, math.log, deterministic=True)
        return connection

    pool = QueuePool if keep_open else NullPool
    engine = create_engine(url, creator=connect, poolclass=pool, json_serializer=_to_json)

    @event.listens_for(engine, "checkout")
    def follow_the_file(_connection: Any, entry: ConnectionPoolEntry, _proxy: Any) -> None:
        # An open connection would go on using a file that was deleted or replaced.
        try:
            inode = path.stat().st_ino
        except OSError as error:
            raise DisconnectionError from error
        if entry.info.setdefault("inode", inode) != inode:
            raise DisconnectionError

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that turns into a writer fails at once if it must wait, so writers lock first.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def use_write_ahead_log(connection: Connection, lock_seconds: float) -> None:
    """Let SQLite's readers and its writer work side by side. The file remembers this."""
    give_up = time.monotonic() + lock_seconds
    while True:
        try:
            connection.connection.cursor().execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            # The switch does not honour the busy timeout.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.02)
