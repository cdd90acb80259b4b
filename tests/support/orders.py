"""Made-up jobs and environments, for tests of the pool."""

import pytest
from sqlalchemy import text

from tests.support.records import CHIP, make_workload
from tiletune.core.target import Toolchain
from tiletune.jobs.attempts import Attempts
from tiletune.jobs.tickets import queues
from tiletune.settings import Settings
from tiletune.store.pool import jobs
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.nightly_steps import end_attempt
from tiletune.store.pool.workers import Environment

ENVIRONMENT = Environment(CHIP, "msprof", "msprof", Toolchain("3.2.0", "8.5.0"))

postgres_only = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def make_order(rows=64, chip=CHIP, backend="msprof", trials=4, **fields):
    return Order(chip, backend, make_workload(shape=(rows, 1024)), trials, **fields)


def store_job(store, order, worker_id=None, outcome=None, **values):
    """A job's record without the queue, for pages to show. It runs on a worker, until it has an outcome."""
    with store.database.writing() as connection:
        job = jobs.add_or_join(connection, order)
        if worker_id or outcome:
            job = jobs.read_job(jobs.start(connection, job.id, worker_id))
        if outcome and order.nightly_id:
            jobs.change(connection, job.id, status="succeeded", held=False, ended_at=job.started_at)
        elif outcome:
            end_attempt(connection, job, outcome, **values)
        elif values:
            jobs.change(connection, job.id, **values)


class Consumer(Attempts):
    """A new worker, which takes only what the test tells it to."""

    def __init__(self, store, environment=ENVIRONMENT, worker_id=None, **settings):
        super().__init__(store, Settings(**settings))
        self.id = worker_id or store.workers.register(environment, 0, None, 60)
        self._queues = queues(environment)

    def take_ticket(self):
        """As Procrastinate's worker does."""
        fetch = text("SELECT args, id FROM procrastinate_fetch_job_v2(CAST(:queues AS varchar[]), NULL)")
        with self._store.database.writing() as connection:
            arguments, ticket = connection.execute(fetch, {"queues": self._queues}).one()
        return ticket and (arguments["job_id"], ticket)

    def take(self):
        while ticket := self.take_ticket():
            if job := self.claim(*ticket, self.id):
                return job
        return None


consumer = Consumer


def lose(store, worker_id):
    """As if the worker had been silent for too long."""
    store.workers.beat(worker_id, 0)
