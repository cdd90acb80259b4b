"""Reads one profile, from a CSV file or a database, in memory that does not grow with its rows."""

import hashlib
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ..core.errors import InputError
from ..core.table import Row, Table, open_table
from ..core.usage import Usage
from ..core.workload import Workload
from . import database
from .mapping import Mapped, Rule
from .tensors import NO_SHAPES, is_recorded, parse_tensors
from .vendor_types import vendor_type

MAX_WORKLOADS = 50_000
MAX_SKIPPED_KINDS = 2_000
MAX_TENSOR_CELL_LENGTH = 1_000
MAX_DURATION_US = 1e10

NO_OPERATOR = "tiletune has no operator for this type"
TRITON_KERNEL = f"{NO_OPERATOR}, which looks like a Triton kernel: put tiletune.tunable on its launcher"

# A Triton kernel's type is its function's name. The vendor's begin with a capital, but for these.
_TRITON_NAME = re.compile(r"(?!hcom_|hccl|aclnn|aiv_|.*Aicpu)[a-z_]\w*")

_DURATION = ("Task Duration(us)", "Duration(us)")
_TENSOR_COLUMNS = (
    "Input Shapes",
    "Input Data Types",
    "Input Formats",
    "Output Shapes",
    "Output Data Types",
)
_TYPE_LENGTH_KEPT = 100
_DIGEST_BYTES = 16


@dataclass
class Profile:
    """What one file holds."""

    path: Path
    is_op_summary: bool
    is_database: bool = False
    rows: int = 0
    has_shapes: bool = False
    is_level_1: bool = False
    """Or higher. Level 0 has neither types nor shapes, while at level 1 only some kernels lack shapes."""
    usages: dict[Workload, Usage] = field(default_factory=dict)
    skipped: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Rows by type and reason."""
    skipped_us: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    assumptions: set[str] = field(default_factory=set)
    first_start_us: float = math.inf
    last_start_us: float = -math.inf
    digest_sum: int = 0

    @property
    def fingerprint(self) -> str:
        """Over each launch's workload and duration, so it outlasts sorting, renaming and saving again."""
        return f"1:{self.digest_sum:x}"

    @property
    def total_us(self) -> float:
        return sum(self.skipped_us.values()) + sum(usage.profiled_us for usage in self.usages.values())

    def skip(self, kind: str, reason: str, duration_us: float | None = None) -> None:
        key = (kind[:_TYPE_LENGTH_KEPT], reason)
        if key not in self.skipped and len(self.skipped) >= MAX_SKIPPED_KINDS:
            key = ("(others)", f"only {MAX_SKIPPED_KINDS} types and reasons are listed")
        self.skipped[key] += 1
        self.skipped_us[key] += _plausible(duration_us)

    def count(self, kind: str, mapped: Mapped, start_us: float | None, duration_us: float | None) -> None:
        workload = mapped.workload
        earlier = self.usages.get(workload)
        if earlier is None and len(self.usages) >= MAX_WORKLOADS:
            self.skip(kind, f"the file has more than the limit of {MAX_WORKLOADS} workloads", duration_us)
            return
        time_us = _plausible(duration_us)
        usage = Usage(workload, 1, int(time_us > 0), time_us)
        self.usages[workload] = earlier + usage if earlier else usage
        if mapped.assumption:
            self.assumptions.add(mapped.assumption)
        if start_us is not None:
            self.first_start_us = min(self.first_start_us, start_us)
            self.last_start_us = max(self.last_start_us, start_us)
        launch = f"{workload.key} {time_us:.3f}"
        self.digest_sum += int.from_bytes(
            hashlib.blake2b(launch.encode(), digest_size=_DIGEST_BYTES).digest()
        )


def _plausible(duration_us: float | None) -> float:
    return duration_us if duration_us and 0 < duration_us < MAX_DURATION_US else 0.0


def read_profile(path: Path) -> Profile:
    try:
        if database.is_database(path):
            return _read_database(path)
        with open_table(path, (*_DURATION, "Input Shapes")) as table:
            return _read_table(path, table)
    except InputError as error:
        kind = database.NoTasks if isinstance(error, database.NoTasks) else InputError
        raise kind(f"{path} {error}") from error


