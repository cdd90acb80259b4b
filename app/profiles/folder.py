"""Finds the profiles under a path, and takes each run once."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError, quoted
from .database import NoTasks
from .reader import Profile, read_profile

_PROFILE_NAME = re.compile(r"(op.?summary|kernel.?details).*\.[ct]sv$", re.IGNORECASE)
_DATABASE_NAME = re.compile(r"(ascend_\w+_profiler(_\d+)?|msprof_\d+)\.db", re.IGNORECASE)
_TORCH_OUTPUT = "ASCEND_PROFILER_OUTPUT"


@dataclass
class Found:
    profiles: list[Profile] = field(default_factory=list)
    repeats: list[tuple[Path, Path]] = field(default_factory=list)
    """Each file that was left out, and the one that holds the same run."""
    without_tasks: dict[Path, NoTasks] = field(default_factory=dict)


def read_profiles(path: Path) -> Found:
    found = Found()

    def take(profile: Profile) -> None:
        if same := next((taken for taken in found.profiles if _is_same_run(taken, profile)), None):
            found.repeats.append((profile.path, same.path))
        else:
            found.profiles.append(profile)

    files = _files(path)
    databases = [file for file in files if _DATABASE_NAME.fullmatch(file.name)]
    tables = (read_profile(file) for file in files if file not in databases)
    # A kernel_details file comes first, since its op_summary may be cut into slices.
    for profile in sorted(tables, key=lambda one: one.is_op_summary):
        take(profile)
    # The profilers export a run in both forms. Its database, which is large, then need not be opened.
    for file in databases:
        run = _run_folder(file)
        if same := next((one for one in found.profiles if run and _run_folder(one.path) == run), None):
            found.repeats.append((file, same.path))
            continue
        try:
            take(read_profile(file))
        except NoTasks as error:
            found.without_tasks[file] = error
    if not found.profiles:
        raise found.without_tasks[files[0]]
    return found


def _run_folder(file: Path) -> Path | None:
    """That which a profiler made for one run of one rank, if the file still lies where it was put."""
    for folder in file.absolute().parents[:2]:
        if folder.name == _TORCH_OUTPUT:
            return folder.parent
        if folder.name.startswith("PROF_"):
            return folder.parent if folder.with_name(_TORCH_OUTPUT).is_dir() else folder
    return None


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112, for Path.is_dir raises on a name that is too long
        return [path]
    files = sorted(
        Path(folder, name)
        for folder, _, names in os.walk(path)
        for name in names
        # Spreadsheets and macOS leave such files beside the real ones.
        if (_PROFILE_NAME.search(name) or _DATABASE_NAME.fullmatch(name)) and not name.startswith((".", "~"))
    )
    if not files:
        raise InputError(
            f"no op_summary or kernel_details CSV file, and no profiler's database, in {quoted(str(path))} "
            "or below it. Export a raw PROF_* folder with `msprof --export=on --output=FOLDER`; give a "
            "renamed file by its own path"
        )
    return files


def _is_same_run(taken: Profile, other: Profile) -> bool:
    if not (taken.usages and other.usages):
        return False
    if taken.fingerprint == other.fingerprint:
        return True
    if other.is_database:
        return not taken.is_database and taken.path.parent == other.path.parent and _overlap(taken, other)
    if taken.is_op_summary or not other.is_op_summary:
        return False
    folder = taken.path.parent
    if folder.name == _TORCH_OUTPUT and other.path.is_relative_to(folder.parent):
        # torch_npu.profiler makes it from the PROF_* folder beside it.
        return other.path.relative_to(folder.parent).parts[0].startswith("PROF_") or _overlap(taken, other)
    # The ranks of one job overlap in time too, but each has a folder of its own.
    return other.path.is_relative_to(folder) and _overlap(taken, other)


def _overlap(one: Profile, other: Profile) -> bool:
    return one.first_start_us <= other.last_start_us and other.first_start_us <= one.last_start_us
