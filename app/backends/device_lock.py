"""One user of a device at a time, across processes and accounts. msprof has no lock of its own."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.deadline import seconds_left
from ..core.errors import HostError

_REMINDER_SECONDS = 30.0
_LENT = "TILETUNE_PROGRAM_LOCKS"
_log = logging.getLogger(__name__)


def lock_folder() -> Path:
    # Not the temporary folder of the environment, which differs between users.
    return Path(os.environ.get("TILETUNE_LOCK_DIR") or "/tmp/tiletune-locks")


@contextlib.contextmanager
def device_lock(serial: str, deadline: float | None) -> Iterator[None]:
    """Wait for the device. The kernel frees the lock however its holder ends."""
    folder = lock_folder()
    # Within a program that was lent the device, tiletune's processes take turns by a lock of their own.
    name = serial + "-lent" * os.environ.get(_LENT, "").split().count(serial)
    lock = FileLock(folder / f"{name}.lock", mode=0o666)
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            # Not sticky: Linux refuses to open another user's file for writing in a sticky folder.
            folder.chmod(0o777)
        while not _acquired(lock, seconds_left(deadline, _REMINDER_SECONDS)):
            _log.warning("Waiting for %s, which another process is measuring on", serial)
    except OSError as error:
        raise HostError(
            f"cannot lock the device: {error}. Set TILETUNE_LOCK_DIR to a folder that all its users can write"
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def lent_lock(serial: str, deadline: float | None) -> Iterator[dict[str, str]]:
    """Hold the lock for a program. With the environment given, the program does not wait for its own lock."""
    with device_lock(serial, deadline):
        yield {_LENT: f"{os.environ.get(_LENT, '')} {serial}".strip()}


def _acquired(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        return False
    return True
