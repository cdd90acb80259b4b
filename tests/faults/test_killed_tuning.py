"""`tiletune tune` on the real offline backend: killed, and then run twice at once on the same SQLite file.

`KILL_ROUNDS=20 pytest tests/faults/test_killed_tuning.py` is a long run.
"""

import json
import os
import random
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support.records import CHIP, make_workload
from tests.support.server import TILETUNE
from tests.support.snapshots import eventually
from tiletune.store import open_store

ROUNDS = int(os.environ.get("KILL_ROUNDS", "1"))
COMMAND = [
    *TILETUNE,
    "tune",
    "rms_norm",
    "--shape",
    "8x64",
    "--backend",
    "offline",
    "--trials",
    "3",
    "--json",
]
MOMENTS = (
    "SELECT count(*) FROM trials",
    "SELECT count(*) FROM trials WHERE phase = 'race'",
    "SELECT count(*) FROM runs",
    "SELECT count(*) FROM champion_events",
)
"""A kill comes a random time after one of these has grown."""


@pytest.fixture
def start():
    started = []

    def start(*flags, cores=None):
        """In a session of its own, by which its children are known."""
        process = subprocess.Popen([*COMMAND, *flags], stdout=subprocess.PIPE, start_new_session=True)
        started.append(process)
        if cores:  # Each core gets a compiling child, which is slow to start.
            os.sched_setaffinity(process.pid, cores)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def rows(path, query):
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as connection:
            return connection.execute(query).fetchall()
    except sqlite3.OperationalError as error:
        assert "unable to open" in str(error) or "no such table" in str(error)
        return []


def living_in_session(leader):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, session, *_ = status.read_text().rpartition(")")[2].split()
            if int(session) == leader and state != "Z":
                found.append(int(status.parent.name))
    return found


def assert_whole(path):
    assert rows(path, "PRAGMA integrity_check") == [("ok",)]
    with open_store() as store:
        for run in store.runs.page().items:
            assert run.status in ("interrupted", "finished")
            assert run.trial_count == store.trials.page(run.id).total
        for stored in store.champions.page().items:
            assert store.history.page(stored.id).items[0].champion == stored.champion
            assert store.served.of(CHIP).revision.number >= stored.revision
            raced = store.trials.page(stored.run_id, phase="race").items
            times = {one.trial.config: one.trial.time_us for one in raced}
            assert times[stored.champion.config] == stored.champion.time_us


@pytest.mark.slow
def test_a_kill_loses_no_trial_and_leaves_no_child_and_two_runs_finish_the_work(start, tmp_path, monkeypatch):
    path, chance = tmp_path / "tiletune.db", random.Random(0)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for number in range(ROUNDS):
        moment = MOMENTS[number % len(MOMENTS)]
        if number % 3 == 2:  # So that some kills meet a compiler at work.
            monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / f"cache-{number}"))
        before = rows(path, moment) or [(0,)]
        victim = start("--fresh", cores={min(os.sched_getaffinity(0))} if ROUNDS == 1 else None)
        while rows(path, moment) <= before:
            assert victim.poll() is None
            time.sleep(0.02)
        assert number or len(living_in_session(victim.pid)) > 1
        time.sleep(chance.random() * (8 if "runs" in moment else 0.02))
        committed = rows(path, "SELECT * FROM trials ORDER BY id")
        victim.kill()
        victim.wait()
        eventually(lambda: not living_in_session(victim.pid), 10)  # noqa: B023 (called at once)
        assert rows(path, "SELECT * FROM trials ORDER BY id")[: len(committed)] == committed
        assert_whole(path)

    pair = [start(cores={core}) for core in (min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0)))]
    results = [json.loads(process.communicate(timeout=600)[0])[0] for process in pair]
    assert [process.returncode for process in pair] == [0, 0]
    assert [living_in_session(process.pid) for process in pair] == [[], []]
    assert all(result["reused"] and result["raced"] for result in results)
    assert_whole(path)
    with open_store() as store:
        served = store.champions.best(make_workload(shape=(8, 64)), CHIP, allow_estimates=True).champion
    assert served.time_us == min(result["time_us"] for result in results)
