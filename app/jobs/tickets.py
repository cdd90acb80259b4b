"""Tickets: the Procrastinate jobs, one for each attempt, that tell a worker to claim one of our jobs.

A job names the one ticket that may start it, and any other is dropped by the worker that gets it.
Importing this needs no Procrastinate.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations, product

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ..core.catalogue import BUILTIN_SPECS, spec_of, specs
from ..store import Store
from ..store.pool import jobs, nightly_steps
from ..store.pool.jobs import Job, Order
from ..store.pool.tables import IS_LISTED
from ..store.pool.tables import jobs as table
from ..store.pool.workers import Environment

TASK = "tiletune.job"
CAN_BE_CLAIMED = IS_LISTED & table.c.status.in_(jobs.UNFINISHED) & ~table.c.held
"""A night's job is claimed for each of its steps."""
_NIGHT = "a nightly run"
_RANK = 10**9


@contextmanager
def changing(store: Store, order: Order) -> Iterator[Connection]:
    """A transaction on a job, its duplicates or its night. Whatever can start afterwards gets a ticket."""
    with store.database.writing() as connection:
        jobs.lock(connection, order)
        yield connection
        if not store.database.is_sqlite:
            same = (
                jobs.of_night(night) if (night := order.nightly_id) else table.c.merge_key == order.merge_key
            )
            for job in jobs.find(connection, same, CAN_BE_CLAIMED, table.c.ticket_id.is_(None)):
                offer(connection, job)


def offer(connection: Connection, job: Job) -> None:
    """Nights go first, so that they start on time, then jobs that were started before, then the oldest."""
    import psycopg
    from procrastinate import App, SyncPsycopgConnector, exceptions

    if not may_start(connection, job):
        return
    order = job.order
    kind = _NIGHT if order.nightly_id else users_function(order)
    ticket = App(connector=SyncPsycopgConnector()).configure_task(
        TASK,
        queue=_queue(order.chip, order.backend, order.toolchain, kind),
        priority=(2 if order.nightly_id else min(job.attempts, 1)) * _RANK - job.id % _RANK,
        schedule_at=job.not_before,
        connection=connection.connection.driver_connection,
    )
    try:
        jobs.change(connection, job.id, ticket_id=ticket.defer(job_id=job.id))
    except exceptions.ConnectorException as error:
        # So that an outage is known for one.
        raise DBAPIError.instance(None, None, error.__cause__ or error, psycopg.Error) from error


def may_start(connection: Connection, job: Job) -> bool:
    """A duplicate of a running job waits for it, and then finds its trials stored."""
    if night := job.order.nightly_id:
        return bool(nightly_steps.next_step(connection, night)) or not nightly_steps.is_at_work(
            connection, night
        )
    return not jobs.find(connection, table.c.merge_key == job.order.merge_key, table.c.held)


def queues(environment: Environment) -> list[str]:
    """One for each part of the worker's toolchain that a job may name, and each user's operator it has."""
    own = versions(environment)
    subsets = [dict(subset) for size in range(len(own) + 1) for subset in combinations(own.items(), size)]
    # A process that lacks a plugin's operator takes it for a decorated function, when it makes a ticket.
    users = [spec.name for spec in specs() if spec not in BUILTIN_SPECS]
    needs = [*product(subsets, [None, *users]), (own, _NIGHT)]
    return [_queue(environment.chip, environment.backend, *one) for one in needs]


def users_function(order: Order) -> str | None:
    """A decorated function's job waits for a worker that has loaded its module."""
    return spec_of(order.workload.op, import_plugins=True).own_queue if order.workload else None


def versions(environment: Environment) -> dict[str, str]:
    return {name: version for name, version in vars(environment.toolchain).items() if version}


def _queue(chip: str, backend: str, toolchain: Mapping[str, str], kind: str | None) -> str:
    """Hashed, since it becomes part of a notification channel's name, which holds 63 bytes."""
    spelled = json.dumps([chip, dict(toolchain), kind], sort_keys=True)
    return f"{backend}-{hashlib.sha256(spelled.encode()).hexdigest()[:24]}"
