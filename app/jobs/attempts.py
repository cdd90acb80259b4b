"""How an attempt at a job begins and ends, and what becomes of the work of a process that is gone."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, select

from ..settings import Settings
from ..store import Store
from ..store.db.clock import shared_now
from ..store.pool import jobs, nightly, nightly_steps
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import AttemptResult
from ..store.pool.tables import jobs as table
from ..store.pool.tables import nightly_runs, workers
from ..store.pool.workers import is_gone
from .tickets import CAN_BE_CLAIMED, changing, may_start

_log = logging.getLogger(__name__)


class Attempts:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings

    def claim(self, job_id: int, ticket_id: int, worker_id: int) -> Job | None:
        """The job, or the next step of its night. None if the ticket is out of date or came too early."""
        # The database may have committed a claim and then gone before it could answer.
        for held in self._find(table.c.held, table.c.worker_id == worker_id):
            self.end(held, AttemptResult("waiting", error="the database was away"))
        named = table.c.id == job_id, table.c.ticket_id == ticket_id, CAN_BE_CLAIMED
        for job in self._find(*named):
            with changing(self._store, job.order) as connection:
                if not jobs.find(connection, *named):
                    return None
                jobs.change(connection, job_id, ticket_id=None)
                if job.order.nightly_id:
                    return nightly_steps.start_step(connection, job.order.nightly_id, worker_id)
                if may_start(connection, job):
                    return jobs.read_job(jobs.start(connection, job_id, worker_id))
        return None

    def report(self, job: Job, progress: Mapping[str, Any]) -> bool:
        """False once the attempt is over: it was cancelled, or given to another worker."""
        with self._store.database.writing() as connection:
            jobs.lock(connection, job.order)
            goes_on = jobs.update_unfinished(connection, jobs.is_attempt(job), progress=progress)
            if goes_on and job.order.nightly_id:
                jobs.update_unfinished(connection, jobs.of_night(job.order.nightly_id), progress=progress)
            return goes_on

    def end(self, job: Job, outcome: AttemptResult, pause_seconds: float = 0, **noted: Any) -> None:
        with changing(self._store, job.order) as connection:
            if pause_seconds:
                noted["not_before"] = shared_now(connection) + timedelta(seconds=pause_seconds)
            nightly_steps.end_attempt(connection, job, outcome, **noted)

    def fail(
        self, job: Job, outcome: AttemptResult, final: bool = False, pause: bool = False, **noted: Any
    ) -> None:
        """Count a failure. The job waits for another attempt, unless it has failed too often."""
        final = final or job.failures + 1 >= self._settings.job_attempts
        seconds = self._settings.job_retry_seconds * 2**job.failures if pause and not final else 0
        outcome = replace(outcome, status="failed" if final else "waiting")
        self.end(job, outcome, seconds, failures=job.failures + 1, **noted)

    def recover(self, *only: ColumnElement[bool]) -> None:
        """Take work from stopped and lost workers. The second is a failure, as a job can kill its worker."""
        with self._store.database.reading() as connection:
            gone = select(workers.c.id).where(is_gone(connection))
            orphans = jobs.find(connection, table.c.held, table.c.worker_id.in_(gone), *only)
            deserted = nightly.deserted(connection, nightly_runs.c.status == "running")
        for job in orphans:
            worker = self._store.workers.get(job.worker_id or 0)
            assert worker and job.started_at
            seconds = max((worker.alive_at - job.started_at).total_seconds(), 0)
            if worker.state == "stopped":
                self.end(
                    job, AttemptResult("waiting", error=f"worker {worker.id} was stopped", seconds=seconds)
                )
            else:
                error = f"worker {worker.id} on {worker.host} stopped answering"
                self.fail(job, AttemptResult("waiting", error=error, seconds=seconds))
                _log.warning("job taken from a lost worker", extra=log_fields(job))
        for night in deserted:
            with self._store.database.writing() as connection:
                nightly.interrupt(connection, night)

    def offer_again(self, taken: Collection[int]) -> None:
        """Give a ticket to each job that has none, or whose ticket a worker has `taken` without a claim."""
        unoffered = table.c.ticket_id.is_(None) | table.c.ticket_id.in_(taken)
        for job in self._find(CAN_BE_CLAIMED, unoffered):
            with changing(self._store, job.order) as connection:
                jobs.update_unfinished(connection, (table.c.id == job.id) & unoffered, ticket_id=None)

    def _find(self, *conditions: ColumnElement[bool]) -> list[Job]:
        with self._store.database.reading() as connection:
            return jobs.find(connection, *conditions)


def log_fields(job: Job) -> dict[str, object]:
    whose = {"nightly": job.order.nightly_id} if job.order.nightly_id else {"job": job.id}
    return {**whose, "workload": job.order.workload, "attempt": job.attempts}
