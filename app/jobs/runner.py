"""Runs attempts on one device, for a worker or for `tiletune nightly`, and judges their failures."""

import logging
from collections.abc import Callable
from typing import Any

from ..backends.base import Backend
from ..core.errors import HostError, InputError, TiletuneError, describe_error
from ..nightly.step import run_step
from ..settings import Settings
from ..store import Store
from ..store.db.outage import is_outage
from ..store.pool.jobs import Job
from ..store.pool.nightly_steps import AttemptResult, Step
from .attempts import Attempts, log_fields
from .device_health import DeviceHealth
from .tuning_job import run_job

_log = logging.getLogger(__name__)


class Withdrawn(BaseException):
    """The job was cancelled or given to another worker. As after Ctrl-C, its run counts as interrupted."""


class Runner:
    """`call` makes each call that needs the database, and may repeat it through an outage."""

    def __init__(
        self,
        backend: Backend,
        device: DeviceHealth,
        store: Store,
        settings: Settings,
        call: Callable[[Callable[[], Any]], Any] = lambda once: once(),
    ) -> None:
        self._backend = backend
        self._device = device
        self._store = store
        self._attempts = Attempts(store, settings)
        self._call = call

    def run_night(self, nightly_id: int, worker_id: int) -> None:
        """With no queue, until the steps or the budget run out. A broken device or database raises."""
        while step := self._store.nightly_steps.start_next(nightly_id, worker_id):
            try:
                if not self.attempt(step) or self._device.is_set_aside:
                    raise HostError(self._device.last_fault)
            finally:
                self._store.nightly_steps.end(step, AttemptResult("waiting"))

    def attempt(self, job: Job) -> bool:
        """False if the device is broken."""
        # A step logs its own end.
        fields, level = log_fields(job), logging.DEBUG if isinstance(job, Step) else logging.INFO
        _log.log(level, "job started", extra=fields)
        # A retry starts on a device that is known to work, so that it alone is to blame for breaking it.
        if job.attempts > 1 and (broken := self._device.probe()):
            self._end(
                job, AttemptResult("waiting", error=f"the device of worker {job.worker_id} failed: {broken}")
            )
            return False
        try:
            outcome = self._call(lambda: self._perform(job))
        except Withdrawn:
            self._end(job, AttemptResult("waiting"))
            _log.info("job withdrawn", extra=fields)
        except Exception as error:
            if is_outage(error):
                raise
            unexpected = not isinstance(error, TiletuneError)
            _log.warning("job failed", extra={**fields, "error": describe_error(error)}, exc_info=unexpected)
            return self._fail(job, error)
        else:
            self._end(job, outcome)
            _log.log(level, "job succeeded" if outcome.status == "done" else "job ended", extra=fields)
            if outcome.status == "done":
                self._device.worked()
        return True

    def _perform(self, job: Job) -> AttemptResult:
        """Called again after an outage, which has left its run unended and its progress further on."""
        self._store.runs.interrupt_own()

        def report(**progress: object) -> None:
            if not self._attempts.report(job, progress):
                raise Withdrawn

        if isinstance(job, Step):
            return run_step(job, self._backend, self._store, report)
        return run_job(self._store.jobs.get(job.id) or job, self._backend, self._store, report)

    def _fail(self, job: Job, error: Exception) -> bool:
        reason, worker_id = describe_error(error), job.worker_id
        if not self._device.failed(job.id, error):
            # The next night tries a failed step again.
            final = isinstance(error, InputError) or isinstance(job, Step)
            self._call(lambda: self._attempts.fail(job, AttemptResult("waiting", error=reason), final, True))
            return True
        outcome = AttemptResult("waiting", error=f"the device of worker {worker_id} failed: {reason}")
        if job.attempts > 1:
            # The second device that it breaks is its last, however many attempts are allowed.
            final = job.broken_worker_id not in (None, worker_id)
            self._call(lambda: self._attempts.fail(job, outcome, final, broken_worker_id=worker_id))
        else:
            # The device may have broken while it was idle.
            self._end(job, outcome, broken_worker_id=worker_id)
        return False

    def _end(self, job: Job, outcome: AttemptResult, **noted: Any) -> None:
        self._call(lambda: self._attempts.end(job, outcome, **noted))
