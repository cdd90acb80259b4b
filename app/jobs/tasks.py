"""Our two tasks, their queues, and Procrastinate's operations. Importing this needs no Procrastinate.

They run on the store's connections, so that the queue and our records of it change in one transaction.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import combinations

from sqlalchemy import Connection, RowMapping, text

from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import Reason, Step
from ..store.pool.workers import Environment


def procrastinate(connection: Connection, operation: str, **arguments: object) -> Sequence[RowMapping]:
    from procrastinate.sql import queries

    return connection.exec_driver_sql(queries[operation], arguments).mappings().all()


def defer_job(connection: Connection, job: Job) -> None:
    queue = _job_queue(job.order.chip, job.order.backend, job.order.toolchain)
    # With the lock, a duplicate of a running job waits for it, and then finds its trials stored.
    _defer(connection, "tiletune.job", queue, {"job_id": job.id}, job.order.merge_key)


def defer_step(connection: Connection, step: Step) -> None:
    _defer(connection, "tiletune.step", step_queue(step.nightly_id, step.task.reason), {"step_id": step.id})


def cancel(connection: Connection, argument: str, ids: Iterable[int]) -> None:
    """By `job_id` or `step_id`. Those that wait are deleted, and those that run are asked to stop."""
    query = text("SELECT id FROM procrastinate_jobs WHERE (args ->> :argument)::bigint = ANY(:ids)")
    for queued in connection.scalars(query, {"argument": argument, "ids": list(ids)}).all():
        procrastinate(connection, "cancel_job", job_id=queued, abort=True, delete_job=True)


def step_queue(nightly_id: int, reason: Reason) -> str:
    """One for each reason, because the budget decides which comes next."""
    return f"nightly-{nightly_id}-{reason}"


def job_queues(place: Environment) -> list[str]:
    """One for each part of the worker's toolchain that a job may name."""
    versions = [pair for pair in asdict(place.toolchain).items() if pair[1]]
    subsets = (subset for size in range(len(versions) + 1) for subset in combinations(versions, size))
    return [_job_queue(place.chip, place.backend, dict(subset)) for subset in subsets]


def _job_queue(chip: str, backend: str, toolchain: Mapping[str, str]) -> str:
    """Hashed, since it becomes part of a notification channel's name, which holds 63 bytes."""
    spelled = json.dumps([chip, dict(toolchain)], sort_keys=True)
    return f"{backend}-{hashlib.sha256(spelled.encode()).hexdigest()[:24]}"


def _defer(connection: Connection, task: str, queue: str, args: object, lock: str | None = None) -> None:
    procrastinate(connection, "defer_jobs", jobs=[(queue, task, 0, lock, None, json.dumps(args), None)])
