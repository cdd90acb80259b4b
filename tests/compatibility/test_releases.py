"""What each release stored still opens whole."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest

from tests.compatibility.record_release import CHIP, client_of
from tiletune.core.workload import Workload
from tiletune.runtime import Dispatcher
from tiletune.tuner.suite import load_suite

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def expected(release):
    """Without today's rates, which fall with the clock."""

    def lasting(fields):
        return {name: value for name, value in fields.items() if not name.startswith("daily_")}

    return json.loads((release / "expected.json").read_text(), object_hook=lasting)


def cut_to(recorded, present):
    """`present` without the fields that later releases have added."""
    if isinstance(recorded, dict) and isinstance(present, dict):
        return {key: cut_to(recorded[key], value) for key, value in present.items() if key in recorded}
    if isinstance(recorded, list) and isinstance(present, list) and len(recorded) == len(present):
        return [cut_to(*pair) for pair in zip(recorded, present, strict=True)]
    return present


def test_the_database(release, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((release / "database.sql").read_text())
    with client_of(tmp_path / "old.db") as client:
        for path, reply in expected(release)["replies"].items():
            assert reply["items"]
            assert cut_to(reply, client.get(f"/v1/{path}").json()) == reply
        assert client.get("/").status_code == 200


def test_the_snapshot(release, monkeypatch):
    champions = expected(release)["replies"]["champions"]["items"]
    # As on a host that still runs that release's kernels.
    hashes = {champion["op"]: champion["target"]["kernel_hash"] for champion in champions}
    monkeypatch.setattr("tiletune.runtime.table._hash_or_fault", lambda op: (hashes[op], False))
    with Dispatcher(
        CHIP, snapshot=release / "snapshot.json", allow_estimates=True, allow_stale=True
    ) as dispatcher:
        for one in champions:
            assert (
                dispatcher.lookup(one["op"], one["dtype"], tuple(one["shape"]), **one["attrs"])
                == one["config"]
            )
        assert dispatcher.problems == []


def test_the_suite_and_the_spelling_of_its_workloads(release):
    workloads = load_suite(release / "suite.toml")
    assert [workload.key for workload in workloads] == expected(release)["suite"]
    champions = expected(release)["replies"]["champions"]["items"]
    assert set(workloads) <= {
        Workload.create(one["op"], one["dtype"], one["shape"], one["attrs"]) for one in champions
    }
