"""Between its jobs, a worker begins the nightly runs that are due and reports those that are over."""

import logging
import time
from datetime import UTC, datetime

from croniter import croniter  # type: ignore[import-untyped]

from ..backends.base import Backend
from ..nightly.options import NightlyOptions
from ..nightly.plan import make_plan
from ..nightly.report import conclude, deliver
from ..nightly.step import environment_of
from ..store import Store
from ..store.db.outage import is_outage
from .queue import Queue

MAX_LATENESS_SECONDS = 3600
"""A night that could not start by then is left out, so that it never runs in the working day."""

_log = logging.getLogger(__name__)


class Schedule:
    def __init__(self, cron: str | None, options: NightlyOptions, backend: Backend, store: Store) -> None:
        self.cron = cron
        self._options = options
        self._backend = backend
        self._store = store
        self._environment = environment_of(backend)
        self._handled = time.time() - MAX_LATENESS_SECONDS

    def begin_night(self) -> None:
        """Every worker with the schedule tries, and the database keeps one run for each moment."""
        moment = croniter(self.cron, time.time()).get_prev(float) if self.cron else 0
        if moment <= self._handled:
            return
        due, night = datetime.fromtimestamp(moment, UTC), None
        try:
            if time.time() - moment < MAX_LATENESS_SECONDS:
                plan = make_plan(self._backend, self._store, self._options.suite, self._options.limits)
                night = Queue(self._store).begin_night(self._environment, self._options.limits, plan, due)
        except Exception as error:
            if is_outage(error):
                raise
            _log.exception("a nightly run could not be planned")
        self._handled = moment
        if night:
            _log.info("nightly run started", extra={"nightly": night.id})
        elif not self._store.nightly.is_begun(self._environment, due):
            _log.warning("nightly run left out: it is late, or another is under way", extra={"due": due})

    def report_nights(self) -> None:
        """Whichever worker first sees that a night's job has ended writes its report."""
        for night, status, error in self._store.nightly.ready_to_end(self._environment):
            if report := conclude(self._store, night, status, error):
                _log.info("nightly run ended", extra={"nightly": night.id, "summary": report["text"]})
                if self._options.webhook:
                    deliver(self._store, report, self._options.webhook)
