"""Record what this release stores: python -m tests.compatibility.record_release VERSION"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from fastapi.testclient import TestClient

from tests.compatibility import record_pool
from tiletune.api.app import create_app
from tiletune.settings import Settings
from tiletune.tuner.suite import load_suite

CHIP = "Ascend910B3"
SUITE = """version = 1

[[workloads]]
op = "rms_norm"
dtypes = ["fp16", "bf16"]
shapes = ["64x256"]

[[workloads]]
op = "layer_norm_fwd_1pass"
shapes = ["32x100"]
attrs = { ngroups = 2, gate = "after_norm", has_bias = false }
"""
DEMAND = {
    "chip": CHIP,
    "workloads": [{"op": "softmax", "dtype": "fp32", "shape": [8, 128], "attrs": {}, "calls": 9}],
}
LISTS = ("champions", "runs", "demand", "nightly", "nightly/1/steps", "runs/1/trials", "champions/1/history")


def client_of(database):
    return TestClient(create_app(Settings(database_url=f"sqlite:///{database}")), base_url="http://127.0.0.1")


def main():
    folder = Path(__file__).with_name("releases") / sys.argv[1]
    folder.mkdir(parents=True)
    suite = folder / "suite.toml"
    suite.write_text(SUITE)
    with tempfile.TemporaryDirectory() as scratch:
        database = Path(scratch, "tiletune.db")
        with client_of(database) as client:
            client.post("/v1/demand", json=DEMAND).raise_for_status()
        offline = ["--backend", "offline", "--chip", CHIP, "--trials", "3"]
        for arguments in (
            ["tune", "--suite", suite, *offline],
            ["pin", "--id", "1", "--note", "held for a release"],
            ["nightly", *offline],
            ["export", "--chip", CHIP, "-o", folder / "snapshot.json"],
        ):
            settings = {"TILETUNE_DATABASE_URL": f"sqlite:///{database}"}
            subprocess.run(
                [sys.executable, "-m", "tiletune", *arguments], env=os.environ | settings, check=True
            )
        with contextlib.closing(sqlite3.connect(database)) as connection, connection:
            connection.execute("UPDATE runs SET host = 'example'")
            connection.execute("UPDATE workers SET host = 'example'")
            (folder / "database.sql").write_text("\n".join(connection.iterdump()) + "\n")
        with client_of(database) as client:
            replies = {path: client.get(f"/v1/{path}").raise_for_status().json() for path in LISTS}
    expected = {"suite": [workload.key for workload in load_suite(suite)], "replies": replies}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    record_pool.record(folder / "pool")


if __name__ == "__main__":
    main()
