"""A worker's side of the queue: it fetches, finishes and retries Procrastinate's jobs.

Procrastinate's own worker loop is not used. That lets a worker that was presumed lost finish its successor's
job, gives up its job in an outage, and works on a thread that no signal can interrupt.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, RowMapping, text

from ..settings import Settings
from ..store import Store
from ..store.db.clock import shared_now
from ..store.pool import jobs, nightly, nightly_steps
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import AttemptResult, Step
from ..store.pool.workers import LISTED_FOR, Environment
from .queue import cancel_queued, defer_step, end_night, job_queues, procrastinate, step_queue

RESUMED_PRIORITY = 1
"""A job that has been started once does not go to the back of the queue."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Attempt:
    queued_id: int
    retries: int
    """Procrastinate's count, which tells this attempt from the next."""
    work: Job | Step


class Consumer:
    def __init__(self, store: Store, environment: Environment, worker_id: int, settings: Settings) -> None:
        self._store = store
        self._environment = environment
        self._worker_id = worker_id
        self._settings = settings
        self._id = 0
        """Among Procrastinate's workers, from the first `take`."""

    def unregister(self) -> None:
        with self._store.database.writing() as connection:
            procrastinate(connection, "unregister_worker", worker_id=self._id)

    def beat(self) -> None:
        with self._store.database.writing() as connection:
            procrastinate(connection, "update_heartbeat", worker_id=self._id)

    def take(self) -> Attempt | None:
        """A nightly step goes first, so that a night starts on time however many jobs wait."""
        with self._store.database.writing() as connection:
            # A worker that was silent for long has been pruned, and registers again.
            registered = text("SELECT 1 FROM procrastinate_workers WHERE id = :id FOR KEY SHARE")
            if not connection.scalar(registered, {"id": self._id}):
                self._id = procrastinate(connection, "register_worker")[0]["worker_id"]
            for night in nightly.under_way(connection, self._environment):
                is_ours = night.environment == self._environment
                if is_ours and (attempt := self._take_step(connection, night.id)):
                    return attempt
            if queued := self._fetch(connection, job_queues(self._environment)):
                job = jobs.start_job(connection, queued["args"]["job_id"], self._worker_id)
                return Attempt(queued["id"], queued["attempts"], job)
            return None

    def report(self, attempt: Attempt, progress: Mapping[str, Any]) -> bool:
        """False once the attempt is over: it was cancelled, or given to another worker."""
        with self._store.database.writing() as connection:
            queued = _held(connection, attempt)
            if queued is None or queued["abort_requested"]:
                return False
            if isinstance(attempt.work, Step):
                jobs.update_unfinished(connection, nightly_id=attempt.work.nightly_id, progress=progress)
            else:
                jobs.update_unfinished(connection, attempt.work.id, progress=progress)
            return True

    def end(self, attempt: Attempt, outcome: AttemptResult, pause_seconds: float = 0, **noted: int) -> None:
        """An attempt that was given to another worker changes nothing. Safe to repeat."""
        work = attempt.work
        with self._store.database.writing() as connection:
            if isinstance(work, Step):
                nightly_steps.lock_night(connection, work.nightly_id)
            if (queued := _held(connection, attempt)) is None:
                return
            not_before = shared_now(connection) + timedelta(seconds=pause_seconds) if pause_seconds else None
            if outcome.status == "waiting" and not queued["abort_requested"]:
                retry = {"retry_at": not_before, "new_priority": RESUMED_PRIORITY}
                unchanged = {"new_queue_name": None, "new_lock": None}
                procrastinate(connection, "retry_job", job_id=attempt.queued_id, **retry, **unchanged)
            else:
                status = "failed" if outcome.status == "failed" else "succeeded"
                procrastinate(connection, "finish_job", job_id=queued["id"], status=status, delete_job=True)
            if isinstance(work, Job):
                jobs.end_job(connection, work.id, outcome, not_before=not_before, **noted)
                return
            outcome = replace(outcome, follow_up=None) if queued["abort_requested"] else outcome
            if follow_up := nightly_steps.end_step(connection, work, outcome, **noted):
                added, replaced = follow_up
                cancel_queued(connection, "step_id", replaced)
                defer_step(connection, added)

    def fail(
        self, attempt: Attempt, error: str, final: bool = False, pause: bool = False, **noted: int
    ) -> None:
        """Count a failure. The work waits for another attempt, unless it has failed too often."""
        failures = attempt.work.failures + 1
        if final or failures >= self._settings.job_attempts:
            self.end(attempt, AttemptResult("failed", error=error), failures=failures, **noted)
        else:
            seconds = self._settings.job_retry_seconds * 2**attempt.work.failures if pause else 0
            self.end(attempt, AttemptResult("waiting", error=error), seconds, failures=failures, **noted)

    def hand_back(self, reason: str) -> None:
        """Whatever this worker holds, with no failure counted."""
        anything = dict.fromkeys(("id", "queue_name", "task_name", "lock", "queueing_lock"))
        for attempt in self._attempts("list_jobs", **anything, status="doing", worker_id=self._id):
            self.end(attempt, AttemptResult("waiting", error=reason))

    def recover(self) -> None:
        """Take work from lost workers. That counts as a failure, since a job can kill its worker."""
        silence = {"seconds_since_heartbeat": self._settings.worker_lost_seconds}
        for lost in self._attempts("select_stalled_jobs_by_heartbeat", queue=None, task_name=None, **silence):
            worker = self._store.workers.get(lost.work.worker_id or 0)
            # Its host may allow a longer silence than this one does.
            if worker and worker.state in ("lost", "stopped"):
                self.fail(lost, f"worker {worker.id} on {worker.host} stopped answering")
                _log.warning("job taken from a lost worker", extra=log_fields(lost.work))
        with self._store.database.writing() as connection:
            seconds = LISTED_FOR.total_seconds()
            procrastinate(connection, "prune_stalled_workers", seconds_since_heartbeat=seconds)

    def _take_step(self, connection: Connection, nightly_id: int) -> Attempt | None:
        seconds, reasons = nightly_steps.allowance(connection, nightly_id)
        for reason in reasons:
            if queued := self._fetch(connection, [step_queue(nightly_id, reason)]):
                step_id = queued["args"]["step_id"]
                step = nightly_steps.start_step(connection, step_id, seconds, self._worker_id)
                started = {"status": "running", "attempts": 1, "worker_id": self._worker_id}
                jobs.update_unfinished(connection, None, nightly_id, **started)
                return Attempt(queued["id"], queued["attempts"], step)
        # A running step may yet return some of the budget, or add a tuning.
        if not nightly_steps.steps_of(connection, nightly_id, status="running"):
            end_night(connection, nightly_id, "succeeded")
        return None

    def _fetch(self, connection: Connection, queues: list[str]) -> RowMapping | None:
        (queued,) = procrastinate(connection, "fetch_job", queues=queues, worker_id=self._id)
        return queued if queued["id"] else None

    def _attempts(self, operation: str, **arguments: object) -> list[Attempt]:
        with self._store.database.reading() as connection:
            found = procrastinate(connection, operation, **arguments)
            return [Attempt(one["id"], one["attempts"], _work(connection, **one["args"])) for one in found]


def log_fields(work: Job | Step) -> dict[str, object]:
    if isinstance(work, Job):
        return {"job": work.id, "workload": work.order.workload, "attempt": work.attempts}
    return {"nightly": work.nightly_id, "workload": work.task.workload}


def _work(connection: Connection, job_id: int = 0, step_id: int = 0) -> Job | Step:
    work = jobs.get_job(connection, job_id) if job_id else nightly_steps.get_step(connection, step_id)
    assert work is not None
    return work


def _held(connection: Connection, attempt: Attempt) -> RowMapping | None:
    """Procrastinate's row, locked, for as long as the attempt is the current one."""
    query = text(
        "SELECT id, abort_requested FROM procrastinate_jobs "
        "WHERE id = :id AND attempts = :retries AND status = 'doing' FOR UPDATE"
    )
    return connection.execute(query, {"id": attempt.queued_id, "retries": attempt.retries}).mappings().first()
