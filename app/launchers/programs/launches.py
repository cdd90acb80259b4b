"""The distinct launches of a whole program, gathered from all of its processes."""

import contextlib
import os
import pickle
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...compiler.compiled import digest
from ...operators.request import KernelRequest
from ..recording import RecordedLaunch, recording
from .command import run_program

_STARTED = "started"
_in_this_process = contextlib.ExitStack()


@dataclass(frozen=True)
class DistinctLaunch:
    """One line of code's launches that compile alike."""

    request: KernelRequest
    """That of the largest grid."""
    location: str
    is_trial: bool
    """Whether only an autotuner's timing launched it."""
    first_ns: int
    failure: str | None = None
    """Why the interpreter could not run it."""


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

    def note(launch: RecordedLaunch, error: Exception | None = None) -> None:
        key = digest(launch.location + launch.request.specialisation())
        failure = None if error is None else _cause(error)
        before = known.get(key)
        seen = _merged(
            before, DistinctLaunch(launch.request, launch.location, launch.is_trial, time.time_ns(), failure)
        )
        if seen != before:
            known[key] = seen
            # A process that could not be ended with the command finds the folder gone.
            with contextlib.suppress(FileNotFoundError):
                handle, name = tempfile.mkstemp(dir=folder, prefix=f"{key}-")
                with os.fdopen(handle, "wb") as file:
                    pickle.dump(seen, file)
                Path(name).replace(folder / f"{key}-{os.getpid()}.launch")

    Path(folder, _STARTED).touch()
    _in_this_process.enter_context(recording(note, run=True, all_threads=True, on_failure=note))


def _merged(one: DistinctLaunch | None, other: DistinctLaunch) -> DistinctLaunch:
    if one is None:
        return other
    return replace(
        max(one, other, key=lambda seen: seen.request.grid),
        is_trial=one.is_trial and other.is_trial,
        first_ns=min(one.first_ns, other.first_ns),
        failure=one.failure or other.failure,
    )


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"[:500]
