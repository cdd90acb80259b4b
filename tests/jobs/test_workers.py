import os
import signal
import subprocess
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.support.orders import make_order, postgres_only
from tests.support.receiver import receiving
from tests.support.records import CHIP, make_workload
from tests.support.server import TILETUNE, running_server
from tiletune.core.workload import Workload
from tiletune.jobs.queue import Queue
from tiletune.store import open_store
from tiletune.tuner.suite import write_suite

pytestmark = postgres_only


@pytest.fixture
def submit(store):
    queue = Queue(store)
    return lambda *rows, **fields: queue.submit(make_order(*rows, **fields))


@pytest.fixture
def ended(store, pool):
    def wait(job):
        pool.until(lambda: store.jobs.get(job.id).ended_at)
        return store.jobs.get(job.id)

    return wait


def test_a_worker_takes_only_the_jobs_of_its_chip_backend_and_toolchain(pool, store, submit, ended):
    strangers = [
        submit(chip="Ascend910B3"),
        submit(toolchain={"cann": "9.0.0"}),
        submit(toolchain={"cann": "8.5.0", "triton": "3.3.0"}),
    ]
    measured, named, estimated = submit(), submit(toolchain={"cann": "8.5.0"}), submit(backend="offline")
    pool.worker(backend="offline")
    assert ended(estimated).result["source"] == "estimate"
    assert store.jobs.get(measured.id).status == "waiting"
    pool.worker()
    assert ended(measured).result["source"] == "msprof"
    assert ended(named).result["target"]["cann"] == "8.5.0"
    assert [store.jobs.get(job.id).attempts for job in strangers] == [0, 0, 0]


def test_two_workers_on_one_device_never_work_at_once(pool, store, submit, ended):
    versions = "8.5.0", "9.0.0"
    for cann in versions:
        pool.worker(device=0, seconds=0.03, cann=cann)
    pool.until(lambda: store.workers.page().total == 2)
    submitted = [submit(rows, toolchain={"cann": versions[rows % 2]}) for rows in range(11, 17)]
    jobs = sorted(map(ended, submitted), key=lambda job: job.started_at)
    assert len({job.worker_id for job in jobs}) == 2
    assert all(one.ended_at <= after.started_at for one, after in pairwise(jobs))


def test_a_job_that_keeps_failing_stops_with_its_reason_and_spares_the_device(pool, store, submit, ended):
    pool.worker(crashing=[11], faulting=[12])
    for rows, reason in ((11, "aicore error 507015"), (12, "the device does not answer")):
        job = ended(submit(rows))
        assert (job.status, job.attempts) == ("failed", 3)
        assert reason in job.error
    assert ended(submit(13)).status == "succeeded"
    assert "set aside" not in pool.logs()


def test_a_job_that_kills_its_workers_stops(pool, store, submit, ended):
    pool.env |= {"TILETUNE_JOB_ATTEMPTS": "1", "TILETUNE_WORKER_LOST_SECONDS": "2"}
    job = submit(11)
    assert pool.worker(fatal=[11]).wait() == 9
    pool.worker(fatal=[11])
    assert "stopped answering" in ended(job).error
    assert store.jobs.counts() == {"failed": 1}


def test_a_faulting_device_is_set_aside_until_it_works_again(pool, store, submit, ended, client, tiletune):
    # Even so, a job does not fail because the device was broken before it came.
    pool.env["TILETUNE_JOB_ATTEMPTS"] = "1"
    sick = pool.worker()
    assert ended(submit(11)).status == "succeeded"
    assert tiletune("worker-health").status == 0
    sick.script(broken=True)
    job = submit(12)
    (shown,) = pool.until(lambda: client.get("/v1/workers?state=set_aside").json()["items"])
    assert (shown["device"], shown["faults"], shown["last_fault"]) == (0, 3, "the device does not answer")
    unhealthy = tiletune("worker-health")
    assert (unhealthy.status, "set aside" in unhealthy.err) == (1, True)

    pool.worker()
    done = ended(job)
    assert (done.status, done.failures) == ("succeeded", 0)
    assert done.worker_id != shown["id"]
    assert tiletune("worker-health", "--device", 1).status == 0

    pool.members[1].process.terminate()
    pool.members[1].wait()
    sick.script()
    assert ended(submit(13)).worker_id == shown["id"]
    assert store.workers.get(shown["id"]).faults == 0


