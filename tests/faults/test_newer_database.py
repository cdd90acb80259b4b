import sqlite3
from contextlib import closing

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.profiles import launch, write_profile
from tests.support.records import CHIP, store_champion
from tiletune.store import open_store

WORKLOAD = "rms_norm --shape 64x1024"
COMMANDS = [
    *(f"{name} {WORKLOAD}" for name in ("tune", "bench", "pin", "unpin", "rollback", "history")),
    f"pin {WORKLOAD} --measure",
    "tune --demand",
    "import op_summary.csv",
    f"export --chip {CHIP} -o snapshot.json",
    "serve --port 0",
    "migrate",
    "worker --backend offline",
    "worker-health",
    "nightly --backend offline",
    "nightly --backend offline --last",
    "doctor --backend cuda",
    "move-db newer/tiletune.db --to {postgres}",
]


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_every_command_refuses_it_and_changes_no_byte(
    tiletune, use_backend, tmp_path, monkeypatch, postgres_url, journal
):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "newer" / "tiletune.db"
    path.parent.mkdir()
    monkeypatch.setenv("TILETUNE_DATABASE_URL", f"sqlite:///{path}")
    with open_store() as store:
        store_champion(store)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
        connection.execute(f"PRAGMA journal_mode = {journal}")
    write_profile(tmp_path / "op_summary.csv", [launch("SoftmaxV2", "fp16:8,64", "fp16:8,64")])
    use_backend(FakeBackend())
    before = path.read_bytes()

    for command in COMMANDS:
        result = tiletune(*command.format(postgres=postgres_url).split())
        assert (result.status, "from a newer release" in result.out + result.err) == (1, True), command
        assert {one: one.read_bytes() for one in path.parent.iterdir()} == {path: before}, command
    assert not (tmp_path / "snapshot.json").exists()
