"""Every way of timing, and what the rest of the program must know about it. This loads no torch or Triton."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ..core.errors import HostError, InputError, unknown
from ..core.results import Method, Source
from . import host, numbering

Kind = Literal["npu", "cuda"]


@dataclass(frozen=True)
class Repeats:
    """How many readings the search and the race take. The defaults suit readings that cost seconds each."""

    batch: int
    """The configs that the search times together."""
    search: int = 1
    finalists: int = 3
    heat: int = 5
    round: int = 3
    all_rounds: int = 150
    """The most that all rounds between the heat and the final may take, over all configs."""
    final: tuple[tuple[int, float], ...] = ((9, 3.5), (18, 3.0), (36, 2.6))
    """The repeats of each part of a final, and the spread after it in standard errors of the lead. Each look
    is another chance for luck, so the early ones ask for more."""
    at_once: int = 1
    """How many readings cost about the same as one."""
    compiles_at_once: int = 1
    """Where compiles are most of the cost, the search compiles a multiple of this many."""
    ahead: int = 0
    """How many configs can be compiled while the profiler parses a batch's readings."""
    seconds_per_config: float | None = None
    """A guess that sizes the first batch under a time budget, where a batch of one would be wasteful."""
    between: int = 0
    """The readings that confirm a champion between two tuned row counts. With 0, estimates alone do."""


@dataclass(frozen=True)
class DeviceSpec:
    kind: Kind
    is_present: Callable[[], bool]
    lock: Callable[[int], str]
    """Names a device alike in every process of the host, however each numbers its devices."""


@dataclass(frozen=True)
class BackendSpec:
    name: str
    source: Source
    implementation: str
    """`module:Class`, relative to this package."""
    purpose: str
    needs: Callable[[], Iterator[host.Finding]]
    fix: str
    """What to try when the needs are met and a kernel still fails."""
    repeats: Repeats
    device: DeviceSpec | None = None
    method: Method | None = None
    check_within: float | None = None
    """Where a time costs less than an output check: only a config within this many times the best time so
    far is checked in the search. With None, every config is checked before it is timed."""
    chips: str = "Ascend"
    """How the names of its chips begin."""
    shared_repeats: Repeats | None = None
    """For each of the row counts that are tuned together, where they share traces."""
    seconds: tuple[float, float, float] = (20.0, 10.0, 1.0)
    """About what tuning costs for each family, each row count and each trial. `--dry-run` adds them up."""

    def serves(self, chip: str) -> bool:
        return chip.startswith(self.chips)

    def require(self) -> None:
        for finding in self.needs():
            if not finding.ok:
                raise HostError(
                    f"the {self.name} backend cannot run: {finding.detail}. To fix it: {finding.fix}. "
                    "`tiletune doctor` checks everything else"
                )


OP = BackendSpec(
    "msprof",
    "msprof",
    "msprof.op.backend:OpBackend",
    "measures on an Ascend NPU",
    host.msprof_needs,
    "see that `npu-smi info` lists the device, and that torch, torch_npu, triton-ascend and CANN "
    "are a matched set",
    Repeats(batch=10),
    DeviceSpec("npu", host.has_npu, numbering.npu_name),
    method="op",
    seconds=(20.0, 850.0, 11.0),
)
TRACE = replace(
    OP,
    implementation="msprof.trace.backend:TraceBackend",
    method="trace",
    repeats=Repeats(
        batch=16,
        search=30,
        finalists=5,
        heat=125,
        all_rounds=3000,
        final=((500, 3.0), (500, 2.6)),
        at_once=1000,
        compiles_at_once=8,
        ahead=16,
        seconds_per_config=2.0,
        between=20,
    ),
    check_within=1.0,
    shared_repeats=Repeats(
        batch=16,
        search=20,
        heat=40,
        all_rounds=400,
        final=((120, 3.0), (180, 2.6)),
        at_once=200,
        compiles_at_once=8,
        ahead=16,
        seconds_per_config=4.0,
        between=20,
    ),
    seconds=(26.0, 3.0, 0.18),
)
CUDA = BackendSpec(
    "cuda",
    "cuda",
    "cuda:CudaBackend",
    "measures on an NVIDIA GPU",
    host.cuda_needs,
    "see that `nvidia-smi` lists the GPU, and that torch is a CUDA build",
    Repeats(batch=8, search=3, between=5),
    DeviceSpec("cuda", host.has_gpu, numbering.gpu_name),
    chips="NVIDIA",
)
OFFLINE = BackendSpec(
    "offline",
    "estimate",
    "offline:OfflineBackend",
    "compiles for Ascend and estimates, with no device",
    host.offline_needs,
    "install the offline extra in a fresh environment, as `make setup` does",
    Repeats(batch=6, finalists=1, heat=1),
    check_within=1.05,
)

SPECS = (TRACE, OP, CUDA, OFFLINE)
"""In the order in which `auto` tries them. A backend's first method is its default."""
NAMES = tuple(dict.fromkeys(spec.name for spec in SPECS))
METHODS = tuple(spec.method for spec in SPECS if spec.method)


def find_backend(name: str, method: str | None = None) -> BackendSpec:
    """Names may be in any letter case."""
    specs = [spec for spec in SPECS if spec.name == name.strip().lower()]
    if not specs:
        raise unknown("backend", name, NAMES)
    if method is None:
        return specs[0]
    owner = find_method(method)
    if owner not in specs:
        raise InputError(
            f"the method {owner.method} belongs to the {owner.name} backend, and this is {specs[0].name}"
        )
    return owner


def find_method(method: str) -> BackendSpec:
    for spec in SPECS:
        if spec.method == method.strip().lower():
            return spec
    raise unknown("method", method, METHODS)
