"""What the tuner asks of a backend."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal, NamedTuple, Self

from ..core.chips import Chip
from ..core.config import Config
from ..core.diagnosis import SlowestLaunch
from ..core.errors import DeviceError
from ..core.kernel_hash import kernel_hash
from ..core.results import HostTimes, Measurement, Method, Rejection, Source, Verdict
from ..core.target import Target, Toolchain, package_version
from ..core.workload import Workload
from .registry import SPECS, BackendSpec

if TYPE_CHECKING:
    from ..compiler.screen import Screen

PROBE_WORKLOAD = Workload.create("rms_norm", "fp16", (8, 128))
VENDOR: Final = "vendor"
Subject = Config | Literal["vendor"]
"""What can be timed: one of our configs, or the vendor's call."""
Jobs = Iterable[tuple[Workload, Config]]
"""Configs to compile."""


class Request(NamedTuple):
    """The arguments of `Backend.measure`, and what will be compiled next."""

    workload: Workload
    subjects: Sequence[Subject]
    repeats: int
    deadline: float | None = None
    ahead: Sequence[Config] = ()
    """A backend may compile these whenever that cannot disturb its readings."""


def jobs_ahead(requests: Sequence[Request]) -> Jobs:
    return [(request.workload, config) for request in requests for config in request.ahead]


def last_deadline(requests: Sequence[Request]) -> float | None:
    deadlines = [request.deadline for request in requests]
    return None if None in deadlines else max(filter(None, deadlines), default=None)


class Backend(ABC):
    """Screens, checks and times configs for one chip.

    Each list of results is in the order asked. A config's own fault is a `Rejection` and the rest go on;
    a fault of the host raises `HostError`. `deadline` is on the `time.monotonic` clock: work still
    undone then raises `OutOfTime`, so that no config is blamed for the end of a budget.
    """

    name: str
    source: Source
    method: Method | None = None
    chip: Chip
    toolchain: Toolchain
    batch_size: int
    """How many configs the search should hand over at once."""
    keep_in: Path | None = None
    """A folder that gets a copy of the profiler's files, for a fault report."""
    shares_traces = False
    """Whether `measure_rows` costs less than its requests would, one by one."""
    _screen: "Screen"
    _probing = False

    def __init_subclass__(cls, spec: BackendSpec | None = None) -> None:
        if spec:
            cls.name, cls.source, cls.method = spec.name, spec.source, spec.method
            cls.batch_size = spec.repeats.batch

    @property
    def spec(self) -> BackendSpec:
        """A backend that the registry lacks is treated like the last there with its source and method."""
        return [one for one in SPECS if one.source == self.source and self.method in (None, one.method)][-1]

    def screen(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Verdict]:
        """Compile without running."""
        return self._screen.screen(workload, configs, deadline)

    def compiling(self, jobs: Jobs, deadline: float | None) -> contextlib.AbstractContextManager[None]:
        """Within it, call only `check`. A backend may compile the configs meanwhile."""
        return contextlib.nullcontext()

    def compile_together(self, jobs: Jobs, deadline: float | None) -> None:
        with self.compiling(jobs, deadline):
            pass

    @abstractmethod
    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        """Compare every output with the reference; None is a pass."""

    @abstractmethod
    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        """Time each subject `repeats` times, interleaved. With no vendor call, its result is empty."""

    def measure_rows(self, requests: Sequence[Request]) -> list[list[Measurement]]:
        """`measure`, for several row counts of one family."""
        return [self.measure(one.workload, one.subjects, one.repeats, one.deadline) for one in requests]

    def estimate(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Measurement]:
        """Model each config's time from its compiled code, with no device. Empty where there is no model."""
        return [Measurement() for _ in configs]

    def diagnose(self, workload: Workload, configs: Sequence[Config]) -> list[SlowestLaunch | None]:
        """Say why each config takes the time that `estimate` gives it. None where that gives none."""
        return [None for _ in configs]

    def probe(self, deadline: float | None = None, timed: bool = True) -> None:
        """Tell a config's or a workload's fault from the host's, by a small job that any host can do.

        Raises `HostError` if that fails too.
        """
        if self._probing:
            return
        self._probing = True
        try:
            self.run_or_raise(PROBE_WORKLOAD, [self.default(PROBE_WORKLOAD)], int(timed), deadline)
        finally:
            self._probing = False

    def run_or_raise(
        self, workload: Workload, configs: Sequence[Config], repeats: int, deadline: float | None
    ) -> list[Measurement]:
        """Check and time configs that are known to be right, so that any rejection is the host's fault."""
        faults, measured = self.check(workload, configs, deadline), []
        if repeats and not any(faults):
            measured = self.measure(workload, configs, repeats, deadline)
            faults = [measurement.rejection for measurement in measured]
        advice = ". If the profiler is at fault, try another --method" if self.method and measured else ""
        for config, fault in zip(configs, faults, strict=True):
            if fault:
                raise DeviceError(f"{self.name} fails even on {workload} with {config.key}: {fault}{advice}")
        return measured

    def host_times(self, workload: Workload, config: Config) -> HostTimes | None:
        return None

    def pipe_utilisation(self, workload: Workload, config: Config) -> Mapping[str, float] | None:
        return None

    @abstractmethod
    def close(self) -> None:
        """End every child process."""

    def default(self, workload: Workload) -> Config:
        from ..operators.protocol import tunable_of  # It loads torch.

        return tunable_of(workload.op).default(workload, self.chip)

    def target(self, op: str) -> Target:
        return Target(self.chip.name, self.toolchain, kernel_hash(op))

    def versions(self) -> dict[str, str]:
        """Everything worth keeping with a run, which is more than what decides its target."""
        names = ("tiletune", "torch", "torch_npu", "triton", "triton-ascend", "ascendnpu-ir", "optuna")
        found = {"cann": self.toolchain.cann, **{name: package_version(name) for name in names}}
        return {name: version for name, version in found.items() if version}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
