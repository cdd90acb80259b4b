"""Puts jobs and nightly runs on the queue, and cancels them."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from ..settings import Settings, load_settings
from ..store import Store
from ..store.pool import jobs, nightly, nightly_steps
from ..store.pool.jobs import Job, Order
from ..store.pool.nightly import Limits, Night
from ..store.pool.nightly_steps import Task
from ..store.pool.tables import jobs as table
from ..store.pool.tables import nightly_runs
from ..store.pool.workers import Environment
from . import tickets
from .attempts import Attempts
from .schema import migrate_queue


class Queue:
    """Opening one makes the queue's tables as needed. Raises `NoQueue` on SQLite."""

    def __init__(self, store: Store, settings: Settings | None = None) -> None:
        migrate_queue(store.database)
        self._store = store
        self._attempts = Attempts(store, settings or load_settings())

    def submit(self, order: Order) -> Job:
        """A new job, or the waiting duplicate that it joined. The job of a lost worker waits."""
        self._attempts.recover(table.c.merge_key == order.merge_key)
        with tickets.changing(self._store, order) as connection:
            return jobs.add_or_join(connection, order)

    def cancel(self, job: Job) -> None:
        """A running job stops at its next progress report. One that has ended stays as it is."""
        with tickets.changing(self._store, job.order) as connection:
            if job.order.nightly_id:
                _cancel_night(connection, job.order.nightly_id)
            jobs.update_unfinished(connection, table.c.id == job.id, status="cancelled")

    def begin_night(
        self, environment: Environment, limits: Limits, plan: Sequence[Task], due: datetime
    ) -> Night | None:
        """None if it exists already, or the one before is still going."""
        with self._store.database.writing() as connection:
            for earlier in nightly.under_way(connection, environment):
                if not nightly.deserted(connection, nightly_runs.c.id == earlier.id):
                    return None
                # No worker is left for it, as after a toolchain upgrade. It must not block later nights.
                _cancel_night(connection, earlier.id)
            if night := nightly.add_night(connection, environment, limits, plan, scheduled_for=due):
                chip, backend, versions = environment.chip, environment.backend, tickets.versions(environment)
                order = Order(chip, backend, None, limits.trials, toolchain=versions, nightly_id=night.id)
                tickets.offer(connection, jobs.add_or_join(connection, order))
            return night


def _cancel_night(connection: Connection, nightly_id: int) -> None:
    """Its report follows."""
    nightly_steps.defer_steps(connection, nightly_id)
    jobs.update_unfinished(connection, jobs.of_night(nightly_id), status="cancelled")
