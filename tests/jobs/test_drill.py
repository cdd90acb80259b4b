"""Four processes, 120 jobs, and everything that can go wrong short of losing the disk."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select, text

from tests.support.databases import sqlite_only
from tests.support.orders import postgres_only
from tests.support.records import CHIP, make_workload
from tiletune.api.app import create_app
from tiletune.core.errors import HostError
from tiletune.store import open_store
from tiletune.store.db.queries import Window
from tiletune.store.db.tables import runs, trials
from tiletune.tuner.suite import write_suite

ROWS = range(101, 221)
TRIALS = 3
ALL = Window(10_000)


@contextmanager
def polling(read):
    """Calls `read` again and again on a thread, and yields the list of what it returned or raised."""
    seen, stop = [], threading.Event()

    def poll():
        while not stop.wait(0.25):
            try:
                seen.append(read())
            except Exception as error:
                seen.append(error)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def stored_trials(store):
    query = select(trials.c.id, runs.c.row_count, trials.c.phase, trials.c.config).join_from(trials, runs)
    with store.database.reading() as connection:
        return {(*row[:3], str(row.config)) for row in connection.execute(query)}


def assert_nothing_lost_or_repeated(store, earlier_trials):
    champions = [stored.champion.workload.rows for stored in store.champions.page(window=ALL).items]
    assert sorted(champions) == list(ROWS)
    final = stored_trials(store)
    assert earlier_trials and earlier_trials <= final
    searched = Counter((rows, config) for _, rows, phase, config in final if phase == "search")
    assert set(searched.values()) == {1}
    assert len(searched) == len(ROWS) * TRIALS
    assert store.runs.page(status="running").total == 0
    assert store.runs.page(status="interrupted").total >= 1


@postgres_only
def test_killed_workers_and_a_crashed_database_lose_no_job_and_no_trial(pool, postgres, database_url):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "4"
    # All four meet an empty database, and each stops in the middle of its first job.
    victims, survivors = ([pool.worker(held=list(ROWS)) for _ in range(2)] for _ in range(2))
    until_the_crash = {"held": list(ROWS[90:])}
    with TestClient(create_app()) as api, open_store(database_url) as store:
        pool.until(lambda: store.workers.page(state="idle").total == 4)

        def connections():
            with store.database.reading() as connection:
                query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
                return connection.scalar(text(query))

        def succeeded():
            return store.jobs.counts().get("succeeded", 0)

        with polling(lambda: (api.get("/v1/jobs?limit=10").status_code, connections())) as polled:
            submitted = []
            for rows in [*ROWS, *ROWS[-20:], *ROWS[:4]]:
                if len(submitted) == len(ROWS):
                    pool.until(lambda: all(member.is_held for member in pool.members))
                post = {"op": "rms_norm", "shape": [rows, 1024], "chip": CHIP, "trials": TRIALS}
                submitted.append(api.post("/v1/jobs", json=post).json()["id"])
            earlier = stored_trials(store)
            victims[0].kill()
            survivors.append(pool.worker(**until_the_crash))
            for survivor in survivors:
                survivor.script(**until_the_crash)
            pool.until(lambda: succeeded() >= 30)
            before_crash = list(polled)
            earlier |= stored_trials(store)
            postgres.restart("immediate")
            victims[1].kill()
            survivors.append(pool.worker())
            for survivor in survivors:
                survivor.script()
            pool.until(lambda: store.jobs.counts().keys() == {"succeeded"}, 180)

        jobs = store.jobs.page(ALL).items
        assert {job.id for job in jobs} == set(submitted)
        assert sum(job.submissions for job in jobs) == len(submitted)
        # Twenty duplicates joined a waiting job. Four came when theirs was running, and waited behind it.
        assert Counter(job.submissions for job in jobs) == {1: 104, 2: 20}
        assert all(job.result["shape"] == list(job.order.workload.shape) for job in jobs)
        resumed = [job for job in jobs if job.failures]
        assert len(resumed) == 2
        assert all(job.result["reused"] >= 2 for job in resumed)
        assert_nothing_lost_or_repeated(store, earlier)
        pool.until(lambda: Counter(one.state for one in store.workers.page().items) == {"idle": 4, "lost": 2})
        assert all(survivor.process.is_alive() for survivor in survivors)

    assert {status for status, _ in before_crash} == {200}
    answers = [answer for answer in polled if not isinstance(answer, HostError)]
    assert {status for status, _ in answers} <= {200, 503}
    # Five for each worker, and this test's own.
    assert max(count for _, count in answers) <= 4 * 5 + 5


@sqlite_only
@pytest.mark.slow
def test_four_nightly_processes_share_an_empty_sqlite_file(pool, tmp_path, database_url):
    def start(part, **script):
        suite = tmp_path / f"suite-{part}.toml"
        write_suite(suite, [make_workload(shape=(rows, 1024)) for rows in ROWS[part::4]])
        flags = "--backend", "msprof", "--device", part, "--suite", suite, "--trials", TRIALS
        return pool.start("nightly", *flags, **script)

    victim, *others = start(0, held=[ROWS[20]]), start(1), start(2), start(3)
    with open_store(database_url) as store, polling(lambda: store.champions.page().total) as polled:
        pool.until(lambda: victim.is_held)
        earlier = stored_trials(store)
        victim.kill()
        assert [other.wait() for other in others] == [0, 0, 0], pool.logs()
        assert start(0).wait() == 0, pool.logs()
        assert_nothing_lost_or_repeated(store, earlier)
    assert polled == sorted(polled)
    assert "locked" not in pool.logs()
