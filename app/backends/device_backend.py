"""What the msprof and cuda backends share: everything except the timer."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, TypeVarTuple

from ..compiler.screen import Screen
from ..core.config import Config
from ..core.deadline import ensure_time_left, seconds_left
from ..core.diagnosis import SlowestLaunch
from ..core.errors import CompileError, DeviceError, InputError
from ..core.host_memory import ensure_room
from ..core.results import HostTimes, Measurement, Rejection
from ..core.workload import Workload
from ..isolation import Child, ChildTimeout
from ..operators import processes
from ..operators.protocol import tunable_of
from . import on_device
from .base import Backend, Jobs
from .device_lock import device_lock
from .estimating import estimate_of, slowest_launch
from .on_device import Site
from .worker import CHILD_FAULTS, DeviceProcess, Identity

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")

TIME_LIMIT = 120.0
# Making inputs and the float64 reference is host work that grows with the workload. A slow host's pace.
_HOST_BYTES_PER_SECOND = 5e6
_log = logging.getLogger(__name__)


class DeviceScreen(Screen):
    """The host's own compiler, for the device that `serial` names."""

    def __init__(self, identity: Identity, device: int = 0) -> None:
        super().__init__(identity.chip, host_compiler=True, device=device)
        self.serial = identity.serial


class DeviceBackend(Backend):
    """`time_limit` is the seconds that one config may take to compile and run before it counts as hung."""

    def __init__(
        self, worker: DeviceProcess, time_limit: float = TIME_LIMIT, screen: Screen | None = None
    ) -> None:
        self.device = worker.device
        self.chip = worker.identity.chip
        self.toolchain = worker.identity.toolchain
        self.time_limit = time_limit
        self.worker = worker
        self._lock_holder: int | None = None
        self._screen = screen or DeviceScreen(worker.identity, self.device.index)
        self.lend_device()

    def lend_device(self) -> None:
        """To the operators, by the name that it has in the worker."""
        processes.devices[self.chip] = processes.LentDevice(str(self.worker.seen), self._in_worker)

    def lend_to(self, other: Callable[..., Backend]) -> Backend:
        """A backend of another method on this one's child processes. Closing this one ends both."""
        return other(self.worker, self.time_limit, self._screen)

    def compiling(self, jobs: Jobs, deadline: float | None) -> contextlib.AbstractContextManager[None]:
        return self._screen.meanwhile(jobs, deadline)

    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        results = []
        with self._exclusive(deadline):
            for config in configs:
                results.append(self._attempt(on_device.check, self._site(workload), deadline, config))
                if results[-1] is not None:
                    self.probe(deadline, timed=False)
        return results

    def estimate(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Measurement]:
        if not self.chip.is_ascend:
            return super().estimate(workload, configs, deadline)
        return [estimate_of(build, self.chip) for build in self._screen.build(workload, configs, deadline)]

    def diagnose(self, workload: Workload, configs: Sequence[Config]) -> list[SlowestLaunch | None]:
        if not self.chip.is_ascend:
            return super().diagnose(workload, configs)
        return [slowest_launch(build, self.chip) for build in self._screen.build(workload, configs)]

    def host_times(self, workload: Workload, config: Config) -> HostTimes | None:
        child = self.worker.untraced
        with self._exclusive(None, child):
            result = self._attempt(on_device.host_times, self._site(workload), None, config, child=child)
        if isinstance(result, Rejection):
            _log.warning("The host cost of %s was not measured: %s", workload, result)
            return None
        return result

    def close(self) -> None:
        processes.release(self.chip)
        self.worker.close()
        self._screen.close()

    def _in_worker(self, function: Callable[..., Result], *args: object, timeout: float) -> Result:
        with self._exclusive(None):
            return self.worker.child.call(function, *args, timeout=timeout)

    def _site(self, workload: Workload) -> Site:
        ensure_room(workload, tunable_of(workload.op).host_bytes(workload))
        return Site(workload, self.chip, self.worker.seen)

    @contextlib.contextmanager
    def _exclusive(self, deadline: float | None, child: Child | None = None) -> Iterator[None]:
        """Any work on the device would disturb another process's timings, so all of it takes the lock."""
        if self._lock_holder == threading.get_ident():  # A probe, in the middle of other work.
            yield
            return
        child = child or self.worker.child
        with device_lock(self.worker.identity.serial, deadline):
            self._lock_holder = threading.get_ident()
            try:
                yield
            except DeviceError:
                self.worker.close()
                raise
            finally:
                self._lock_holder = None
            try:
                if child.is_running:
                    child.call(on_device.release_memory, self.device, timeout=TIME_LIMIT)
            except CHILD_FAULTS:
                child.close()

    def _attempt(
        self,
        function: Callable[[Site, *Arguments], Result],
        site: Site,
        deadline: float | None,
        *args: *Arguments,
        limit: float | None = None,
        child: Child | None = None,
    ) -> Result | Rejection:
        """Run `function` in the worker, and turn its failure into the reason for a rejection."""
        limit = limit or (TIME_LIMIT if self._probing else self.time_limit)
        seconds = seconds_left(deadline, limit + host_seconds(site.workload))
        child = child or self.worker.child
        try:
            return child.call(function, site, *args, timeout=seconds)
        except (CompileError, InputError) as error:
            return Rejection("compile_error", str(error))
        except CHILD_FAULTS as error:
            # After a fault, a device context fails every later call.
            child.close()
            if not isinstance(error, ChildTimeout):
                return Rejection("crash", str(error))
            ensure_time_left(deadline)
            return Rejection("timeout", str(error))


def host_seconds(workload: Workload) -> float:
    return tunable_of(workload.op).min_bytes(workload) / _HOST_BYTES_PER_SECOND
