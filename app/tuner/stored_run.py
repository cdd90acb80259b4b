"""The one way to begin and end a stored run."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..backends.base import Backend
from ..core.errors import TiletuneError
from ..core.results import SpaceCounts
from ..core.workload import Workload
from ..store import Store
from ..store.runs.runs import Ending


@dataclass
class OpenRun:
    id: int
    finished: bool = True
    """Clear it if the run leaves work for the next one."""
    error: str | None = None
    """Set it if the run has failed while others go on."""


@contextlib.contextmanager
def stored_run(
    store: Store,
    backend: Backend,
    workload: Workload,
    budget: int,
    counts: Callable[[], SpaceCounts],
    fresh: bool = False,
) -> Iterator[OpenRun]:
    """An exception fails the run. Ctrl-C, or any other `BaseException`, interrupts it."""
    subject = workload, backend.target(workload.op), backend.source
    run = OpenRun(store.runs.begin(*subject, backend.versions(), budget, backend.method, fresh))
    try:
        yield run
    except BaseException as error:
        # The error that matters is the first, even if the database has gone too.
        with contextlib.suppress(TiletuneError):
            if isinstance(error, Exception):
                store.runs.end(run.id, "failed", counts(), str(error) or type(error).__name__)
            else:
                store.runs.end(run.id, "interrupted", counts())
        raise
    ending: Ending = "failed" if run.error else "finished" if run.finished else "interrupted"
    store.runs.end(run.id, ending, counts(), run.error)
