"""Finds the profiles under a path, and takes each run once."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError, quoted
from .reader import Profile, read_profile

_PROFILE_NAME = re.compile(r"(op.?summary|kernel.?details).*\.[ct]sv$", re.IGNORECASE)


@dataclass
class Found:
    profiles: list[Profile] = field(default_factory=list)
    repeats: list[tuple[Path, Path]] = field(default_factory=list)
    """Each file that was left out, and the one that holds the same run."""


def read_profiles(path: Path) -> Found:
    found = Found()
    # A kernel_details file comes first, since its op_summary may be cut into slices.
    for profile in sorted(map(read_profile, _files(path)), key=lambda one: one.is_op_summary):
        if same := next((taken for taken in found.profiles if _is_same_run(taken, profile)), None):
            found.repeats.append((profile.path, same.path))
        else:
            found.profiles.append(profile)
    return found


def _files(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112, for Path.is_dir raises on a name that is too long
        return [path]
    files = sorted(
        Path(folder, name)
        for folder, _, names in os.walk(path)
        for name in names
        # Spreadsheets and macOS leave such files beside the real ones.
        if _PROFILE_NAME.search(name) and not name.startswith((".", "~"))
    )
    if not files:
        raise InputError(
            f"no op_summary or kernel_details CSV file in {quoted(str(path))} or below it. Export a raw "
            "PROF_* folder with `msprof --export=on --output=FOLDER`; give a renamed file by its own path"
        )
    return files


def _is_same_run(taken: Profile, other: Profile) -> bool:
    if not (taken.usages and other.usages):
        return False
    if taken.fingerprint == other.fingerprint:
        return True
    if taken.is_op_summary or not other.is_op_summary:
        return False
    folder = taken.path.parent
    if folder.name == "ASCEND_PROFILER_OUTPUT" and other.path.is_relative_to(folder.parent):
        # torch_npu.profiler makes it from the PROF_* folder beside it.
        return other.path.relative_to(folder.parent).parts[0].startswith("PROF_") or _overlap(taken, other)
    # The ranks of one job overlap in time too, but each has a folder of its own.
    return other.path.is_relative_to(folder) and _overlap(taken, other)


def _overlap(one: Profile, other: Profile) -> bool:
    return one.first_start_us <= other.last_start_us and other.first_start_us <= one.last_start_us