def test_a_device_that_is_broken_from_the_start_takes_no_job(pool, store, submit):
    job = submit()
    pool.worker(broken=True)
    pool.until(lambda: store.workers.page(state="set_aside").total)
    assert store.jobs.get(job.id).attempts == 0


def test_a_cancelled_job_stops_and_keeps_its_trials(pool, store, submit, ended):
    job, worker = submit(11, trials=8), pool.worker(held=[11])
    pool.until(lambda: worker.is_held)
    assert store.workers.page().items[0].job_id == job.id
    assert store.jobs.get(job.id).progress["measured"] == 2
    Queue(store).cancel(job)
    assert (store.workers.get(1).state, store.workers.get(1).job_id) == ("busy", job.id)
    worker.script()
    assert ended(submit(12)).status == "succeeded"
    assert store.jobs.get(job.id).status == "cancelled"
    (run,) = store.runs.page(status="interrupted").items
    assert (run.workload.rows, run.trial_count) == (11, 3)
    assert store.champions.best(run.workload, CHIP, any_rows=True).match == "nearest"


def test_a_stopped_worker_hands_its_job_back_at_once(pool, store, submit, ended, tiletune):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "600"
    job, worker = submit(11, fresh=True), pool.worker(held=[11])
    pool.until(lambda: worker.is_held)
    worker.process.terminate()
    assert worker.wait() == 128 + signal.SIGTERM
    assert store.workers.page().items[0].state == "stopped"
    assert tiletune("worker-health").status == 1
    pool.worker()
    done = ended(job)
    assert (done.attempts, done.failures, done.result["reused"]) == (2, 0, 2)


def test_a_long_outage_makes_no_worker_look_lost(pool, store, submit, ended, postgres):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "2"
    job, busy = submit(11), pool.worker(held=[11])
    pool.until(lambda: busy.is_held)
    pool.worker()
    pool.until(lambda: store.workers.page().total == 2)
    postgres.stop()
    try:
        busy.script()
        pool.until(lambda: busy.log.read_text().count("waiting for the database") >= 8)
    finally:
        postgres.start()
    done = ended(job)
    assert (done.status, done.attempts, done.result["reused"]) == ("succeeded", 1, 2)
    assert store.runs.page(status="running").total == 0
    assert ended(submit(12)).status == "succeeded"


def test_the_schedule_starts_one_night_per_chip_and_the_pool_shares_it(pool, store, client, tmp_path):
    suite = tmp_path / "suite.toml"
    write_suite(suite, [make_workload(shape=(rows, 1024)) for rows in range(11, 19)])
    # Due a moment ago, and not again for a day.
    now = datetime.now(UTC)
    flags = "--nightly", f"{now.minute} {now.hour} * * *", "--suite", suite, "--trials", 3
    with receiving() as hook:
        pool.env["TILETUNE_NIGHTLY_WEBHOOK"] = hook.url
        pool.worker(seconds=0.03)
        pool.until(lambda: store.workers.page().total)
        for chip in (CHIP, CHIP, "Ascend910B3"):
            pool.worker(*flags, "--chip", chip, seconds=0.03)
        pool.until(lambda: [night.webhook for night in store.nightly.page().items] == ["delivered"] * 2)
    assert sorted(report["chip"] for report in hook.bodies) == ["Ascend910B3", CHIP]
    (night,) = client.get("/v1/nightly", params={"chip": CHIP}).json()["items"]
    assert night["status"] == "finished"
    report = client.get(f"/v1/nightly/{night['id']}/report").json()
    assert report in hook.bodies
    assert (report["exit_status"], report["counts"]["suite"]["done"]) == (0, 8)
    assert store.runs.page().total == 16
    assert len({step.worker_id for step in store.nightly_steps.page(night["id"]).items}) >= 2
    (job,) = store.jobs.page(chip=CHIP).items
    assert (job.order.nightly_id, job.status) == (night["id"], "succeeded")


