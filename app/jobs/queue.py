"""Puts jobs and nightly runs on the queue, and cancels them. Importing this needs no Procrastinate.

Its operations run on the store's connections, so that the queue and our records change in one transaction.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import combinations, product

from sqlalchemy import Connection, RowMapping, text

from ..core.catalogue import spec_of, specs
from ..store import Store
from ..store.pool import jobs, nightly, nightly_steps
from ..store.pool.jobs import Job, Order
from ..store.pool.nightly import Limits, Night
from ..store.pool.nightly_steps import Reason, Step, Task
from ..store.pool.workers import Environment
from .schema import migrate_queue


class Queue:
    """Opening one makes the queue's tables as needed. Raises `NoQueue` on SQLite."""

    def __init__(self, store: Store) -> None:
        migrate_queue(store.database)
        self._database = store.database

    def submit(self, order: Order) -> Job:
        """A new job, or the waiting duplicate that it joined."""
        with self._database.writing() as connection:
            job = jobs.add_or_join(connection, order)
            if job.submissions == 1:
                queue = _job_queue(order.chip, order.backend, order.toolchain, users_function(order))
                # With the lock, a duplicate of a running job waits for it, and then finds its trials stored.
                _defer(connection, "tiletune.job", queue, {"job_id": job.id}, order.merge_key)
            return job

    def cancel(self, job: Job) -> None:
        """A running job stops at its next progress report. One that has ended stays as it is."""
        with self._database.writing() as connection:
            if job.order.nightly_id:
                end_night(connection, job.order.nightly_id, "cancelled")
            else:
                cancel_queued(connection, "job_id", [job.id])
                jobs.update_unfinished(connection, job.id, status="cancelled")

    def begin_night(
        self, environment: Environment, limits: Limits, plan: Sequence[Task], due: datetime
    ) -> Night | None:
        """None if it exists already, or the one before is still going."""
        with self._database.writing() as connection:
            for earlier in nightly.under_way(connection, environment):
                if earlier.status == "running":
                    return None
                # No worker is left for it, as after a toolchain upgrade. It must not block later nights.
                end_night(connection, earlier.id, "cancelled")
            if night := nightly.add_night(connection, environment, limits, plan, scheduled_for=due):
                chip, backend, versions = environment.chip, environment.backend, _versions(environment)
                order = Order(chip, backend, None, limits.trials, toolchain=versions, nightly_id=night.id)
                jobs.add_or_join(connection, order)
                for step in nightly_steps.steps_of(connection, night.id):
                    defer_step(connection, step)
            return night


def end_night(connection: Connection, nightly_id: int, status: jobs.JobStatus) -> None:
    """Take a run's steps off the queue, and end the job that stands for it. Its report follows."""
    nightly_steps.lock_night(connection, nightly_id)
    cancel_queued(connection, "step_id", (step.id for step in nightly_steps.steps_of(connection, nightly_id)))
    jobs.update_unfinished(connection, nightly_id=nightly_id, status=status)


def procrastinate(connection: Connection, operation: str, **arguments: object) -> Sequence[RowMapping]:
    from procrastinate.sql import queries

    return connection.exec_driver_sql(queries[operation], arguments).mappings().all()


def defer_step(connection: Connection, step: Step) -> None:
    _defer(connection, "tiletune.step", step_queue(step.nightly_id, step.task.reason), {"step_id": step.id})


def cancel_queued(connection: Connection, argument: str, ids: Iterable[int]) -> None:
    """By `job_id` or `step_id`. Those that wait are deleted, and those that run are asked to stop."""
    query = text("SELECT id FROM procrastinate_jobs WHERE (args ->> :argument)::bigint = ANY(:ids)")
    for queued in connection.scalars(query, {"argument": argument, "ids": list(ids)}).all():
        procrastinate(connection, "cancel_job", job_id=queued, abort=True, delete_job=True)


def step_queue(nightly_id: int, reason: Reason) -> str:
    """One for each reason, because the budget decides which comes next."""
    return f"nightly-{nightly_id}-{reason}"


def job_queues(environment: Environment) -> list[str]:
    """One for each part of the worker's toolchain that a job may name, and each decorated function it has."""
    versions = _versions(environment).items()
    subsets = [dict(subset) for size in range(len(versions) + 1) for subset in combinations(versions, size)]
    functions = dict.fromkeys(spec.own_queue for spec in specs())
    return [
        _job_queue(environment.chip, environment.backend, *needs) for needs in product(subsets, functions)
    ]


def users_function(order: Order) -> str | None:
    """A decorated function's job waits for a worker that has loaded its module."""
    return spec_of(order.workload.op, import_plugins=True).own_queue if order.workload else None


def _versions(environment: Environment) -> dict[str, str]:
    return {name: version for name, version in vars(environment.toolchain).items() if version}


def _job_queue(chip: str, backend: str, toolchain: Mapping[str, str], function: str | None) -> str:
    """Hashed, since it becomes part of a notification channel's name, which holds 63 bytes."""
    spelled = json.dumps([chip, dict(toolchain), *filter(None, [function])], sort_keys=True)
    return f"{backend}-{hashlib.sha256(spelled.encode()).hexdigest()[:24]}"


def _defer(connection: Connection, task: str, queue: str, args: object, lock: str | None = None) -> None:
    procrastinate(connection, "defer_jobs", jobs=[(queue, task, 0, lock, None, json.dumps(args), None)])
