"""Learning a program's calls of launchers, by running it."""

import io
import itertools
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from ...core.calls import Call
from ...core.catalogue import register
from ...core.catalogue.launcher import LauncherSpec
from ...core.errors import describe_error
from ...core.kernel_hash import kernel_hash
from ...core.row_ranges import RowRange
from ...core.workload import Workload
from .. import lookup
from ..calls import call_cache, kept_contents
from ..calls.describing import describe
from ..calls.examples import Example
from ..decorated import Arguments, Tuned
from ..found import FoundLauncher
from . import found_calls
from .command import run_program

MAX_FLOAT_BYTES = 64 << 20
"""Of one call. Larger float tensors are not kept, and are drawn at random."""
MAX_PROCESS_BYTES = 1 << 30
"""Once a process of the program has written so much, it keeps no more floats."""
MAX_ROW_COUNTS = 32
"""Of one family in a process. After so many, it records one call in each doubling, and notes the rest."""


@dataclass(frozen=True)
class Collected:
    status: int | None
    """The program's, or None if it was stopped at its time limit."""
    calls: dict[Workload, Call]
    problems: list[str]
    spans: dict[Workload, RowRange]
    """The least and the greatest row count of each family, under its workload of one row."""


def collect(
    command: str,
    stand_in_for: str | None,
    variables: Mapping[str, str] | None = None,
    seconds: float | None = None,
    only_found: bool = False,
) -> Collected:
    """Also registers the functions here, and keeps their calls among this host's records.

    Undecorated launchers count only if no decorated function is called, or with `only_found`.
    """
    calls: dict[Workload, Call] = {}
    with_contents: set[Workload] = set()
    problems, called = [], []
    with tempfile.TemporaryDirectory(prefix="tiletune-calls-", dir=call_cache.scratch_folder()) as folder:
        hook = f"{__name__}:observe"
        status = run_program(
            command, stand_in_for, hook, Path(folder), served=False, variables=variables, seconds=seconds
        )
        kind = "found" if only_found or not any(Path(folder).glob("*.call")) else "call"
        for path in sorted(Path(folder).glob(f"*.{kind}"), key=lambda path: (path.stat().st_mtime_ns, path)):
            # The folder is private to this user, and the program is the user's own.
            found = pickle.loads(path.read_bytes())
            path.unlink()
            if isinstance(found, str):
                problems.append(found)
                continue
            if isinstance(found, dict):
                called.append(Workload(**found))
                continue
            spec, fields, call, contents = found
            register(spec)
            if (workload := Workload(**fields)) not in with_contents:
                calls[workload] = call
                if contents is not None:
                    with_contents.add(workload)
                    call_cache.save(workload, call)
                    call_cache.save_contents(workload, *contents)
                elif not call_cache.contents_path(workload).exists():
                    call_cache.save(workload, call)
    call_cache.trim()
    spans: dict[Workload, RowRange] = {}
    for one in sorted([*calls, *called], key=lambda one: one.rows):
        spans[one.with_rows(1)] = spans.get(one.with_rows(1), (one.rows,))[0], one.rows
    return Collected(status, calls, list(dict.fromkeys(problems)), spans)


def observe(folder: Path) -> None:
    """In each process of the program."""
    writer = _Writer(folder)
    found_calls.start()
    found_calls.problems.append(lambda problem: writer.write(pickle.dumps(problem), "found"))
    lookup.observers.append(writer)


@dataclass
class _Writer:
    folder: Path
    seen: set[tuple[Workload, bool]] = field(default_factory=set)
    recorded: dict[tuple[Workload, bool], list[int]] = field(default_factory=dict)
    written: int = 0
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def __call__(self, function: Tuned, arguments: Arguments, workload: Workload) -> None:
        readable = _can_be_read(function.main_tensor(arguments).device)
        if (workload, readable) in self.seen:
            return
        self.seen.add((workload, readable))
        kind = "found" if isinstance(function, FoundLauncher) else "call"
        doublings = self.recorded.setdefault((workload.with_rows(1), readable), [])
        if len(doublings) >= MAX_ROW_COUNTS and workload.rows.bit_length() in doublings:
            self.write(pickle.dumps(vars(workload)), kind)
            return
        doublings.append(workload.rows.bit_length())
        try:
            if readable:
                example = Example.of(
                    function, arguments, MAX_FLOAT_BYTES * (self.written < MAX_PROCESS_BYTES)
                )
                lasting = kept_contents.lasting(example)
                call, contents = (
                    example.call,
                    (_saved(example.contents), _saved(lasting) if lasting else None),
                )
            else:
                call, contents = describe(function, arguments).call, None
            data = pickle.dumps((_portable(function.spec), vars(workload), call, contents))
        except Exception as error:
            data = pickle.dumps(f"{workload} was not recorded: {describe_error(error)}")
        self.write(data, kind)

    def write(self, data: bytes, kind: str) -> None:
        self.written += len(data)
        draft = self.folder / f"{os.getpid()}-{next(self.numbers):08}"
        draft.touch(0o600)
        draft.write_bytes(data)
        draft.rename(draft.with_suffix(f".{kind}"))


def _saved(contents: Mapping[int, torch.Tensor]) -> bytes:
    torch.save(dict(contents), saved := io.BytesIO())
    return saved.getvalue()


def _can_be_read(device: torch.device) -> bool:
    """A copy to the host would break a graph's capture, in which the tensors hold no values yet anyway."""
    if device.type == "meta":
        return False
    return not getattr(torch.get_device_module(device), "is_current_stream_capturing", bool)()


def _portable(spec: LauncherSpec) -> LauncherSpec:
    """With all that a process needs which has other arguments, another folder and another path."""
    assert spec.origin is not None
    installed = sys.prefix, sys.base_prefix, os.environ.get("TILETUNE_PROGRAM_SITE", sys.prefix)
    entries = (str(Path(entry).absolute()) for entry in sys.path)
    origin = replace(
        spec.origin,
        code=replace(spec.code, known_hash=kernel_hash(spec.name)),
        search_path=tuple(dict.fromkeys(entry for entry in entries if not entry.startswith(installed))),
        program_arguments=tuple(sys.argv[1:]),
    )
    return replace(spec, origin=origin)
