"""Workers that are killed or stopped, and jobs that break their devices."""

import os
import re
import signal
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import text

from tests.support.orders import consumer, lose, make_order, postgres_only
from tests.support.records import CHIP, make_workload
from tiletune.api.app import create_app
from tiletune.jobs.queue import Queue
from tiletune.settings import Settings
from tiletune.tuner.suite import write_suite


@pytest.fixture
def suite(tmp_path):
    write_suite(tmp_path / "suite.toml", [make_workload(shape=(rows, 1024)) for rows in (11, 12)])
    return "--suite", tmp_path / "suite.toml", "--trials", 4


@pytest.fixture
def tonight(suite):
    """Due a moment ago, and not again for a day."""
    now = datetime.now(UTC)
    return "--nightly", f"{now.minute} {now.hour} * * *", *suite


@pytest.fixture
def client(database_url):
    """It looks for lost workers often."""
    with TestClient(create_app(Settings(database_url=database_url, worker_lost_seconds=1))) as opened:
        yield opened


@pytest.fixture
def statuses(client, monkeypatch):
    """As a server on another host replies, which cannot look for the processes."""
    monkeypatch.setattr("socket.gethostname", lambda: "the server")
    return lambda path: [one["status"] for one in client.get(path).json()["items"]]


@postgres_only
def test_a_worker_that_was_presumed_lost_leaves_the_step_to_its_successor(pool, store, tonight):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "2"
    late = pool.worker(*tonight, held=[11])
    pool.until(lambda: late.is_held)
    processes = late.process.pid, store.workers.get(1).pid
    for pid in processes:
        os.kill(pid, signal.SIGSTOP)
    successor = pool.worker(held=[11])
    pool.until(lambda: successor.is_held)
    late.script()
    for pid in processes:
        os.kill(pid, signal.SIGCONT)
    pool.until(lambda: "job withdrawn" in late.log.read_text())
    assert store.nightly_steps.page(1).items[0].status == "running"
    successor.script()
    first, _ = pool.until(lambda: store.nightly.report(1))["tuned"]
    assert (first["shape"][0], first["result"]["reused"]) == (11, 2)


@postgres_only
def test_replies_tell_the_truth_with_no_worker_alive(pool, store, tonight, client, statuses):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "2"
    job = Queue(store).submit(make_order(11, backend="offline"))
    workers = pool.worker(backend="offline", held=[11]), pool.worker(*tonight, held=[11])
    pool.until(lambda: all(one.is_held for one in workers))
    paths = "/v1/jobs", "/v1/runs", "/v1/nightly", "/v1/nightly/1/steps"
    at_work = [["running"] * 2, ["running"] * 2, ["running"], ["running", "waiting"]]
    pool.until(lambda: list(map(statuses, paths)) == at_work)
    assert {one.job_id for one in store.workers.page().items} == {one.id for one in store.jobs.page().items}
    for worker in workers:
        worker.kill()
    pool.until(lambda: store.workers.page(state="lost").total == 2)

    abandoned = [["waiting"] * 2, ["interrupted"] * 2, ["interrupted"], ["waiting"] * 2]
    pool.until(lambda: list(map(statuses, paths)) == abandoned, 5)
    assert not any(statuses(f"{path}?status=running") for path in paths if path != "/v1/nightly")
    assert "stopped answering" in client.get(f"/v1/jobs/{job.id}").json()["error"]
    assert [one["job_id"] for one in client.get("/v1/workers").json()["items"]] == [None, None]
    metrics = client.get("/metrics").text
    assert f'tiletune_jobs{{backend="offline",chip="{CHIP}",status="waiting"}} 1.0' in metrics
    assert 'status="running"' not in metrics
    page = client.get("/activity").text
    assert re.search(r'<dt>Jobs running</dt><dd class="big"><a href="[^"]*">0<', page)


def test_a_killed_nightly_command_reads_as_interrupted(pool, store, suite, statuses):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "1"
    command = pool.start("nightly", "--backend", "msprof", *suite, held=[11])
    pool.until(lambda: command.is_held and statuses("/v1/nightly/1/steps") == ["running", "waiting"])
    command.kill()
    pool.until(lambda: statuses("/v1/nightly") == ["interrupted"], 20)
    assert (statuses("/v1/nightly/1/steps"), statuses("/v1/runs")) == (["deferred"] * 2, ["interrupted"])
    assert store.workers.page().total == 0


@postgres_only
@pytest.mark.parametrize("kind", ["job", "step"])
def test_work_that_breaks_devices_stops_at_the_second(pool, store, tonight, kind):
    if kind == "job":
        for rows in (11, 12):
            Queue(store).submit(make_order(rows))
    for _ in range(3):
        pool.worker(*(tonight if kind == "step" else ()), breaking=[11])

    def work():
        return store.jobs.page().items[::-1] if kind == "job" else store.nightly_steps.page(1).items

    pool.until(lambda: [one.status for one in work()] in (["failed", "succeeded"], ["failed", "done"]), 20)
    assert "the device does not answer" in work()[0].error
    assert work()[0].failures == 1
    assert sum(member.broke for member in pool.members) == 2


@postgres_only
def test_a_stopped_worker_leaves_the_queue(pool, store):
    Queue(store).submit(make_order(11))
    worker = pool.worker(held=[11])
    pool.until(lambda: worker.is_held)
    worker.process.terminate()
    worker.wait()
    with store.database.reading() as connection:
        assert connection.scalar(text("SELECT count(*) FROM procrastinate_workers")) == 0


def test_only_a_step_that_succeeds_clears_a_devices_faults(pool, store, tmp_path):
    write_suite(tmp_path / "suite.toml", [make_workload(shape=(rows, 1024)) for rows in range(11, 17)])
    flags = "--backend", "msprof", "--suite", tmp_path / "suite.toml", "--trials", 1
    assert pool.start("nightly", *flags, faulting=[11, 13, 14], crashing=[12]).wait() == 1
    assert store.nightly.get(1).status == "failed"


@postgres_only
def test_a_new_worker_takes_a_lost_job_at_once(pool, store):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "600"
    job = Queue(store).submit(make_order(11))
    lose(store, consumer(store).take().worker_id)
    pool.worker()
    pool.until(lambda: store.jobs.get(job.id).status == "succeeded", 20)


@postgres_only
def test_a_ticket_that_a_dead_worker_took_is_replaced(pool, store):
    job = Queue(store).submit(make_order(11))
    assert consumer(store).take_ticket()
    pool.worker()
    pool.until(lambda: store.jobs.get(job.id).status == "succeeded", 20)
    with store.database.reading() as connection:
        assert connection.scalar(text("SELECT count(*) FROM procrastinate_jobs WHERE id = 1")) == 0


@postgres_only
def test_a_tuning_process_that_is_killed_gives_its_job_up_at_once(pool, store):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "600"
    job, worker = Queue(store).submit(make_order(11)), pool.worker(held=[11])
    pool.until(lambda: worker.is_held)
    os.kill(store.workers.get(1).pid, signal.SIGKILL)
    assert worker.wait() == 128 + signal.SIGKILL
    job = store.jobs.get(job.id)
    assert (job.status, job.failures, store.workers.get(1).state) == ("waiting", 1, "lost")
