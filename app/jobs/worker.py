"""A worker: takes the jobs of one chip and backend, one at a time, and looks after its device."""

import contextlib
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NoReturn, ParamSpec, TypeVar

from ..backends.base import Backend
from ..core.errors import HostError, InputError, TiletuneError, describe_error
from ..nightly.options import NightlyOptions
from ..nightly.plan import make_plan
from ..nightly.report import conclude, deliver
from ..nightly.run import environment_of
from ..settings import Settings
from ..store import Store
from ..store.db.outage import is_outage
from ..store.pool.jobs import Job, Retries
from ..tuner.probe import MAX_FAULTS, probe
from .courier import MAX_LATENESS_SECONDS, Courier, Ticket
from .heartbeat import Heartbeat
from .job_lock import job_lock
from .queue import Queue
from .timing import Timing
from .work import Withdrawn, perform

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

_log = logging.getLogger(__name__)


class Worker:
    def __init__(
        self,
        backend: Backend,
        device: int,
        store: Store,
        settings: Settings,
        schedule: str | None,
        nightly: NightlyOptions,
    ) -> None:
        self._backend = backend
        self._device = device
        self._store = store
        self._settings = settings
        self._schedule = schedule
        self._nightly = nightly
        self._place = environment_of(backend)
        self._timing = Timing(settings.worker_lost_seconds)
        self._retries = Retries(settings.job_attempts, settings.job_retry_seconds)
        self._queue = Queue(store)
        self._faults = 0
        self._last_suspect: int | None = None

    def run(self) -> NoReturn:
        """Until Ctrl-C or SIGTERM, which hand the running job back."""
        store, schedule = self._store, self._schedule
        device = None if self._place.source == "estimate" else self._device
        self._id = store.workers.register(self._place, device, schedule, self._timing.lost_seconds)
        place = {"chip": self._place.chip, "backend": self._place.backend, "toolchain": self._place.toolchain}
        _log.info("worker started", extra={"worker": self._id, **place, "device": device})
        try:
            with Heartbeat(store, self._queue, self._id, self._timing, self._retries.limit):
                if device is not None and (fault := self._probe()):
                    self._report_device(MAX_FAULTS, fault)
                while True:
                    self._wait_for_device()
                    with Courier(store.database.url, self._place, schedule, self._timing) as courier:
                        while self._faults < MAX_FAULTS:
                            self._take_turn(courier)
        finally:
            with contextlib.suppress(TiletuneError):
                store.workers.stop(self._id)
                self._queue.issue_tickets()
            _log.info("worker stopped", extra={"worker": self._id})

    def _take_turn(self, courier: Courier) -> None:
        if ticket := courier.next_ticket(self._timing.poll_seconds):
            if ticket.night:
                self._as_chore(self._begin_night, ticket.night)
            else:
                self._answer(ticket)
            if self._faults < MAX_FAULTS:
                ticket.used.set_result(None)
        self._as_chore(self._end_nights)

    def _answer(self, ticket: Ticket) -> None:
        jobs = self._store.jobs
        with job_lock(self._backend, self._device):
            job = self._patiently(jobs.claim, ticket.job_id or 0, ticket.id, self._id)
            if job is None:
                return
            fields = {"job": job.id, "workload": job.order.workload, "attempt": job.attempts}
            _log.info("job started", extra=fields)
            try:
                self._attempt(job)
            except Withdrawn:
                _log.info("job withdrawn", extra=fields)
            except KeyboardInterrupt:
                with contextlib.suppress(TiletuneError):
                    jobs.hand_back(job, f"worker {self._id} was stopped")
                raise
        self._patiently(self._queue.issue_tickets, job.id)

    def _attempt(self, job: Job) -> None:
        jobs = self._store.jobs
        try:
            result = self._patiently(self._perform, job)
        except Exception as error:
            reason = describe_error(error)
            expected = isinstance(error, TiletuneError)
            _log.warning("job failed", extra={"job": job.id, "error": reason}, exc_info=not expected)
            if isinstance(error, InputError):
                self._patiently(jobs.fail, job, reason, Retries(1, 0))
            elif self._device_is_to_blame(job, error):
                self._patiently(jobs.hand_back, job, f"the device of worker {self._id} failed: {reason}")
            else:
                self._patiently(jobs.fail, job, reason, self._retries)
        else:
            self._patiently(jobs.succeed, job, result)
            _log.info("job succeeded", extra={"job": job.id})
            if self._faults:
                self._report_device(0, None)

    def _perform(self, job: Job) -> dict[str, object] | None:
        """Called again after an outage, which has left the job's run unended and its progress further on."""
        self._store.workers.interrupt_runs(self._id)
        latest = self._store.jobs.get(job.id)
        if latest is None or latest.attempts != job.attempts:
            raise Withdrawn
        return perform(latest, self._backend, self._store)

    def _device_is_to_blame(self, job: Job, error: Exception) -> bool:
        """Counts the fault too, unless one job is merely failing again on a device that works."""
        broken = probe(self._backend)
        if broken or (isinstance(error, HostError) and job.id != self._last_suspect):
            self._report_device(self._faults + 1, broken or str(error))
        self._last_suspect = job.id
        return broken is not None

    def _report_device(self, faults: int, fault: str | None) -> None:
        self._faults = faults
        self._patiently(self._store.workers.report_device, self._id, faults, fault, faults >= MAX_FAULTS)

    def _wait_for_device(self) -> None:
        while self._faults >= MAX_FAULTS:
            _log.error("the device is set aside", extra={"worker": self._id, "device": self._device})
            time.sleep(self._settings.device_retry_seconds)
            fault = self._probe()
            self._report_device(self._faults if fault else 0, fault)
            if fault is None:
                _log.info("the device works again", extra={"worker": self._id, "device": self._device})

    def _probe(self) -> str | None:
        with job_lock(self._backend, self._device):
            return probe(self._backend)

    def _begin_night(self, due: datetime) -> None:
        store, options = self._store, self._nightly
        night = None
        if datetime.now(UTC) - due < timedelta(seconds=MAX_LATENESS_SECONDS):
            tasks = make_plan(self._backend, store, options.suite)
            devices = max(min(store.workers.count_ready(self._place), len(tasks)), 1)
            night = store.nightly.begin_on_pool(self._place, options.limits, tasks, due, devices)
        if night:
            _log.info("nightly run started", extra={"nightly": night.id})
            self._queue.issue_tickets()
        else:
            _log.warning("nightly run left out: it is late, or another is under way", extra={"due": due})

    def _end_nights(self) -> None:
        """Whichever worker first sees that a night's jobs are over writes its report."""
        store = self._store
        for night in store.nightly.ready_to_end(self._place.chip, self._place.backend):
            if report := conclude(store, night, *store.nightly.ending_of_jobs(night.id)):
                _log.info("nightly run ended", extra={"nightly": night.id, "summary": report["text"]})
                if self._nightly.webhook:
                    deliver(store, report, self._nightly.webhook)

    def _as_chore(self, call: Callable[..., None], *args: object) -> None:
        """Trouble with a night's plan or report is no reason to stop taking jobs."""
        try:
            self._patiently(call, *args)
        except Exception:
            _log.exception("a nightly run could not be started or ended")

    def _patiently(
        self, call: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Repeat a call for as long as the database is away."""
        while True:
            try:
                return call(*args, **kwargs)
            except HostError as error:
                if not is_outage(error):
                    raise
                _log.warning("waiting for the database", extra={"error": error})
                time.sleep(self._timing.reconnect_seconds)
