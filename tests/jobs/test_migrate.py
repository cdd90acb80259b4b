import shutil
import subprocess
import sys

import pytest

from tests.compatibility.test_migration import FIRST_POOL, SECOND_POOL, execute, restore
from tests.support.databases import sqlite_only
from tests.support.orders import make_order, postgres_only
from tiletune.core.errors import HostError
from tiletune.jobs.queue import Queue
from tiletune.jobs.schema import migrate_queue, scripts_folder
from tiletune.store import open_store


def test_several_hosts_can_migrate_at_once_and_again(pool, database_url, tiletune):
    assert [one.wait() for one in [pool.start("migrate") for _ in range(4)]] == [0] * 4, pool.logs()
    assert "up to date" in tiletune("migrate").err
    with open_store(database_url) as store:
        if not store.database.is_sqlite:
            assert migrate_queue(store.database) == []
            assert Queue(store).submit(make_order()).status == "waiting"


@postgres_only
def test_a_new_worker_finishes_what_the_first_release_left(pool, database_url):
    import psycopg

    restore(FIRST_POOL, database_url)
    with psycopg.connect(database_url) as connection:
        # Job 3's pause is over. Job 4 was running, and its Procrastinate job was lost.
        connection.execute("UPDATE jobs SET not_before = NULL")
        connection.execute("DELETE FROM procrastinate_jobs WHERE id = 4")
        connection.execute("UPDATE jobs SET status = 'running', worker_id = 1, attempts = 1 WHERE id = 4")
        connection.execute("UPDATE jobs SET trials = 3")
        connection.execute("UPDATE nightly_runs SET trials = 3")
    pool.worker(cann="9.0.0", compiler="bishengir 1.1.0")
    with open_store(database_url) as store:
        pool.until(lambda: store.jobs.counts() == {"succeeded": 4})
        assert [(job.attempts, job.failures) for job in map(store.jobs.get, (3, 4))] == [(2, 1), (2, 0)]
        assert pool.until(lambda: store.nightly.report(2))["status"] == "finished"
        planned = sorted(store.nightly_steps.page(2).items, key=lambda step: step.id)[:4]
        assert [step.status for step in planned] == ["failed", "skipped", "done", "done"]


@postgres_only
def test_a_new_worker_finishes_what_the_second_release_left(pool, database_url):
    restore(SECOND_POOL, database_url)
    execute(database_url, "UPDATE jobs SET trials = 3, not_before = NULL; UPDATE nightly_runs SET trials = 3")
    pool.worker(cann="9.0.0", compiler="bishengir 1.1.0")
    with open_store(database_url) as store:
        # The last job is for the offline backend.
        pool.until(lambda: store.jobs.counts() == {"succeeded": 5, "waiting": 1})
        assert [(job.attempts, job.failures) for job in map(store.jobs.get, (2, 3, 4))] == [
            (2, 1),
            (2, 0),
            (1, 0),
        ]
        assert pool.until(lambda: store.nightly.report(2))["counts"]["demand"]["done"] == 1


@postgres_only
def test_a_newer_procrastinate_has_only_its_new_migrations_applied(store, tmp_path, monkeypatch):
    assert migrate_queue(store.database) == ["schema.sql"]
    newer = shutil.copytree(scripts_folder(), tmp_path / "sql")
    (newer / "migrations/03.99.00_01_new.sql").write_text(
        "ALTER TABLE procrastinate_jobs ADD new text DEFAULT '100%';"
    )
    monkeypatch.setattr("tiletune.jobs.schema.scripts_folder", lambda: newer)
    assert migrate_queue(store.database) == ["03.99.00_01_new.sql"]
    assert migrate_queue(store.database) == []


@postgres_only
def test_another_programs_queue_is_left_alone(store):
    with store.database.writing() as connection:
        connection.exec_driver_sql("CREATE TABLE procrastinate_jobs (id bigint)")
    with pytest.raises(HostError, match="another program"):
        migrate_queue(store.database)


@sqlite_only
def test_the_service_works_without_the_postgres_extra(database_url):
    script = """
import sys
sys.modules.update(procrastinate=None, psycopg=None, croniter=None, torch=None, triton=None)
from fastapi.testclient import TestClient
import tiletune.cli.main, tiletune.jobs.device_health, tiletune.nightly.report
from tiletune.api.app import create_app
with TestClient(create_app()) as api:
    reply = api.post("/v1/jobs", json={"op": "softmax", "shape": "8x8", "chip": "910B3"})
    print(reply.status_code, reply.json()["detail"], api.get("/v1/jobs").json()["total"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("409 the job queue needs PostgreSQL"), done.stderr
    assert done.stdout.endswith(" 0\n")


@pytest.mark.parametrize(
    ("database_url", "arguments", "cause"),
    [
        ("sqlite", ["--backend", "offline"], "needs PostgreSQL"),
        ("sqlite", ["--backend", "auto"], "must be msprof, cuda or offline"),
        ("sqlite", [], "--backend"),
        ("postgres", ["--backend", "offline", "--nightly", "every night"], "not a cron schedule"),
        ("postgres", ["--backend", "offline", "--nightly", "0 2 31 2 *"], "ever comes due"),
    ],
    indirect=["database_url"],
)
def test_a_worker_refuses_to_start_on_bad_input(tiletune, database_url, arguments, cause):
    refused = tiletune("worker", *arguments)
    assert refused.status == 2
    assert cause in refused.err
