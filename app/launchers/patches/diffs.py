"""Unified diffs that both `patch -p1` and `git apply` take."""

import difflib
import io
import os
from itertools import takewhile
from pathlib import Path

from ...core.catalogue.spec import Code


def path_in_diff(code: Code) -> Path:
    """From the top-level package, which may have no `__init__.py`, or from the script."""
    file = Path(code.file or "")
    packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents))
    names = (*code.module.split("."), *["__init__"] * (file.name == "__init__.py"))
    is_named_so = file.with_suffix("").parts[-len(names) :] == names
    return Path(*file.parts[-max(len(packages) + 1, len(names) * is_named_so) :])


def unified(path: Path, before: bytes, after: bytes) -> bytes:
    """As bytes, since a file keeps its encoding and its line endings."""
    # A tab tells where a name with a space ends.
    name = os.fsencode(path.as_posix()) + b"\t" * (" " in str(path))
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name)
    return b"".join(
        one if one.endswith(b"\n") else one + b"\n\\ No newline at end of file\n" for one in lines
    )
