"""Says that a worker, or a `tiletune nightly`, is alive, and looks for those that are not."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator

from ..core.errors import HostError, TiletuneError
from ..settings import Settings
from ..store import Store
from .attempts import Attempts

BEATS = 6
"""Within the silence after which a process counts as lost."""

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def heartbeat(
    store: Store, worker_id: int, settings: Settings, crashed: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """Runs begun meanwhile count as interrupted once the beats stop. At the end, its job is handed back."""
    store.runs.worker_id = worker_id
    try:
        with watching(store, settings, lambda: store.workers.beat(worker_id, settings.worker_lost_seconds)):
            yield
    finally:
        with contextlib.suppress(TiletuneError):
            if crashed():
                store.workers.beat(worker_id, 0)
            else:
                store.workers.stop(worker_id)
            Attempts(store, settings).recover()


@contextlib.contextmanager
def watching(store: Store, settings: Settings, beat: Callable[[], object]) -> Iterator[None]:
    """Recover the work of lost processes, now and after each `beat`, which must reach the database."""
    stop, attempts, lost_seconds = threading.Event(), Attempts(store, settings), settings.worker_lost_seconds

    def watch() -> None:
        last_beat, back_since = time.monotonic(), -math.inf
        while not stop.wait(lost_seconds / BEATS):
            try:
                beat()
                # After an outage every worker looks lost, so the others get time to come back first.
                if (moment := time.monotonic()) - last_beat > lost_seconds / 2:
                    back_since = moment
                last_beat = moment
                if moment - back_since >= lost_seconds:
                    attempts.recover()
            except Exception as error:
                unexpected = not isinstance(error, HostError)
                _log.warning("heartbeat failed", extra={"error": error}, exc_info=unexpected)

    with contextlib.suppress(HostError):
        attempts.recover()
    thread = threading.Thread(target=watch, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)
