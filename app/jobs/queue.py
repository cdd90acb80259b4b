"""Puts jobs and nightly runs on the queue, and cancels them."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from ..store import Store
from ..store.pool import jobs, nightly, nightly_steps
from ..store.pool.jobs import Job, Order
from ..store.pool.nightly import Limits, Night
from ..store.pool.nightly_steps import Task
from ..store.pool.workers import Environment
from . import tasks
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
                tasks.defer_job(connection, job)
            return job

    def cancel(self, job: Job) -> None:
        """A running job stops at its next progress report. One that has ended stays as it is."""
        with self._database.writing() as connection:
            if job.order.nightly_id:
                end_night(connection, job.order.nightly_id, "cancelled")
            else:
                tasks.cancel(connection, "job_id", [job.id])
                jobs.update_unfinished(connection, job.id, status="cancelled")

    def begin_night(
        self, place: Environment, limits: Limits, plan: Sequence[Task], due: datetime
    ) -> Night | None:
        """None if it exists already, or the one before is still going."""
        with self._database.writing() as connection:
            for earlier in nightly.under_way(connection, place):
                if earlier.status == "running":
                    return None
                # No worker is left for it, as after a toolchain upgrade. It must not block later nights.
                end_night(connection, earlier.id, "cancelled")
            if night := nightly.add_night(connection, place, limits, plan, scheduled_for=due):
                versions = {name: version for name, version in vars(place.toolchain).items() if version}
                order = Order(
                    place.chip, place.backend, None, limits.trials, toolchain=versions, nightly_id=night.id
                )
                jobs.add_or_join(connection, order)
                for step in nightly_steps.steps_of(connection, night.id):
                    tasks.defer_step(connection, step)
            return night


def end_night(connection: Connection, nightly_id: int, status: jobs.JobStatus) -> None:
    """Take a run's steps off the queue, and end the job that stands for it. Its report follows."""
    nightly_steps.lock_night(connection, nightly_id)
    tasks.cancel(connection, "step_id", (step.id for step in nightly_steps.steps_of(connection, nightly_id)))
    jobs.update_unfinished(connection, nightly_id=nightly_id, status=status)
