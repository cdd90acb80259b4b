"""A worker's tuning process: it holds the device from job to job, and looks after it."""

import logging
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import NoReturn, TypeVar

from ..backends.base import Backend
from ..core.errors import HostError
from ..core.results import is_estimate
from ..nightly.step import environment_of
from ..settings import Settings
from ..store import Store
from ..store.db.outage import is_outage
from .attempts import Attempts
from .device_health import MAX_FAULTS, DeviceHealth
from .intake import poll_seconds
from .runner import Runner
from .schedule import Schedule
from .tickets import queues

Result = TypeVar("Result")

_log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, backend: Backend, device: int, store: Store, settings: Settings, schedule: Schedule
    ) -> None:
        self._environment = environment_of(backend)
        self._device = DeviceHealth(backend, device, lambda: self._patiently(self._report_device))
        self._runner = Runner(backend, self._device, store, settings, self._patiently)
        self._store = store
        self._settings = settings
        self._schedule = schedule

    def run(self, intake: Connection) -> NoReturn:
        """Until SIGTERM. `intake.py` describes the messages."""
        environment, settings = self._environment, self._settings
        device = None if is_estimate(environment.source) else self._device.number
        self._id = self._store.workers.register(
            environment, device, self._schedule.cron, settings.worker_lost_seconds
        )
        _log.info("worker started", extra={"worker": self._id, **vars(environment), "device": device})
        self._store.runs.worker_id = self._id
        intake.send((self._id, queues(environment)))
        if device is not None:
            self._check_device()
        while True:
            while self._device.is_set_aside:
                _log.error("the device is set aside", extra={"worker": self._id, "device": device})
                time.sleep(settings.device_retry_seconds)
                self._check_device()
            self._work(intake)
            intake.send(False)

    def _work(self, intake: Connection) -> None:
        """Until the device is set aside."""
        attempts = Attempts(self._store, self._settings)
        while not self._device.is_set_aside:
            self._tend_nights()
            intake.send(True)
            while not intake.poll(poll_seconds(self._settings)):
                self._tend_nights()
            job_id, ticket_id = intake.recv()
            with self._device.job_lock():
                if job := self._patiently(partial(attempts.claim, job_id, ticket_id, self._id)):
                    self._runner.attempt(job)

    def _tend_nights(self) -> None:
        try:
            self._patiently(self._schedule.report_nights)
            self._patiently(self._schedule.begin_night)
        except Exception:
            # Trouble with a night's plan or report is no reason to stop taking jobs.
            _log.exception("a nightly run could not be started or ended")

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
                time.sleep(2 * poll_seconds(self._settings))
