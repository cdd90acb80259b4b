"""Reads a trace's `kernel_details.csv`, and ties its rows to the calls that were made."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ....core.chips import Chip
from ....core.errors import InputError
from ....core.table import open_table
from ....operators.request import KernelRequest
from ..attribution import CallTime, Mismatch, check_grid, function_of
from ..output import Reading, positive, whole_rows
from ..pipes import pipes_of
from .kernels import tiletune_clear_l2, tiletune_control

Subject = TypeVar("Subject", bound=Hashable)

MARKER = tiletune_clear_l2.fn.__name__
CONTROL = tiletune_control.fn.__name__

_DURATION = "Duration(us)"
_NAME_LENGTH = 49
"""Triton gives the profiler only the end of a longer name."""

Journal = Sequence[Sequence[Subject]]
"""The calls of a trace, in blocks. A control comes before each block and after the last, and a marker
after each call."""


@dataclass(frozen=True)
class Block(Generic[Subject]):
    """What lies between two controls."""

    control_us: float | None
    """The time of the one before it."""
    calls: list[tuple[Subject, CallTime]]


def read_trace(folder: Path) -> list[Reading]:
    """The kernels in the order of their start. Raises `Mismatch` if there is no file to read."""
    path = next(folder.glob("*_ascend_pt/ASCEND_PROFILER_OUTPUT/kernel_details.csv"), None)
    if path is None:
        raise Mismatch("the profiler wrote no kernel_details.csv")
    try:
        return [reading for _, reading in sorted(_rows(path), key=lambda pair: pair[0])]
    except InputError as error:
        raise Mismatch(f"{path.name} {error}") from error


def attribute(
    journal: Journal[Subject],
    rows: Sequence[Reading],
    launches: Mapping[Subject, Sequence[KernelRequest]],
    chip: Chip,
) -> list[Block[Subject]]:
    """A lost row costs its call, and a lost marker its block. A lost control raises `Mismatch`."""
    controls = [row for row in rows if function_of(row.kernel, [CONTROL])]
    if len(controls) != len(journal) + 1:
        raise Mismatch(
            f"the control was launched {len(journal) + 1} times, but the trace has {len(controls)}"
        )
    # The warm-up comes before the first control.
    parts = [_split(part, MARKER) for part in _split(rows, CONTROL)[1:-1]]
    trusted = [
        list(zip(subjects, calls, strict=False)) if len(calls) == len(subjects) + 1 and not calls[-1] else []
        for subjects, calls in zip(journal, parts, strict=True)
    ]
    seen: dict[Subject, Counter[tuple[str, ...]]] = defaultdict(Counter)
    for subject, call in (pair for block in trusted for pair in block):
        seen[subject][_names(call)] += 1
    # Rows go missing and are never made up, so of equally common lists of kernels the longest is whole.
    usual = {one: max(count, key=lambda names: (count[names], len(names))) for one, count in seen.items()}
    return [
        Block(
            control.time_us,
            [(one, _call_time(call, usual[one], launches.get(one, ()), chip)) for one, call in block],
        )
        for control, block in zip(controls, trusted, strict=False)
    ]


def _rows(path: Path) -> Iterator[tuple[float, Reading]]:
    with open_table(path, [_DURATION]) as table:
        name, start, duration = map(table.column, ("Name", "Start Time(us)", _DURATION))
        blocks = table.column("Block Dim", "Block Num")
        for index, row in enumerate(whole_rows(table)):
            if (start_us := table.number(row, start)) is None:
                raise InputError(f"has no start time on line {row.line}")
            time_us, block_dim = positive(table.number(row, duration)), table.number(row, blocks)
            reading = Reading(
                row.text(name),
                index,
                time_us=time_us,
                problem=None if time_us else f"{path.name} gives the duration as {row.text(duration)[:40]!r}",
                block_dim=int(block_dim) if block_dim else None,
                pipes=pipes_of(table, [row]),
            )
            yield start_us, reading


def _split(rows: Sequence[Reading], kernel: str) -> list[list[Reading]]:
    parts: list[list[Reading]] = [[]]
    for row in rows:
        if function_of(row.kernel, [kernel]):
            parts.append([])
        else:
            parts[-1].append(row)
    return parts


def _names(rows: Sequence[Reading]) -> tuple[str, ...]:
    # Sorted, since kernels on different streams start in any order.
    return tuple(sorted(row.kernel for row in rows))


def _call_time(
    rows: list[Reading], usual: tuple[str, ...], launches: Sequence[KernelRequest], chip: Chip
) -> CallTime:
    """`launches` are known only for our own configs."""
    functions = [launch.name[-_NAME_LENGTH:] for launch in launches]
    ours = [row for row in rows if function_of(row.kernel, functions)]
    try:
        if [function_of(row.kernel, functions) for row in ours] != functions:
            found = ", ".join(_names(rows)) or "nothing"
            raise Mismatch(f"the call launched {', '.join(functions)}, but the trace has {found}")
        if _names(rows) != usual:
            raise Mismatch(f"the trace has {len(rows)} kernels for a call that usually has {len(usual)}")
        for launch, row in zip(launches, ours, strict=True):
            check_grid(launch.grid, row, chip)
    except Mismatch as error:
        return CallTime([Reading("", 0, problem=str(error))])
    return CallTime([*rows])