def test_a_night_goes_on_when_a_worker_is_killed(pool, store, tmp_path):
    pool.env["TILETUNE_WORKER_LOST_SECONDS"] = "2"
    suite = tmp_path / "suite.toml"
    write_suite(suite, [make_workload(shape=(rows, 1024)) for rows in (11, 12)])
    victim = pool.worker(
        "--nightly", f"{datetime.now(UTC).minute} * * * *", "--suite", suite, "--trials", 4, held=[11]
    )
    pool.until(lambda: victim.is_held)
    victim.kill()
    pool.worker()
    report = pool.until(lambda: store.nightly.report(1))
    assert [step["result"]["reused"] for step in report["tuned"]] == [2, 0]


def test_a_real_offline_worker_tunes_what_the_client_submits(database_url, tiletune, tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_ADMIN_TOKEN", "the-admin-token")
    log = tmp_path / "worker.log"
    with log.open("w") as output:
        worker = subprocess.Popen(
            [*TILETUNE, "worker", "--backend", "offline"], stderr=output, env=os.environ
        )
    try:
        with running_server(database_url) as server:
            monkeypatch.setenv("TILETUNE_URL", server.url)
            workload = "rms_norm", "--shape", "64x256", "--chip", "910_9382"
            stranded = tiletune("jobs", "submit", *workload)
            assert "Queued job 1" in stranded.err
            assert "No worker for Ascend910_9382" in stranded.err
            assert tiletune("jobs", "list", "--json").json[0]["why_waiting"].startswith("No worker for")
            assert "Joined job 1" in tiletune("jobs", "submit", *workload).err

            done = tiletune(
                "jobs", "submit", *workload, "--backend", "offline", "--trials", 2, "--follow", "--json"
            )
            assert done.status == 0, done.err + log.read_text()
            result = done.json[0]["result"]
            assert result["source"] == "estimate"
            assert 0 < result["time_us"] <= result["default_time_us"]
            assert "us (estimate)" in done.err
            assert "estimate" in tiletune("jobs", "list", "--status", "succeeded").out
            assert "idle" in tiletune("jobs", "workers").out

            refused = tiletune("jobs", "cancel", 2, 1, 99)
            assert refused.status == 2
            assert "job 2 has already succeeded; there is no job 99" in refused.err
            assert tiletune("jobs", "follow", 1, 2).status == 1
            assert [job["status"] for job in tiletune("jobs", "list", "--json").json] == [
                "succeeded",
                "cancelled",
            ]

            with open_store(database_url) as store:
                store.calls.keep({Workload.named("theirs", "fp16", "8x64"): {}})
            theirs = tiletune("jobs", "submit", "theirs", "--shape", "2..8x64", "--chip", "910_9382")
            assert "theirs fp16 2..8x64" in theirs.err and "has loaded theirs with --plugin" in theirs.err
    finally:
        worker.terminate()
        try:
            assert worker.wait(30) == 128 + signal.SIGTERM
        finally:
            worker.kill()
    assert "Traceback" not in log.read_text()


def test_a_range_is_one_job_and_a_users_function_waits_for_a_worker_that_has_it(pool, store, client, ended):
    store.calls.keep({Workload.named("gated", "fp16", (8, 64)): {}})
    post = {"chip": CHIP, "trials": 2}
    theirs = client.post("/v1/jobs", json=post | {"op": "gated", "shape": "8x64"}).json()
    ranged, single = (
        client.post("/v1/jobs", json=post | {"op": "rms_norm", "shape": shape}).json()
        for shape in ("2..8x64", "8x64")
    )
    assert (ranged["workload"], ranged["min_rows"], single["submissions"]) == ("rms_norm fp16 2..8x64", 2, 1)
    pool.worker()
    result = ended(store.jobs.get(ranged["id"])).result
    assert [item["shape"][0] for item in result["row_counts"]] == [2, 4, 8]
    assert store.jobs.get(theirs["id"]).attempts == 0


@pytest.mark.slow
def test_a_backend_that_cannot_be_opened_is_a_plain_error(database_url):
    command = [*TILETUNE, "worker", "--backend", "offline", "--chip", "Ascend9"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Ascend9" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
