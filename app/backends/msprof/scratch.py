"""The folder that a profiler writes in, and its log."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

# What both profilers accept. msprof cuts its application's words at spaces, torch_npu refuses most other
# punctuation, and output paths are safe below 200 characters.
_PLAIN_FOLDER = re.compile(r"[A-Za-z0-9_./-]{1,120}")
_COMPLAINT = re.compile(r"\[(ERROR|WARN\w*)\]|Error\b")
# torch_npu says this at the end of every trace that has no schedule.
_HARMLESS = "Stop profiler while current state is RECORD"


@contextlib.contextmanager
def scratch_folder(keep_in: Path | None, label: str) -> Iterator[Path]:
    """Private, and with no symbolic link in its path, as both profilers demand. `keep_in` gets a copy."""
    root = Path(tempfile.gettempdir()).resolve()
    if not _PLAIN_FOLDER.fullmatch(str(root)):
        root = Path("/tmp").resolve()
    with tempfile.TemporaryDirectory(prefix="tiletune-", dir=root) as name:
        try:
            yield Path(name)
        finally:
            if keep_in:
                shutil.copytree(name, keep_in / f"{len([*keep_in.iterdir()]) + 1:02}-{label}")


def complaints(log: str) -> str:
    """The part of a profiler's log that is most likely to say what went wrong."""
    lines = [line.strip() for line in log.splitlines() if line.strip() and _HARMLESS not in line]
    telling = [line for line in lines if _COMPLAINT.search(line)] or lines
    return " | ".join(line[:300] for line in telling[-4:]) or "msprof printed nothing"
