"""The device of a worker or of `tiletune nightly`: its lock, and whether it is still trusted."""

import contextlib
from collections.abc import Callable

from ..backends.base import Backend
from ..backends.device_lock import device_lock
from ..core.errors import HostError, InputError, TiletuneError

MAX_FAULTS = 3
"""In a row. A device is not trusted after that, even if it passes the probe."""


class DeviceHealth:
    def __init__(self, backend: Backend, number: int, on_change: Callable[[], object] = lambda: None) -> None:
        self._backend = backend
        self.number = number
        self._on_change = on_change
        self.faults = 0
        self.last_fault: str | None = None
        self._last_suspect: int | None = None

    @property
    def is_set_aside(self) -> bool:
        return self.faults >= MAX_FAULTS

    def job_lock(self) -> contextlib.AbstractContextManager[None]:
        """One job at a time, even if two processes are given it. The backend locks it only to measure."""
        spec = self._backend.spec.device
        return device_lock(f"job-{spec.lock(self.number)}", None) if spec else contextlib.nullcontext()

    def probe(self, faults: int = 1) -> str | None:
        """What is wrong with it, which counts as that many `faults`, or None if it passes."""
        try:
            self._backend.probe()
        except (TiletuneError, OSError) as error:
            self._note(min(self.faults + faults, MAX_FAULTS), str(error))
            return str(error)
        return None

    def failed(self, work_id: int, error: Exception) -> bool:
        """Count an attempt's error if the device may be to blame. True if the device is broken."""
        broken = not isinstance(error, InputError) and self.probe() is not None
        # One job that merely fails again, on a device that works, is no new fault.
        if not broken and isinstance(error, HostError) and work_id != self._last_suspect:
            self._note(self.faults + 1, str(error))
        self._last_suspect = work_id
        return broken

    def worked(self) -> None:
        if self.faults:
            self._note(0, None)

    def _note(self, faults: int, fault: str | None) -> None:
        self.faults, self.last_fault = faults, fault
        self._on_change()
