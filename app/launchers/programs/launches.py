"""The distinct launches of a whole program, gathered from all of its processes."""

import contextlib
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...checks.watch import Fault, watching
from ...compiler.compiled import digest
from ...operators.request import KernelRequest
from ..recording import RecordedLaunch, recording
from .command import run_program

MOST_SHAPES = 32
"""Of one distinct launch. The largest are kept."""
_STARTED = "started"
_in_this_process = contextlib.ExitStack()


@dataclass(frozen=True)
class LaunchShape:
    """The launches of one compile that have the same grid, tensors' shapes and sizes."""

    request: KernelRequest
    tensors: Mapping[str, tuple[int, ...]]

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The run-time integers, less seeds and addresses, which differ from run to run."""
        request, most = self.request, max(self.request.tensor_bytes, 1 << 16)
        return {
            name: value
            for name, value in request.arguments.items()
            if type(value) is int and name not in request.constexprs and abs(value) <= most
        }

    @cached_property
    def rank(self) -> tuple[object, ...]:
        """Tells the shapes of one compile apart, and orders them by size."""
        sizes, tensors = tuple(self.sizes.values()), tuple(self.tensors.values())
        return self.request.grid, self.request.tensor_bytes, sizes, tensors, self.request.axes


@dataclass(frozen=True)
class DistinctLaunch:
    """One line of code's launches that compile alike."""

    shapes: tuple[LaunchShape, ...]
    """The largest grid first."""
    location: str
    is_trial: bool
    """Whether only an autotuner's timing launched it."""
    first_ns: int
    tunings: frozenset[str] = frozenset()
    """The autotuned launches for which it was tried."""
    faults: tuple[Fault, ...] = ()
    failure: str | None = None
    """Why the interpreter could not run it."""

    @property
    def request(self) -> KernelRequest:
        return self.shapes[0].request


@dataclass(frozen=True)
class ProgramLaunches:
    launches: list[DistinctLaunch]
    status: int | None
    """The program's exit status."""
    reached: bool
    """Whether any of its processes imported torch or Triton with our hook in place."""


def find_launches(
    command: str, chip_name: str | None, interpret: bool, variables: Mapping[str, str]
) -> ProgramLaunches:
    with tempfile.TemporaryDirectory(prefix="tiletune-launches-") as folder:
        hook = f"{__name__}:record"
        status = run_program(command, chip_name, hook, Path(folder), interpret, variables=variables)
        found: dict[str, DistinctLaunch] = {}
        for path in Path(folder).glob("*.launch"):
            seen, key = pickle.loads(path.read_bytes()), path.name.partition("-")[0]
            found[key] = _merged(found.get(key), seen)
        ordered = sorted(found.values(), key=lambda seen: seen.first_ns)
        return ProgramLaunches(ordered, status, Path(folder, _STARTED).exists())


def record(folder: Path) -> None:
    """The hook in the program. A launch is written before it runs, so that a crash loses nothing."""
    known: dict[str, DistinctLaunch] = {}
    # The watch does not tell threads apart, and the interpreter runs one launch at a time anyway.
    lock = threading.RLock()

    def note(launch: RecordedLaunch, error: Exception | None = None, faults: Sequence[Fault] = ()) -> None:
        key = digest(launch.location + launch.request.specialisation())
        this = DistinctLaunch(
            (LaunchShape(launch.request, launch.shapes),),
            launch.location,
            launch.is_trial,
            time.time_ns(),
            frozenset(filter(None, [launch.tuning])),
            tuple(faults),
            None if error is None else _cause(error),
        )
        with lock:
            if (seen := _merged(known.get(key), this)) != known.get(key):
                known[key] = seen
                _write(seen, folder, key)

    @contextlib.contextmanager
    def watched(launch: RecordedLaunch) -> Iterator[None]:
        with lock, watching() as faults:
            try:
                yield
            finally:
                if faults:
                    note(launch, faults=faults)

    Path(folder, _STARTED).touch()
    around = watched if os.environ.get("TRITON_INTERPRET") == "1" else None
    _in_this_process.enter_context(
        recording(note, run=True, all_threads=True, on_failure=note, around=around)
    )


def _write(seen: DistinctLaunch, folder: Path, key: str) -> None:
    # A process that could not be ended with the command finds the folder gone.
    with contextlib.suppress(FileNotFoundError):
        handle, name = tempfile.mkstemp(dir=folder, prefix=f"{key}-")
        with os.fdopen(handle, "wb") as file:
            pickle.dump(seen, file)
        Path(name).replace(folder / f"{key}-{os.getpid()}.launch")


def _merged(one: DistinctLaunch | None, other: DistinctLaunch) -> DistinctLaunch:
    if one is None:
        return other
    shapes = {shape.rank: shape for shape in (*other.shapes, *one.shapes)}
    faults: dict[object, Fault] = {}
    for fault in (*one.faults, *other.faults):
        faults.setdefault((fault.kind, fault.location, fault.tensor), fault)
    return DistinctLaunch(
        tuple(shapes[rank] for rank in sorted(shapes, reverse=True)[:MOST_SHAPES]),
        one.location,
        one.is_trial and other.is_trial,
        min(one.first_ns, other.first_ns),
        one.tunings | other.tunings,
        tuple(faults.values()),
        one.failure or other.failure,
    )


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"[:500]
