"""A worker: takes the jobs and nightly steps of one chip and backend, and looks after its device."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import NoReturn, TypeVar

from ..backends.base import Backend
from ..core.errors import HostError, InputError, TiletuneError, describe_error
from ..core.results import is_estimate
from ..nightly.step import environment_of, run_step
from ..settings import Settings
from ..store import Store
from ..store.db.outage import is_outage
from ..store.pool.nightly_steps import AttemptResult, Step
from .consumer import Attempt, Consumer, log_fields
from .device_health import MAX_FAULTS, DeviceHealth
from .heartbeat import heartbeat
from .schedule import Schedule
from .tuning_job import run_job

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


class Withdrawn(BaseException):
    """The work was cancelled or given to another worker. As after Ctrl-C, its run counts as interrupted."""


class Worker:
    def __init__(
        self, backend: Backend, device: int, store: Store, settings: Settings, schedule: Schedule
    ) -> None:
        self._backend = backend
        self._device = DeviceHealth(backend, device, lambda: self._patiently(self._report_device))
        self._store = store
        self._settings = settings
        self._schedule = schedule
        self._poll_seconds = min(settings.worker_lost_seconds / 20, 1)
        self._last_beat = self._in_touch_since = time.monotonic()

    def run(self) -> NoReturn:
        """Until Ctrl-C or SIGTERM, which hand the running job back."""
        environment, lost_seconds = environment_of(self._backend), self._settings.worker_lost_seconds
        device = None if is_estimate(environment.source) else self._device.number
        self._id = self._store.workers.register(environment, device, self._schedule.cron, lost_seconds)
        self._consumer = Consumer(self._store, environment, self._id, self._settings)
        _log.info("worker started", extra={"worker": self._id, **vars(environment), "device": device})
        with heartbeat(self._store, self._id, lost_seconds, self._beat):
            try:
                if device is not None:
                    self._check_device()
                while True:
                    self._work_once()
            finally:
                with contextlib.suppress(TiletuneError):
                    self._consumer.hand_back(f"worker {self._id} was stopped")
                    self._consumer.unregister()
                _log.info("worker stopped", extra={"worker": self._id})

    def _beat(self) -> None:
        self._consumer.beat()
        moment, lost_seconds = time.monotonic(), self._settings.worker_lost_seconds
        # After an outage every worker looks lost, so the others get time to come back first.
        if moment - self._last_beat > lost_seconds / 2:
            self._in_touch_since = moment
        self._last_beat = moment
        if moment - self._in_touch_since >= lost_seconds:
            self._consumer.recover()

    def _work_once(self) -> None:
        if self._device.is_set_aside:
            _log.error("the device is set aside", extra={"worker": self._id, "device": self._device.number})
            time.sleep(self._settings.device_retry_seconds)
            self._check_device()
            return
        try:
            self._patiently(self._schedule.report_nights)
            self._patiently(self._schedule.begin_night)
        except Exception:
            # Trouble with a night's plan or report is no reason to stop taking jobs.
            _log.exception("a nightly run could not be started or ended")
        with self._device.job_lock():
            if attempt := self._patiently(self._take):
                self._attempt(attempt)
                return
        time.sleep(self._poll_seconds)

    def _take(self) -> Attempt | None:
        # The database may have committed a fetch and then gone before it could answer.
        self._consumer.hand_back("the database was away")
        return self._consumer.take()

    def _attempt(self, attempt: Attempt) -> None:
        fields = log_fields(attempt.work)
        _log.info("job started", extra=fields)
        # A retry starts on a device that is known to work, so that it alone is to blame for breaking it.
        if attempt.retries and (broken := self._device.probe()):
            outcome = AttemptResult("waiting", error=f"the device of worker {self._id} failed: {broken}")
            self._patiently(lambda: self._consumer.end(attempt, outcome))
            return
        try:
            outcome = self._patiently(lambda: self._perform(attempt))
        except Withdrawn:
            self._patiently(lambda: self._consumer.end(attempt, AttemptResult("waiting")))
            _log.info("job withdrawn", extra=fields)
        except Exception as error:
            unexpected = not isinstance(error, TiletuneError)
            _log.warning("job failed", extra={**fields, "error": describe_error(error)}, exc_info=unexpected)
            self._fail(attempt, error)
        else:
            self._patiently(lambda: self._consumer.end(attempt, outcome))
            _log.info("job succeeded" if outcome.status == "done" else "job ended", extra=fields)
            if outcome.status == "done":
                self._device.worked()

    def _perform(self, attempt: Attempt) -> AttemptResult:
        """Called again after an outage, which has left its run unended and its progress further on."""
        self._store.runs.interrupt_own()

        def report(**progress: object) -> None:
            if not self._consumer.report(attempt, progress):
                raise Withdrawn

        if isinstance(attempt.work, Step):
            return run_step(attempt.work, self._backend, self._store, report)
        latest = self._store.jobs.get(attempt.work.id) or attempt.work
        return run_job(latest, self._backend, self._store, report)

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        work, consumer, reason = attempt.work, self._consumer, describe_error(error)
        if not self._device.failed(attempt.queued_id, error):
            # The next night tries a failed step again.
            final = isinstance(error, InputError) or isinstance(work, Step)
            self._patiently(lambda: consumer.fail(attempt, reason, final, pause=True))
            return
        reason = f"the device of worker {self._id} failed: {reason}"
        if attempt.retries:
            # The second device that it breaks is its last, however many attempts are allowed.
            final = work.broken_worker_id not in (None, self._id)
            self._patiently(lambda: consumer.fail(attempt, reason, final, broken_worker_id=self._id))
        else:
            # The device may have broken while it was idle.
            outcome = AttemptResult("waiting", error=reason)
            self._patiently(lambda: consumer.end(attempt, outcome, broken_worker_id=self._id))

    def _check_device(self) -> None:
        with self._device.job_lock():
            broken = self._device.probe(MAX_FAULTS)
        if self._device.faults and not broken:
            _log.info("the device works again", extra={"worker": self._id, "device": self._device.number})
            self._device.worked()

    def _report_device(self) -> None:
        device = self._device
        self._store.workers.report_device(self._id, device.faults, device.last_fault, device.is_set_aside)

    def _patiently(self, call: Callable[[], Result]) -> Result:
        """Repeat a call for as long as the database is away."""
        while True:
            try:
                return call()
            except HostError as error:
                if not is_outage(error):
                    raise
                _log.warning("waiting for the database", extra={"error": error})
                time.sleep(2 * self._poll_seconds)
