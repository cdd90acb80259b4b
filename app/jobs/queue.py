"""Submits jobs, and gives each waiting one a ticket. Importing this needs no Procrastinate."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import combinations

from sqlalchemy import Connection, column, exists, select, table, update
from sqlalchemy.exc import OperationalError

from ..store import Store
from ..store.pool.jobs import Job, Order, read_job
from ..store.pool.tables import jobs
from ..store.pool.workers import Environment
from .schema import migrate_queue

JOB_TASK = "tiletune.job"
NIGHTLY_PRIORITY = 2
"""A night starts on time, however many other jobs wait."""
RESUMED_PRIORITY = 1
"""A job that has had its turn does not go to the back of the queue."""

_tickets = table("procrastinate_jobs", column("id"))


class Queue:
    """Opening one makes the queue's tables as needed. Raises `NoQueue` on SQLite."""

    def __init__(self, store: Store) -> None:
        migrate_queue(store.database)
        from procrastinate import App, SyncPsycopgConnector

        self._store = store
        # Never opened: tickets are written on the store's connections.
        self._app = App(connector=SyncPsycopgConnector())

    def submit(self, order: Order) -> Job:
        job = self._store.jobs.submit(order)
        self.issue_tickets(job.id)
        return job

    def issue_tickets(self, job_id: int | None = None) -> None:
        """To one job, or to all that wait without one. A ticket is deleted when it has been used."""
        query = select(jobs).where(
            jobs.c.status == "waiting", ~exists().where(_tickets.c.id == jobs.c.ticket_id)
        )
        if job_id is not None:
            query = query.where(jobs.c.id == job_id)
        with self._store.database.writing() as connection:
            locked = query.order_by(jobs.c.id).with_for_update(of=jobs, skip_locked=True)
            for row in connection.execute(locked).mappings().all():
                ticket_id = self._defer(connection, read_job(row))
                connection.execute(update(jobs).where(jobs.c.id == row["id"]).values(ticket_id=ticket_id))

    def _defer(self, connection: Connection, job: Job) -> int:
        import procrastinate

        order = job.order
        deferrer = self._app.configure_task(
            JOB_TASK,
            queue=queue_name(order.chip, order.backend, order.toolchain),
            # A duplicate of a running job waits for it, and then finds its trials stored.
            lock=order.merge_key if order.workload else None,
            priority=NIGHTLY_PRIORITY if order.nightly_id else RESUMED_PRIORITY if job.attempts else 0,
            schedule_at=job.not_before,
            connection=connection.connection.driver_connection,
        )
        try:
            return deferrer.defer(job_id=job.id)
        except procrastinate.exceptions.ConnectorException as error:
            # As the store's own errors are, so that it is explained and known for an outage.
            raise OperationalError(None, None, error.__cause__ or error) from error


def queue_name(chip: str, backend: str, toolchain: Mapping[str, str]) -> str:
    """Hashed, since it becomes part of a notification channel's name, which holds 63 bytes."""
    spelled = json.dumps([chip, dict(toolchain)], sort_keys=True)
    return f"{backend}-{hashlib.sha256(spelled.encode()).hexdigest()[:24]}"


def queues_for(place: Environment) -> list[str]:
    """One for each part of the worker's toolchain that a job may name."""
    versions = [pair for pair in asdict(place.toolchain).items() if pair[1]]
    subsets = (subset for size in range(len(versions) + 1) for subset in combinations(versions, size))
    return [queue_name(place.chip, place.backend, dict(subset)) for subset in subsets]
