"""The recorded calls that this host has, in its cache folder, where every child process finds them.

Tensors may hold customers' data. So the files are private, and few contents outlive their command.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...core.calls import Call
from ...core.paths import cache_folder
from ...core.workload import Workload

MAX_CONTENTS_BYTES = 256 << 20
MAX_DESCRIPTIONS = 10_000

_LAYOUT = "2"
"""No operator can have this name. Earlier releases had a folder for each, which anyone could read."""
_SCRATCH = "TILETUNE_CALLS_SCRATCH"
_KEEPS_NOTHING = "TILETUNE_CALLS_PASSING"


def save(workload: Workload, call: Call) -> None:
    """The contents that went with another description go with it."""
    text = json.dumps({**workload.to_json(), "call": call}).encode()
    with contextlib.suppress(FileNotFoundError):
        if _path(workload).read_bytes() == text:
            return
    forget_contents(workload)
    _write(_path(workload), text)


def save_contents(workload: Workload, whole: bytes, lasting: bytes | None) -> None:
    """After `save`. Only `lasting` stays once the command has ended."""
    forget_contents(workload)
    if lasting is not None and len(lasting) <= MAX_CONTENTS_BYTES:
        _write(_lasting_path(workload), lasting)
    if path := _passing_path(workload):
        _write(path, whole)


def forget(workload: Workload) -> None:
    forget_contents(workload)
    _path(workload).unlink(missing_ok=True)


def forget_contents(workload: Workload) -> None:
    for path in filter(None, (_lasting_path(workload), _passing_path(workload), _notes_path(workload))):
        path.unlink(missing_ok=True)


def of_width(op: str, width: int) -> Mapping[Workload, Call]:
    found: dict[Workload, Call] = {}
    for path in sorted(_folder(op, width).glob("*.json")):
        with contextlib.suppress(FileNotFoundError):  # Another command has just dropped it.
            stored: dict[str, Any] = json.loads(path.read_bytes())
            found[Workload.named(op, stored["dtype"], stored["shape"], stored["attrs"])] = stored["call"]
    return found


def contents_path(workload: Workload) -> Path:
    """For `torch.load`, if it exists. It may hold only some of the call's storages."""
    passing = _passing_path(workload)
    return passing if passing and passing.exists() else _lasting_path(workload)


def noted(workload: Workload, topic: str, find: Callable[[], Any]) -> Any:
    """What was found out about a recorded call, as JSON. One process finds it, and the others read it."""

    def notes() -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError):
            return dict(json.loads(_notes_path(workload).read_bytes()))
        return {}

    if topic not in (known := notes()):
        found = find()
        known = notes() | {topic: found}
        _write(_notes_path(workload), json.dumps(known).encode())
    return known[topic]


def scratch_folder() -> Path | None:
    """This command's, within `scratch`."""
    named = os.environ.get(_SCRATCH)
    return Path(named) if named else None


@contextlib.contextmanager
def scratch(keeps_nothing: bool = False) -> Iterator[None]:
    """A folder for the contents that last only as long as this command. Enter it before children start.

    With `keeps_nothing`, it holds all records, and earlier ones are not seen.
    """
    parent = _private_folder(_root() / ".scratch")
    with contextlib.ExitStack() as stack:
        # So that no other command takes a new folder for a dead one's, before it is locked.
        with _locked(parent, fcntl.LOCK_EX):
            for left in parent.iterdir():
                # Its command was killed, unless the lock is held.
                with contextlib.suppress(OSError), _locked(left, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(left)
            folder = Path(tempfile.mkdtemp(dir=parent)).absolute()
            stack.enter_context(_locked(folder, fcntl.LOCK_EX))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for name in (_SCRATCH, *[_KEEPS_NOTHING] * keeps_nothing):
            os.environ[name] = str(folder)
            stack.callback(os.environ.pop, name, None)
        yield


def trim() -> None:
    """Drop the oldest files that are past a limit."""
    descriptions, room = _newest_first("*.json"), MAX_CONTENTS_BYTES
    for path, _ in descriptions[MAX_DESCRIPTIONS:]:
        for suffix in (".pt", ".notes", ".json"):
            path.with_suffix(suffix).unlink(missing_ok=True)
    for path, size in _newest_first("*.pt"):
        if (room := room - size) < 0:
            path.unlink(missing_ok=True)


def _newest_first(pattern: str) -> list[tuple[Path, int]]:
    found = []
    for path in _root().glob(f"[!.]*/*/{pattern}"):
        with contextlib.suppress(FileNotFoundError):
            found.append((path.stat(), path))
    return [(path, stat.st_size) for stat, path in sorted(found, key=lambda one: -one[0].st_mtime_ns)]


@contextlib.contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _write(path: Path, data: bytes) -> None:
    """Whole or not at all, and from the start for its owner alone."""
    folder = path.parent if path.parent == scratch_folder() else _private_folder(path.parent)
    descriptor, draft = tempfile.mkstemp(suffix=".partial", dir=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _private_folder(folder: Path) -> Path:
    """Makes it, and removes what earlier releases left."""
    calls = _root().parent
    calls.mkdir(0o700, parents=True, exist_ok=True)
    calls.chmod(0o700)
    for old in calls.iterdir():
        if old != _root():
            shutil.rmtree(old, ignore_errors=True)
    for part in reversed([folder, *folder.parents]):
        if part.is_relative_to(_root()):
            part.mkdir(0o700, exist_ok=True)
    return folder


def _root() -> Path:
    return cache_folder() / "calls" / _LAYOUT


def _folder(op: str, width: int) -> Path:
    return Path(os.environ.get(_KEEPS_NOTHING) or _root()) / op / str(width)


def _path(workload: Workload) -> Path:
    name = hashlib.sha256(workload.key.encode()).hexdigest()[:24]
    return _folder(workload.op, workload.width) / f"{name}.json"


def _lasting_path(workload: Workload) -> Path:
    return _path(workload).with_suffix(".pt")


def _notes_path(workload: Workload) -> Path:
    return _path(workload).with_suffix(".notes")


def _passing_path(workload: Workload) -> Path | None:
    folder = scratch_folder()
    return folder and folder / _lasting_path(workload).name
