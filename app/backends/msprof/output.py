"""Reads the folder that `msprof op` writes, in any of its three layouts."""

import csv
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

DOWN_CLOCKED_AT = 0.95
"""The fraction of the rated clock at which msprof itself warns."""

_BASIC_INFO = "OpBasicInfo"
_DURATION = "task duration(us)"
_PIPES = {"vector": "aiv_vec", "scalar": "aiv_scalar", "mte2": "aiv_mte2", "mte3": "aiv_mte3"}
_MAX_FILE_BYTES = 64 << 20


class _Unreadable(Exception):
    pass


@dataclass(frozen=True)
class Reading:
    """One profiled launch."""

    kernel: str
    index: int
    """Counts the launches of one kernel name on one device, from 0."""
    path: Path
    device: int | None = None
    time_us: float | None = None
    problem: str | None = None
    """Why there is no time."""
    block_dim: int | None = None
    current_mhz: float | None = None
    rated_mhz: float | None = None

    @property
    def down_clocked(self) -> bool:
        if self.current_mhz is None or self.rated_mhz is None:
            return False
        return self.current_mhz <= DOWN_CLOCKED_AT * self.rated_mhz

    def pipe_utilisation(self) -> dict[str, float] | None:
        """The busy fraction of each pipe, averaged over the vector cores, if it was collected."""
        try:
            rows = _rows(self.path.with_name(self.path.name.replace(_BASIC_INFO, "PipeUtilization", 1)))
        except _Unreadable:
            return None
        busy = {
            pipe: [ratio for row in rows if (ratio := _number(row.get(f"{column}_ratio"))) is not None]
            for pipe, column in _PIPES.items()
        }
        return {pipe: fmean(ratios) for pipe, ratios in busy.items() if ratios} or None


def find_runs(folder: Path) -> list[Path]:
    """The `OPPROF_*` folders in an output folder, oldest first, or else the folder itself."""
    return sorted(path for path in folder.glob("OPPROF_*") if path.is_dir()) or [folder]


def read_run(run: Path) -> list[Reading]:
    """Each kernel's launches in order. The stamps in file names tell when they were parsed, not launched."""
    return sorted(_readings(run), key=lambda one: (one.path.parent.parent, one.index))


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
        rows = _rows(path)
        if len(rows) != 1:
            raise _Unreadable(f"has {len(rows)} rows, not one")
        if _DURATION not in rows[0]:
            raise _Unreadable(f"has no column {_DURATION}")
    except _Unreadable as error:
        return Reading(kernel or "", index, path, device, problem=f"{path.name} {error}")
    row = rows[0]
    time_us = _positive(row[_DURATION])
    return Reading(
        # A folder's name is what the index counts under; `Op Name` may be cut down.
        kernel or row.get("op name", ""),
        index,
        path,
        _whole(row.get("device id")) if device is None else device,
        time_us,
        None if time_us else f"{path.name} gives the duration as {row[_DURATION][:40]!r}",
        _whole(row.get("block dim")),
        _positive(row.get("current freq")),
        _positive(row.get("rated freq")),
    )


def _rows(path: Path) -> list[dict[str, str]]:
    """By lower-case column name, since the count and order of columns vary between releases and kernels."""
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise _Unreadable(f"is larger than {_MAX_FILE_BYTES >> 20} MiB")
        lines = csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig")))
        table = [[cell.strip() for cell in line] for line in lines if "".join(line).strip()]
    except (OSError, UnicodeError, csv.Error) as error:
        raise _Unreadable(f"cannot be read as UTF-8 CSV: {error}") from error
    if not table:
        raise _Unreadable("is empty")
    header, *rows = table
    if len(header) < 2:
        raise _Unreadable("does not begin with a comma-separated header, as msprof writes it")
    # Every line ends in a comma, so one that is cut anywhere has too few cells.
    if any(len(row) != len(header) for row in rows):
        raise _Unreadable("is cut short, or has a row that does not match its header")
    return [dict(zip(map(str.lower, header), row, strict=True)) for row in rows]


def _number(cell: str | None) -> float | None:
    try:
        value = float(cell or "")
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _positive(cell: str | None) -> float | None:
    value = _number(cell)
    return value if value is not None and value > 0 else None


def _whole(cell: str | None) -> int | None:
    value = _number(cell)
    return None if value is None else int(value)
