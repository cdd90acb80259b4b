"""A throwaway PostgreSQL, made from the installed server binaries."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self, binaries, folder):
        self.binaries, self.folder, self.port = binaries, folder, free_port()
        self._numbers = itertools.count()
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._run(
            "initdb", "--username=tiletune", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )
        with (folder / "data" / "postgresql.conf").open("a") as conf:
            conf.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
            # A zone other than UTC shows up code that assumes one.
            conf.write("fsync = off\nshared_buffers = 32MB\ntimezone = 'UTC-8'\n")

    @property
    def running(self):
        return (self.folder / "data" / "postmaster.pid").exists()

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def url(self, database):
        return f"postgresql://tiletune@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        """The URL of a new database, which is empty by default."""
        import psycopg

        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self.binaries / program, "--pgdata", self.folder / "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._account)
        assert done.returncode == 0, done.stdout + done.stderr


def _binaries():
    on_path = shutil.which("initdb")
    packaged = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *Path("/usr").glob("pgsql-*/bin/initdb")]
    initdb = Path(on_path).resolve() if on_path else max(packaged, default=None)
    return initdb and initdb.parent


@contextmanager
def running_postgres():
    """Skips the test where PostgreSQL is not installed, except in CI, where that is a failure."""
    binaries = _binaries()
    if not (binaries and find_spec("psycopg")):
        give_up = pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip
        give_up("needs PostgreSQL's server binaries (initdb, pg_ctl) and the `postgres` extra")
    # Not under pytest's own folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="tiletune-postgres-") as folder:
        server = Postgres(binaries, Path(folder))
        try:
            server.start()
            yield server
        finally:
            if server.running:
                server.stop("immediate")
