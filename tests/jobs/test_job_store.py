from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text, update

from tests.support.orders import PLACE, make_order, postgres_only
from tests.support.records import begin_run
from tiletune.jobs.queue import Queue
from tiletune.store.pool.jobs import Retries
from tiletune.store.pool.tables import jobs


@pytest.fixture
def start(store):
    """Claims a job for a new worker, as if its ticket had arrived."""

    def claim(job, lost_seconds=60):
        with store.database.writing() as connection:
            connection.execute(update(jobs).where(jobs.c.id == job.id).values(ticket_id=7))
        return store.jobs.claim(job.id, 7, store.workers.register(PLACE, 0, None, lost_seconds))

    return claim


def test_a_duplicate_joins_the_waiting_job_with_the_larger_budget(store):
    first = store.jobs.submit(make_order(trials=9, time_budget=5))
    joined = store.jobs.submit(make_order(trials=4, time_budget=60, fresh=True))
    assert (joined.id, joined.submissions) == (first.id, 2)
    assert joined.order == make_order(trials=9, time_budget=60, fresh=True)
    assert store.jobs.submit(make_order()).order.time_budget is None
    others = make_order(65), make_order(backend="offline"), make_order(toolchain={"cann": "9.0.0"})
    assert len({first.id, *(store.jobs.submit(order).id for order in others)}) == 4


def test_duplicates_sent_at_once_make_one_job(store):
    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: store.jobs.submit(make_order()).id, range(16)))
    assert [store.jobs.get(job_id).submissions for job_id in ids] == [16]


def test_a_lost_job_goes_back_beside_its_waiting_duplicate(store, start):
    lost = start(store.jobs.submit(make_order()), lost_seconds=0)
    run_id = begin_run(store)
    duplicate = store.jobs.submit(make_order())
    assert duplicate.id != lost.id
    assert store.jobs.reclaim(limit=3) == [lost.id]
    assert store.jobs.counts() == {"waiting": 2}
    assert store.runs.get(run_id).status == "interrupted"
    assert store.workers.get(lost.worker_id).state == "lost"


def test_a_worker_that_was_given_up_on_changes_nothing(store, start):
    late = start(store.jobs.submit(make_order()), lost_seconds=0)
    store.jobs.reclaim(limit=3)
    current = start(late)
    assert not store.jobs.report(late, {"measured": 1})
    store.jobs.succeed(late, {})
    store.jobs.fail(late, "too late", Retries(1, 0))
    store.jobs.hand_back(late, "too late")
    assert store.jobs.reclaim(limit=3) == []
    assert store.jobs.get(late.id) == current


def test_a_claim_can_be_repeated_but_not_shared(store, start):
    job = start(store.jobs.submit(make_order()))
    assert store.jobs.claim(job.id, 7, job.worker_id) == job
    assert store.jobs.claim(job.id, 8, job.worker_id) is None
    assert start(job) is None


def test_pauses_double_until_the_job_stops(store, start):
    job, pauses = store.jobs.submit(make_order()), []
    for _ in range(3):
        store.jobs.fail(start(job), "no\0 good", Retries(3, 100))
        job = store.jobs.get(job.id)
        pauses.append(job.not_before and round((job.not_before - job.started_at).total_seconds(), -2))
    assert pauses == [100, 200, None]
    assert (job.status, job.error) == ("failed", "no\ufffd good")


@postgres_only
def test_a_waiting_job_whose_ticket_was_lost_gets_another(store):
    queue = Queue(store)
    job = queue.submit(make_order())
    queue.submit(make_order())

    def tickets(statement="SELECT args FROM procrastinate_jobs"):
        with store.database.writing() as connection:
            return connection.scalars(text(statement)).all()

    assert tickets("DELETE FROM procrastinate_jobs RETURNING args") == [{"job_id": job.id}]
    queue.issue_tickets()
    queue.issue_tickets()
    assert tickets() == [{"job_id": job.id}]
