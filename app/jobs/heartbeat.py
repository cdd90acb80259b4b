"""Says that a worker, or a `tiletune nightly`, is alive."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from ..core.errors import HostError, TiletuneError
from ..store import Store

BEATS = 6
"""Within the silence after which a process counts as lost."""

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def heartbeat(
    store: Store, worker_id: int, lost_seconds: float, also: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """The tuning runs begun meanwhile count as interrupted once the beats stop."""
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(lost_seconds / BEATS):
            try:
                store.workers.beat(worker_id, lost_seconds)
                also()
            except Exception as error:
                unexpected = not isinstance(error, HostError)
                _log.warning("heartbeat failed", extra={"error": error}, exc_info=unexpected)

    store.runs.worker_id = worker_id
    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5)
        with contextlib.suppress(TiletuneError):
            store.workers.stop(worker_id)
