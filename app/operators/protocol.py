"""All that the tuner, the backends, pins and the nightly run know of an operator.

`kernels/built_in.py` implements it for operators that declare their tensors and launches, and
`launchers/operator.py` for users' decorated functions. Nothing else asks which of the two it holds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from ..core.calls import Call, KnownCall
from ..core.catalogue import OperatorSpec, find_spec
from ..core.catalogue.spec import load_class
from ..core.checked_rows import Tiles
from ..core.chips import Chip
from ..core.config import Config
from ..core.results import Rejection
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from .request import KernelRequest

Announce = Callable[[str, int, str], None]
"""Takes a launch's kernel and grid, and what tells its compiled code from that of other configs."""


@dataclass(frozen=True)
class Prepared:
    """A config that is compiled and has its inputs. Outputs last for one call, so a batch needs little."""

    run: Callable[[], object]
    run_announcing: Callable[[Announce], object]
    """`run`, with a word before each launch."""
    restore: Callable[[], object] = lambda: None
    """Puts back the inputs that a run changed. It launches no kernel."""


class OnDevice(ABC):
    """One workload, in the process that holds a device. `CompileError` says that the device is unharmed."""

    def load_inputs(self) -> object:
        """A chance to put them on the device before a profiler starts."""
        return None

    @abstractmethod
    def release(self) -> None:
        """Hold no memory on the device until the next call."""

    @abstractmethod
    def check(self, config: Config) -> Rejection | None: ...

    @abstractmethod
    def prepare(self, config: Config) -> Prepared: ...

    @abstractmethod
    def model_call(self, config: Config) -> Callable[[], object]:
        """With all that a model's call costs the host."""

    def vendor_call(self) -> Callable[[], object] | None:
        """Already made once. None where the operator or this host has none."""
        return None


class KnownCalls(Protocol):
    """The descriptions of calls that the database holds."""

    def of_width(self, op: str, width: int) -> Sequence[KnownCall]: ...

    def keep(self, calls: Mapping[Workload, Call]) -> None: ...


@dataclass(frozen=True)
class Tunable(ABC):
    spec: OperatorSpec

    def resolve(self, workload: Workload, chip: Chip, known: KnownCalls | None) -> Workload:
        """The workload that a person means, ready to be run here. Ask this before anything else."""
        return workload

    @abstractmethod
    def default(self, workload: Workload, chip: Chip) -> Config:
        """The baseline, which runs where there is no champion."""

    @abstractmethod
    def candidates(self, workload: Workload, chip: Chip) -> list[Config]:
        """Some will not fit: the compiler decides."""

    def choices(self, workload: Workload, chip: Chip) -> list[Config]:
        """The candidates, for a caller that will launch few of them."""
        return self.candidates(workload, chip)

    @abstractmethod
    def requests(self, workload: Workload, config: Config, chip: Chip) -> list[KernelRequest]:
        """What a config launches, in order. Raises `InputError` for one that cannot serve the workload."""

    @abstractmethod
    def min_bytes(self, workload: Workload) -> int:
        """What any config must read and write."""

    @abstractmethod
    def host_bytes(self, workload: Workload) -> int:
        """The memory that checking and timing take on the host."""

    @abstractmethod
    def check_offline(
        self, workload: Workload, config: Config, chip: Chip, time_limit: float, deadline: float | None
    ) -> Rejection | None:
        """In a child process that interprets. `time_limit` is for one run of a config."""

    @abstractmethod
    def on_device(self, workload: Workload, chip: Chip, device: str) -> OnDevice: ...

    def row_counts(self, workload: Workload, chip: Chip) -> list[int] | None:
        """The only row counts at which the workload's family can be run here. None stands for any."""
        return None

    def tiles(self, workload: Workload, config: Config, chip: Chip) -> Tiles | None:
        """What tells the other row counts to check. None where a config that is right at one is at all."""
        return None

    def offers(self, workload: Workload, config: Config, chip: Chip) -> bool:
        """False if a call of the workload would not be given the config, even as a champion."""
        return True

    def watch(self, workload: Workload, config: Config, chip: Chip, suits: RowRange) -> Rejection | None:
        """A fault in its memory accesses within `suits`, which a device's outputs need not show."""
        return None

    def warm_up(self, workload: Workload, config: Config | None, chip: Chip, device: Any) -> None:  # noqa: B027
        """Compile and load what a model's call will launch, where that is known before the call."""


def tunable_of(op: str) -> Tunable:
    spec = find_spec(op)
    return _implementation(spec.tunable_class)(spec)


@cache
def _implementation(path: str) -> Callable[[OperatorSpec], Tunable]:
    return load_class(path)  # type: ignore[no-any-return]
