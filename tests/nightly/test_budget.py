"""Several devices drawing on one night."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.support.orders import ENVIRONMENT, consumer, lose, make_order, postgres_only
from tests.support.records import make_workload
from tiletune.core.target import Toolchain
from tiletune.jobs.queue import Queue
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult, Task

DUE = datetime(2030, 1, 1, 2, tzinfo=UTC)
LIMITS = Limits(budget_seconds=100, step_seconds=40, trials=3)


def tasks(reason, count):
    return [Task(reason, make_workload(shape=(rows + 1, 64))) for rows in range(count)]


def endings(store):
    return [(night.id, status) for night, status, _ in store.nightly.ready_to_end(ENVIRONMENT)]


@postgres_only
def test_devices_together_are_never_granted_more_than_the_budget(store):
    Queue(store).begin_night(ENVIRONMENT, LIMITS, tasks("suite", 9), DUE)
    workers = [consumer(store) for _ in range(5)]

    def poll(worker):
        return next(filter(None, (worker.take() or time.sleep(0.05) for _ in range(20))), None)

    with ThreadPoolExecutor(5) as devices:
        granted = [attempt for attempt in devices.map(poll, workers) if attempt]
    assert sorted(attempt.order.time_budget for attempt in granted) == [20, 40, 40]
    assert len({attempt.id for attempt in granted}) == 3
    first, second = consumer(store), consumer(store)
    first.end(max(granted, key=lambda attempt: attempt.order.time_budget), AttemptResult("done", seconds=10))
    assert first.take().order.time_budget == 30
    assert second.take() is None
    assert endings(store) == []


def test_timing_champions_cannot_starve_tuning(store):
    night = store.nightly.begin(ENVIRONMENT, LIMITS, tasks("retime", 9) + tasks("demand", 1))
    order = []
    while step := store.nightly_steps.start_next(night.id):
        store.nightly_steps.end(step, AttemptResult("done", seconds=20))
        order.append(step.task.reason)
    assert order == ["retime", "retime", "retime", "demand", "retime"]


@postgres_only
def test_the_pool_takes_steps_by_the_same_rule_and_ahead_of_jobs(store):
    queue = Queue(store)
    job, worker, order = queue.submit(make_order()), consumer(store), []
    night = queue.begin_night(ENVIRONMENT, LIMITS, tasks("retime", 9) + tasks("demand", 1), DUE)
    # The first step finds a regression, whose tuning replaces the one for demand.
    for follow_up in (*tasks("regression", 1), None, None, None, None):
        attempt = worker.take()
        worker.end(attempt, AttemptResult("done", follow_up=follow_up, seconds=20))
        order.append(attempt.task.reason)
    assert order == ["retime", "retime", "retime", "regression", "retime"]
    assert worker.take().order == job.order
    assert endings(store) == [(night.id, "finished")]


@postgres_only
def test_a_scheduled_night_begins_once_and_not_during_another(store):
    queue = Queue(store)

    def begin(due):
        return queue.begin_night(ENVIRONMENT, LIMITS, tasks("suite", 2), due)

    worker = consumer(store)
    with ThreadPoolExecutor(4) as workers:
        (night,) = filter(None, workers.map(begin, [DUE] * 4))
    assert begin(DUE + timedelta(days=1)) is None
    attempt, (job,) = worker.take(), store.jobs.page(status="running").items
    assert endings(store) == []
    queue.cancel(job)
    assert (worker.report(attempt, {}), worker.take()) == (False, None)
    assert endings(store) == [(night.id, "interrupted")]
    assert begin(DUE) is None
    assert begin(DUE + timedelta(days=1))


@postgres_only
def test_a_night_that_no_worker_can_take_does_not_block_the_next(store):
    queue, worker = Queue(store), consumer(store)
    before_upgrade = replace(ENVIRONMENT, toolchain=Toolchain("3.2.0", "8.3.0"))
    stranded = queue.begin_night(before_upgrade, LIMITS, tasks("suite", 1), DUE)
    assert worker.take() is None
    assert queue.begin_night(ENVIRONMENT, LIMITS, [], DUE + timedelta(days=1))
    assert endings(store) == [(stranded.id, "interrupted")]


@postgres_only
def test_a_lost_step_is_charged_and_fails_once_it_has_killed_too_many_workers(store):
    night = Queue(store).begin_night(ENVIRONMENT, LIMITS, tasks("suite", 1), DUE)
    for expected in ("waiting", "failed"):
        lose(store, consumer(store).take().worker_id)
        consumer(store, job_attempts=2).recover()
        (step,) = store.nightly_steps.page(night.id).items
        assert (step.status, "stopped answering" in step.error) == (expected, True)
    assert store.nightly.get(night.id).used_seconds > 0


@postgres_only
def test_a_night_is_not_a_waiting_job_between_two_steps(store, client):
    Queue(store).begin_night(ENVIRONMENT, LIMITS, tasks("suite", 2), DUE)
    worker = consumer(store)
    worker.end(attempt := worker.take(), AttemptResult("done"))
    assert store.jobs.counts() == {"running": 1}
    assert "oldest_waiting_job_timestamp_seconds{" not in client.get("/metrics").text
    lose(store, attempt.worker_id)
    worker.recover()
    assert store.jobs.counts() == {"waiting": 1}


@postgres_only
def test_last_prints_the_report_before_a_night_that_waits_for_a_worker(store, tiletune):
    earlier = store.nightly.begin(ENVIRONMENT, LIMITS, [])
    store.nightly.end(earlier.id, "finished", None, {"exit_status": 3})
    waiting = Queue(store).begin_night(ENVIRONMENT, LIMITS, tasks("suite", 1), DUE)
    last = tiletune("nightly", "--backend", "msprof", "--last", "--json")
    assert (last.status, last.out and last.json) == (3, {"exit_status": 3})
    assert store.nightly.get(waiting.id).status == "interrupted"


@postgres_only
def test_a_silent_worker_can_still_come_back(store):
    Queue(store).submit(make_order())
    silent = consumer(store)
    lose(store, silent.take().worker_id)
    consumer(store).recover()
    assert silent.take().attempts == 2


def test_a_nightly_command_that_was_presumed_lost_goes_on(store):
    command = consumer(store)
    night = store.nightly.begin(ENVIRONMENT, LIMITS, tasks("suite", 2), command.id)
    step = store.nightly_steps.start_next(night.id, command.id)
    lose(store, command.id)
    command.recover()
    assert store.nightly_steps.page(night.id, status="deferred").total == 2
    assert not command.report(step, {})
    assert store.nightly_steps.start_next(night.id, command.id).id == step.id
    assert [one.status for one in store.nightly_steps.page(night.id).items] == ["running", "waiting"]
    assert store.nightly.get(night.id).status == "running"


@postgres_only
def test_a_nights_job_has_run_for_as_long_as_its_steps(store, client):
    Queue(store).begin_night(ENVIRONMENT, LIMITS, tasks("suite", 2), DUE)
    worker = consumer(store)
    while step := worker.take():
        worker.end(step, AttemptResult("done", seconds=20))
    (job,) = client.get("/v1/jobs").json()["items"]
    assert job["seconds"] == 40
    assert "It ran for 40" in client.get(f"/jobs/{job['id']}").text


@postgres_only
def test_last_sees_a_command_that_was_killed_with_the_databases_host(store, tiletune):
    command = store.workers.register(ENVIRONMENT, 0, None, 60, in_pool=False)
    store.nightly.begin(ENVIRONMENT, LIMITS, tasks("suite", 1), command)
    with store.database.writing() as connection:
        an_hour_earlier = (f"{name} = {name} - interval '1 hour'" for name in ("alive_at", "expires_at"))
        connection.exec_driver_sql(f"UPDATE workers SET {', '.join(an_hour_earlier)}")
    assert "was killed" in tiletune("nightly", "--backend", "msprof", "--last").err
