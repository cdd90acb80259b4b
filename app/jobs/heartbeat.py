"""Says that a worker lives, and takes back the jobs of those that do not."""

import logging
import threading
import time
from typing import Self

from ..core.errors import HostError
from ..store import Store
from .queue import Queue
from .timing import Timing

_log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, store: Store, queue: Queue, worker_id: int, timing: Timing, max_failures: int) -> None:
        self._store = store
        self._queue = queue
        self._worker_id = worker_id
        self._timing = timing
        self._max_failures = max_failures
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join(5)

    def _run(self) -> None:
        lost_seconds = self._timing.lost_seconds
        in_touch_since = last_beat = time.monotonic()
        while not self._stop.wait(self._timing.beat_seconds):
            try:
                self._store.workers.beat(self._worker_id, lost_seconds)
                # After an outage every worker looks lost, so the others get time to come back first.
                if time.monotonic() - last_beat > lost_seconds / 2:
                    in_touch_since = time.monotonic()
                last_beat = time.monotonic()
                if last_beat - in_touch_since >= lost_seconds:
                    for job_id in self._store.jobs.reclaim(self._max_failures):
                        _log.warning("job taken from a lost worker", extra={"job": job_id})
                self._queue.issue_tickets()
            except Exception as error:
                _log.warning(
                    "heartbeat failed", extra={"error": error}, exc_info=not isinstance(error, HostError)
                )
