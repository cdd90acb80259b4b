"""How much of this host's memory one workload may take."""

import contextlib
import os
import re
from pathlib import Path

from .errors import InputError

USABLE = 0.8
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def ensure_room(what: object, needed: int) -> None:
    """Raises `InputError`. Left to itself, the kernel's out-of-memory killer may pick any process."""
    if needed > (usable := USABLE * host_memory()):
        raise InputError(
            f"running {what} would take about {needed / 2**30:,.1f} GiB of this host's memory, "
            f"and the limit is {usable / 2**30:,.1f} GiB; choose a smaller shape or attribute"
        )


def host_memory() -> int:
    """In bytes: what is installed, or a container's share of it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # `max` means no limit.
            limits.append(int(Path(path).read_text()))
    return min(limits)


def available_memory() -> int:
    return _stated("/proc/meminfo", "MemAvailable") or host_memory()


def process_memory(pid: int, kind: str) -> int:
    """`kind` is a line of the process's status. It is 0 for a process that has ended."""
    return _stated(f"/proc/{pid}/status", kind)


def _stated(path: str, name: str) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{name}:\s*([0-9]+) kB".encode(), Path(path).read_bytes(), re.MULTILINE):
            return int(found[1]) << 10
    return 0
