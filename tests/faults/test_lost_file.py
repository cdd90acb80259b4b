"""The SQLite file is taken from under a running server, while another process has been writing to it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.records import CHIP, make_champion, make_trial, make_workload, store_champion
from tests.support.server import running_server
from tiletune.store import open_store

BEST = f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=64x1024"


def tuned(path, BT, others=0):
    with open_store(f"sqlite:///{path}") as store:
        for rows in range(64, 65 + others):
            store_champion(
                store, make_champion(make_workload(shape=(rows, 1024)), BT=BT), [make_trial()] * 20
            )
    return path


def contents(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return connection.execute("SELECT count(*) FROM trials").fetchone()[0]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tiletune.db"


def served(server):
    best, snapshot = server.client.get(BEST), server.client.get(f"/v1/snapshot?chip={CHIP}")
    assert best.status_code == snapshot.status_code == server.client.get("/healthz").status_code == 200
    return best.json()["config"]["BT"], len(snapshot.json()["champions"])


def test_a_server_follows_a_file_that_is_replaced_moved_away_or_deleted(path, tmp_path):
    backup = tuned(tmp_path / "backup.db", BT=2, others=5)
    with running_server(f"sqlite:///{path}") as server:
        tuned(path, BT=3, others=1)
        assert served(server) == (3, 2)

        shutil.copy(backup, tmp_path / "copy.db").replace(path)
        assert served(server) == (2, 6)
        assert contents(path) == 120

        tuned(path, BT=5)
        assert served(server) == (5, 6)
        aside = path.rename(tmp_path / "aside.db")
        for address in (BEST, "/healthz", "/v1/runs", "/"):
            reply = server.client.get(address)
            assert (reply.status_code, "No such file" in reply.text) == (503, True)
        assert contents(aside) == 140

        tuned(path, BT=6)
        assert served(server) == (6, 1)
        path.unlink()
        tuned(path, BT=7, others=2)
        assert served(server) == (7, 3)

        shutil.copy(backup, path)
        assert served(server) == (2, 6)
        assert "Traceback" not in server.log.read_text()
    assert contents(path) == 120