def _read_database(path: Path) -> Profile:
    profile = Profile(path, is_op_summary=False, is_database=True)
    for task in database.tasks(path):
        kind, mapped = _classify(profile, task.kind, task.name, task.tensors, "of a task")
        if isinstance(mapped, str):
            profile.skip(kind, mapped, task.duration_us)
        else:
            profile.count(kind, mapped, task.start_us, task.duration_us)
    if not profile.rows:
        raise database.NoTasks("holds no compute task")
    return profile


def _read_table(path: Path, table: Table) -> Profile:
    type_at, name_at = table.column("OP Type", "Type"), table.column("Op Name", "Name")
    start_at, duration_at = table.column("Task Start Time(us)", "Start Time(us)"), table.column(*_DURATION)
    tensors_at = [table.column(name) for name in _TENSOR_COLUMNS]
    _check_columns(table)
    profile = Profile(path, is_op_summary=table.column("OP Type") is not None)
    for row in table:
        if len(row.cells) < table.width:
            profile.rows += 1
            profile.skip("N/A", "the row is cut short")
            continue
        cells = [row.text(index) for index in tensors_at]
        kind, mapped = _classify(profile, row.text(type_at), row.text(name_at), cells, f"on line {row.line}")
        if isinstance(mapped, str):
            profile.skip(kind, mapped, _number_or_none(table, row, duration_at))
        else:
            profile.count(kind, mapped, _number_or_none(table, row, start_at), table.number(row, duration_at))
    if not profile.rows:
        raise InputError("has a header but no rows")
    profile.is_level_1 &= tensors_at[0] is not None
    return profile


def _classify(
    profile: Profile, kind: str, name: str, cells: list[str], place: str
) -> tuple[str, Mapped | str]:
    """A launch's type, and its workload or why it has none."""
    has_type = kind.upper() not in ("", "N/A")
    profile.rows += 1
    profile.has_shapes = profile.has_shapes or is_recorded(cells[0])
    profile.is_level_1 = profile.is_level_1 or profile.has_shapes or has_type
    if not has_type:
        kind = name if vendor_type(name) else name.rpartition("_")[2]
        if not vendor_type(kind):
            return "N/A", "the profile has no type for it"
    if not (rule := vendor_type(kind)):
        return kind, TRITON_KERNEL if _TRITON_NAME.fullmatch(kind) else NO_OPERATOR
    if max(map(len, cells)) > MAX_TENSOR_CELL_LENGTH:
        raise InputError(
            f"describes tensors {place} in a cell past the limit of {MAX_TENSOR_CELL_LENGTH} characters"
        )
    return kind, _map(rule, *cells)


def _check_columns(table: Table) -> None:
    if table.column("Current Freq", "Pid") is not None:
        raise InputError("comes from `msprof op`, which records no shapes; `tiletune msprof-report` reads it")
    if table.column("OP Type", "Type", "Op Name", "Name") is None:
        raise InputError("has no column OP Type or Type, so it is not an op_summary or kernel_details file")
    if table.column("Input Shapes") is not None and table.column("Input Data Types") is None:
        raise InputError("has Input Shapes but no column Input Data Types")


def _number_or_none(table: Table, row: Row, column: int | None) -> float | None:
    """For a number that is not stored, so that whatever a spreadsheet made of it costs no row."""
    try:
        return table.number(row, column)
    except InputError:
        return None


@lru_cache(maxsize=4096)
def _map(
    rule: Rule, shapes: str, dtypes: str, formats: str, out_shapes: str, out_dtypes: str
) -> Mapped | str:
    """The workload of a launch, or why it has none."""
    if not is_recorded(shapes):
        return NO_SHAPES
    try:
        inputs = parse_tensors("input", shapes, dtypes, formats)
        return rule(inputs, parse_tensors("output", out_shapes, out_dtypes))
    except InputError as error:
        return str(error)
