import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from tests.support.orders import consumer, lose, make_order, postgres_only
from tests.support.records import begin_run
from tiletune.jobs.queue import Queue
from tiletune.store.pool.nightly_steps import AttemptResult

pytestmark = postgres_only


@pytest.fixture
def submit(store):
    return Queue(store).submit


def queued(store):
    with store.database.reading() as connection:
        return connection.scalars(text("SELECT status FROM procrastinate_jobs WHERE status = 'todo'")).all()


def test_a_duplicate_joins_the_waiting_job_with_the_larger_budget(store, submit):
    first = submit(make_order(trials=9, time_budget=5))
    joined = submit(make_order(trials=4, time_budget=60, fresh=True))
    assert (joined.id, joined.submissions) == (first.id, 2)
    assert joined.order == make_order(trials=9, time_budget=60, fresh=True)
    assert submit(make_order()).order.time_budget is None
    others = make_order(65), make_order(backend="offline"), make_order(toolchain={"cann": "9.0.0"})
    assert len({first.id, *(submit(order).id for order in others)}) == 4


def test_duplicates_sent_at_once_make_one_job(store, submit):
    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: submit(make_order()).id, range(16)))
    assert [store.jobs.get(job_id).submissions for job_id in ids] == [16]
    assert queued(store) == ["todo"]


def test_a_lost_job_goes_back_ahead_of_its_waiting_duplicate(store, submit):
    submit(make_order())
    lost = consumer(store).take()
    store.runs.worker_id = lost.worker_id
    run_id = begin_run(store)
    assert submit(make_order()).id != lost.id
    assert consumer(store).take() is None
    lose(store, lost.worker_id)
    consumer(store).recover()
    assert (store.jobs.counts(), queued(store)) == ({"waiting": 2}, ["todo", "todo"])
    assert store.runs.get(run_id).status == "interrupted"
    assert store.workers.get(lost.worker_id).state == "lost"
    resumed = consumer(store).take()
    assert (resumed.id, resumed.attempts, resumed.failures) == (lost.id, 2, 1)


def test_a_worker_keeps_its_job_for_the_silence_that_its_own_host_allows(store, submit):
    submit(make_order())
    job = consumer(store).take()
    time.sleep(1.1)
    consumer(store, worker_lost_seconds=1).recover()
    assert store.jobs.get(job.id) == job


def test_a_worker_that_was_given_up_on_changes_nothing(store, submit):
    submit(make_order())
    first, second = consumer(store), consumer(store)
    late = first.take()
    lose(store, late.worker_id)
    second.recover()
    current = second.take()
    assert not first.report(late, {"measured": 1})
    first.end(late, AttemptResult("done", {}))
    first.fail(late, AttemptResult("waiting", error="too late"), final=True)
    assert first.claim(late.id, 1, first.id) is None
    first.recover()
    assert (store.jobs.get(late.id), queued(store)) == (current, [])
    second.end(current, AttemptResult("done", {"time_us": 1}))
    assert (store.jobs.get(late.id).result, queued(store)) == ({"time_us": 1}, [])


def test_a_job_that_is_cancelled_while_its_worker_is_lost_frees_its_duplicate(store, submit):
    submit(make_order())
    job = consumer(store).take()
    duplicate = submit(make_order())
    lose(store, job.worker_id)
    Queue(store).cancel(job)
    consumer(store).recover()
    assert consumer(store).take().id == duplicate.id
    assert store.jobs.get(job.id).status == "cancelled"


def test_pauses_double_until_the_job_stops(store, submit):
    job, worker, pauses = submit(make_order()), consumer(store, job_retry_seconds=100), []
    for _ in range(3):
        worker.fail(worker.take(), AttemptResult("waiting", error="no\0 good"), pause=True)
        assert worker.take() is None
        job = store.jobs.get(job.id)
        pauses.append(job.not_before and round((job.not_before - job.started_at).total_seconds(), -2))
        with store.database.writing() as connection:
            connection.execute(text("UPDATE procrastinate_jobs SET scheduled_at = NULL"))
    assert pauses == [100, 200, None]
    assert (job.status, job.error) == ("failed", "no\ufffd good")


def test_an_equal_job_joins_one_whose_worker_is_lost(store, submit):
    job = submit(make_order())
    lose(store, consumer(store).take().worker_id)
    joined = submit(make_order())
    assert (joined.id, joined.status, joined.submissions) == (job.id, "waiting", 2)


def test_a_job_has_run_for_all_its_attempts(store, submit, client):
    job, worker = submit(make_order()), consumer(store)
    worker.fail(worker.take(), AttemptResult("waiting", error="no good", seconds=40))
    worker.end(worker.take(), AttemptResult("done", {}, seconds=5))
    assert "It ran for 45" in client.get(f"/jobs/{job.id}").text
    assert client.get(f"/v1/jobs/{job.id}").json()["seconds"] == 45


def test_a_job_keeps_its_place_when_its_ticket_was_taken_and_not_claimed(store, submit):
    first, _ = submit(make_order(1)), submit(make_order(2))
    slow, other = consumer(store), consumer(store)
    job_id, ticket = slow.take_ticket()
    other.offer_again([ticket])
    assert slow.claim(job_id, ticket, slow.id) is None
    assert other.take().id == first.id


def test_the_time_that_the_database_was_down_makes_no_worker_lost(store, submit, postgres):
    job, worker = submit(make_order()), consumer(store)
    worker.take()
    store.workers.beat(worker.id, 3)
    postgres.stop()
    time.sleep(3)
    postgres.start()
    worker.recover()
    assert store.jobs.get(job.id).status == "running"
    time.sleep(3)
    worker.recover()
    assert store.jobs.get(job.id).status == "waiting"


def test_a_fresh_request_is_not_resumed_from_the_attempt_that_it_joins(store, submit):
    submit(make_order())
    worker = consumer(store)
    worker.report(job := worker.take(), {"measured": 2})
    lose(store, job.worker_id)
    assert submit(make_order()).progress == {"measured": 2}
    assert submit(make_order(fresh=True)).progress is None
