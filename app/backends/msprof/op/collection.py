"""One run of `msprof op`, from the job file to what it left behind."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ....core.deadline import ensure_time_left
from ....core.errors import DeviceError
from ....isolation import ProcessGroup, search_path
from ...numbering import VISIBLE_NPUS
from ...worker import CHILD_ENVIRONMENT
from ..output import Reading, find_runs, read_run
from ..scratch import complaints, scratch_folder
from .journal import Job, Journal, read_journal

MAX_LAUNCHES = 1000
"""msprof accepts 5000, but makes CSV files only of the first 1000."""

_MAX_FILTER_LENGTH = 1022
_POLL_SECONDS = 0.05
_LOG_BYTES = 4 << 20
_FAILED_REPLAY = re.compile(r"Kernel run on device \d+ No\. ?\d+ time failed")
_FAILED_PARSE = re.compile(r"\d+ success, [1-9]\d* failed")


@dataclass(frozen=True)
class Settings:
    metrics: str
    warm_up: int
    kernels: Sequence[str] | None
    """The names to capture, or None for all."""
    call_seconds: float
    total_seconds: float
    keep_in: Path | None


@dataclass(frozen=True)
class Collection:
    journal: Journal
    readings: list[Reading]
    log: str
    seconds: float
    killed: Literal["hung", "overran"] | None
    """`hung` is one call past its limit, and `overran` the whole collection past its own."""

    @property
    def failed_replay(self) -> str | None:
        """msprof only warns of it, and may still write a duration."""
        match = _FAILED_REPLAY.search(self.log)
        return match and match[0]

    @property
    def failed_parse(self) -> bool:
        return bool(_FAILED_PARSE.search(self.log))

    def complaints(self) -> str:
        return complaints(self.log)


@contextlib.contextmanager
def collect(job: Job, settings: Settings, deadline: float | None) -> Iterator[Collection]:
    """The files last as long as the context. msprof's exit status tells nothing, so it is not read."""
    with scratch_folder(settings.keep_in, "op") as folder:
        job.save(folder)
        output, log = folder / "output", folder / "msprof.log"
        output.mkdir(mode=0o700)
        began = time.monotonic()
        with log.open("wb") as sink, _start(_command(folder, output, settings), sink.fileno()) as group:
            killed = _watch(group.process, folder, settings, deadline)
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_BYTES))
            text = file.read().decode(errors="replace")
        # A kill may have stopped the parser halfway.
        readings = [] if killed else [reading for run in find_runs(output) for reading in read_run(run)]
        yield Collection(read_journal(folder), readings, text, time.monotonic() - began, killed)


def _command(folder: Path, output: Path, settings: Settings) -> list[str]:
    flags = {
        "output": output,
        "aic-metrics": settings.metrics,
        "replay-mode": "kernel",
        "warm-up": settings.warm_up,
        "launch-count": MAX_LAUNCHES,
    }
    names = "|".join(settings.kernels or ())
    if re.fullmatch(r"[A-Za-z0-9_|]+", names) and len(names) <= _MAX_FILTER_LENGTH:
        flags["kernel-name"] = names
    application = [sys.executable, "-P", "-m", f"{__package__}.profiled", str(folder)]
    if re.search(r"\s", sys.executable):
        script = folder / "launch.sh"
        script.write_text(f"exec {shlex.join(application)}\n")
        application = ["/bin/sh", str(script)]
    return ["msprof", "op", *(f"--{flag}={value}" for flag, value in flags.items()), *application]


def _start(command: list[str], log: int) -> ProcessGroup:
    environment = {name: value for name, value in os.environ.items() if name != VISIBLE_NPUS}
    environment.update(CHILD_ENVIRONMENT, PYTHONPATH=search_path())
    try:
        return ProcessGroup(command, stdout=log, stderr=subprocess.STDOUT, env=environment)
    except OSError as error:
        raise DeviceError(f"msprof cannot be started: {error}") from error


def _watch(
    process: "subprocess.Popen[bytes]", folder: Path, settings: Settings, deadline: float | None
) -> Literal["hung", "overran"] | None:
    """Wait for msprof, which has no time limit of its own, or say why it must be killed."""
    began = since = time.monotonic()
    running = None
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return None
        ensure_time_left(deadline)
        now = time.monotonic()
        if (latest := read_journal(folder).running) != running:
            running, since = latest, now
        if running is not None and now - since > settings.call_seconds:
            return "hung"
        if now - began > settings.total_seconds:
            return "overran"
