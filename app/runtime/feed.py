"""Keeps the newest table at hand, from a file or from the service."""

import threading
from collections.abc import Callable

from ..core.catalogue import registered_names
from ..core.policy import Policy
from ..core.snapshot import Snapshot
from .background import Background
from .problems import Problems
from .settings import log
from .sources import FileSource, ServerSource
from .table import Table

_INDEXING = "the snapshot cannot be indexed"


class Feed:
    def __init__(
        self,
        server: ServerSource | None,
        file: FileSource | None,
        policy: Policy,
        interval: float,
        problems: Problems,
        on_change: Callable[[], None],
    ) -> None:
        """With both sources, the file serves until there is a snapshot from the service."""
        self._server, self._file = server, file
        self._policy = policy
        self._interval = interval
        self._problems = problems
        self._on_change = on_change
        self.operators: set[str] = set()
        """Those that the process has asked about. To hash the kernels of all would delay its first call."""
        self._names_all = False
        self._fetched: Snapshot | None = None
        self.latest = Table(None, policy)
        self.begin_process()

    def begin_process(self) -> None:
        self._must_fetch = self._fetched is None
        self._indexing = threading.Lock()
        self._thread = Background(self._load, self._interval or None, "tiletune-snapshot")

    @property
    def has_source(self) -> bool:
        return bool(self._server or self._file)

    def start(self, wait: float = 0) -> None:
        """With a `wait`, a file is read by the caller, and a service gets that long to answer."""
        if self._server:
            self._names_all |= wait > 0
            self._thread.run(wait)
        elif self._file and wait > 0:
            self._load()
            if self._interval:
                self._thread.start()
        elif self._file:
            self._thread.run()

    def refresh(self, timeout: float, names_all: bool = False) -> bool:
        """With `names_all`, the revision no longer depends on which operators the process has called."""
        self._names_all |= names_all
        source = self._server or self._file
        if source is None:
            return True
        self._must_fetch = True
        ended = self._thread.run(timeout)
        return ended and not {_not_used(source), _INDEXING} & set(self._problems.causes)

    def preload(self, file: FileSource, snapshot: Snapshot) -> None:
        """Start from a file that was read before its chip was known."""
        file.chip = self._policy.chip
        self._file, self._fetched, self._must_fetch = file, snapshot, False
        self._index()

    def stop(self) -> None:
        self._thread.stop()

    def _load(self) -> float | None:
        """Returns the seconds that the service asked to be left alone for."""
        hold = None
        if self._interval or self._must_fetch:
            self._must_fetch = False
            if self._server and self._fetched is None:
                self._fetch("the copy of the last snapshot is not used", self._server.last_good)
            if self._file and not (self._server and self._fetched):
                self._fetch(_not_used(self._file), self._file.fetch)
            if self._server:
                hold = self._ask(self._server)
        self._index()
        return hold

    def _ask(self, server: ServerSource) -> float | None:
        server.named |= self.operators & self.latest.operators
        hold = self._fetch(_not_used(server), server.fetch)
        # At once, and not at the next poll, so that all ranks hold one revision from the start.
        known = registered_names() if self._names_all else self.operators
        unnamed = (self.latest.operators & known) - server.named
        if not hold and any(map(self.latest.has_other_kernels, unnamed)):
            server.named |= unnamed
            hold = self._fetch(_not_used(server), server.fetch)
        elif not hold:
            server.named |= unnamed
        if hold:
            self._must_fetch = True
        return hold

    def _fetch(self, consequence: str, fetch: Callable[[], Snapshot | None]) -> float | None:
        def take() -> None:
            if snapshot := fetch():
                if snapshot.malformed:
                    log.warning("tiletune: malformed champions that are left out: %d", snapshot.malformed)
                self._fetched = snapshot

        hold = self._problems.attempt(consequence, take)
        self._index()
        return hold

    def _index(self) -> None:
        with self._indexing, self._problems.tolerating(_INDEXING):
            if self._fetched is not self.latest.snapshot:
                self.latest = Table(self._fetched, self._policy)
                self._on_change()


def _not_used(source: object) -> str:
    return f"no snapshot came from {source}, so configs stay as they are"
