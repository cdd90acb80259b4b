"""Reads the folder that `msprof op` writes, in any of its three layouts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ...core.errors import InputError
from ...core.table import Row, Table, open_table
from .pipes import PIPE_COLUMNS, pipes_of

DOWN_CLOCKED_AT = 0.95
"""The fraction of the rated clock at which msprof itself warns."""

_BASIC_INFO = "OpBasicInfo"
_DURATION = "Task Duration(us)"


@dataclass(frozen=True)
class Reading:
    """One profiled launch."""

    kernel: str
    index: int
    """Counts the launches of one kernel name on one device, from 0."""
    device: int | None = None
    time_us: float | None = None
    problem: str | None = None
    """Why there is no time."""
    block_dim: int | None = None
    current_mhz: float | None = None
    rated_mhz: float | None = None
    pipes: dict[str, float] | None = None
    """The busy fraction of each pipe, if it was collected."""

    @property
    def down_clocked(self) -> bool:
        if self.current_mhz is None or self.rated_mhz is None:
            return False
        return self.current_mhz <= DOWN_CLOCKED_AT * self.rated_mhz


def find_runs(folder: Path) -> list[Path]:
    """The `OPPROF_*` folders in an output folder, oldest first, or else the folder itself."""
    return sorted(path for path in folder.glob("OPPROF_*") if path.is_dir()) or [folder]


def read_run(run: Path) -> list[Reading]:
    """Each kernel's launches in order. The stamps in file names tell when they were parsed, not launched."""
    return sorted(_readings(run), key=lambda one: (one.device or 0, one.kernel, one.index))


def _readings(run: Path) -> Iterator[Reading]:
    for path in run.glob(f"{_BASIC_INFO}*.csv"):
        yield _read(path, None, 0, None)
    for prefix in ("", "*/", "device[0-9]*/*/"):
        for path in run.glob(f"{prefix}[0-9]*/{_BASIC_INFO}*.csv"):
            launch = path.parent.absolute()
            device = re.fullmatch(r"device(\d+)", launch.parent.parent.name)
            if launch.name.isdecimal():
                yield _read(path, launch.parent.name, int(launch.name), int(device[1]) if device else None)


def _read(path: Path, kernel: str | None, index: int, device: int | None) -> Reading:
    try:
        with open_table(path, [_DURATION]) as table:
            rows = list(islice(whole_rows(table), 2))
            if len(rows) != 1:
                raise InputError(f"has {'several' if rows else 'no'} rows, not one")
            time_us, device_id, block_dim, current_mhz, rated_mhz = (
                table.number(rows[0], table.column(name))
                for name in (_DURATION, "Device Id", "Block Dim", "Current Freq", "Rated Freq")
            )
            op_name, duration = (rows[0].text(table.column(name)) for name in ("Op Name", _DURATION))
    except InputError as error:
        return Reading(kernel or "", index, device, problem=f"{path.name} {error}")
    return Reading(
        # A folder's name is what the index counts under; `Op Name` may be cut down.
        kernel or op_name,
        index,
        _whole(device_id) if device is None else device,
        positive(time_us),
        None if positive(time_us) else f"{path.name} gives the duration as {duration[:40]!r}",
        _whole(block_dim),
        positive(current_mhz),
        positive(rated_mhz),
        _pipes(path.with_name(path.name.replace(_BASIC_INFO, "PipeUtilization", 1))),
    )


def _pipes(path: Path) -> dict[str, float] | None:
    try:
        with open_table(path, PIPE_COLUMNS) as table:
            return pipes_of(table, [*whole_rows(table)])
    except InputError:
        return None


def whole_rows(table: Table) -> Iterator[Row]:
    for row in table:
        # Lines end in a comma or in a column that is not read, so a cut through a figure shows here.
        if len(row.cells) < table.width:
            raise InputError(f"is cut short on line {row.line}")
        yield row


def positive(value: float | None) -> float | None:
    return value if value is not None and value > 0 else None


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)
