"""The launches in a profile's SQLite form, as `torch_npu.profiler` and `msprof` export it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.table import MAX_ROW_LENGTH

_MAGIC = b"SQLite format 3\0"
_TABLES = ("COMPUTE_TASK_INFO", "TASK", "STRING_IDS")
_TEXTS = (
    "opType",
    "name",
    "inputShapes",
    "inputDataTypes",
    "inputFormats",
    "outputShapes",
    "outputDataTypes",
)
_TEXT = "ifnull((SELECT trim(value) FROM STRING_IDS WHERE id = info.{}), 'N/A')"
_QUERY = f"""
    SELECT task.startNs / 1000.0, (task.endNs - task.startNs) / 1000.0, {", ".join(map(_TEXT.format, _TEXTS))}
    FROM TASK AS task JOIN COMPUTE_TASK_INFO AS info USING (globalTaskId)
"""


class NoTasks(InputError):
    """The profile of a process that used no device, such as a server's front end."""


class Task(NamedTuple):
    start_us: float | None
    duration_us: float | None
    kind: str
    name: str
    tensors: list[str]
    """The inputs' shapes, dtypes and formats, and the outputs' shapes and dtypes."""


def is_database(path: Path) -> bool:
    """By its content, whatever its name. A pipe is not, since a look would take its first bytes."""
    if os.path.isfile(path):  # noqa: PTH113, for Path.is_file raises on a name that is too long
        with suppress(OSError), path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    return False


def tasks(path: Path) -> Iterator[Task]:
    """Errors leave the file's name to the caller."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_LENGTH)
            tables = {
                name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            if missing := [name for name in _TABLES if name not in tables]:
                raise NoTasks(
                    f"has no table {missing[0]}, so it holds no device tasks; the profile is "
                    "ascend_pytorch_profiler*.db or msprof_*.db, recorded with the NPU's activity"
                )
            for start_us, duration_us, kind, name, *tensors in connection.execute(_QUERY):
                yield Task(start_us, duration_us, kind, name, tensors)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise InputError(f"cannot be read as a profile's database: {error}") from error
