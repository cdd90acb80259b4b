"""Made-up jobs and environments, for tests of the pool."""

import pytest
from sqlalchemy import text

from tests.support.records import CHIP, make_workload
from tiletune.core.target import Toolchain
from tiletune.jobs.consumer import Consumer
from tiletune.settings import Settings
from tiletune.store.pool import jobs
from tiletune.store.pool.jobs import Order
from tiletune.store.pool.workers import Environment

ENVIRONMENT = Environment(CHIP, "msprof", "msprof", Toolchain("3.2.0", "8.5.0"))

postgres_only = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


def make_order(rows=64, chip=CHIP, backend="msprof", trials=4, **fields):
    return Order(chip, backend, make_workload(shape=(rows, 1024)), trials, **fields)


def store_job(store, order, worker_id=None, outcome=None, **values):
    """A job's record without the queue, for pages to show. It runs on a worker, until it has an outcome."""
    with store.database.writing() as connection:
        job = jobs.add_or_join(connection, order)
        if worker_id:
            jobs.start_job(connection, job.id, worker_id)
        if outcome:
            jobs.end_job(connection, job.id, outcome, **values)
        elif values:
            jobs.update_unfinished(connection, job.id, **values)


def consumer(store, environment=ENVIRONMENT, **settings):
    """Of a new worker, which takes only what the test tells it to."""
    return Consumer(
        store, environment, store.workers.register(environment, 0, None, 60), Settings(**settings)
    )


def lose(store, worker_id):
    """As if the worker had been silent for too long."""
    store.workers.beat(worker_id, 0)
    with store.database.writing() as connection:
        connection.execute(text("UPDATE procrastinate_workers SET last_heartbeat = now() - interval '1 day'"))
