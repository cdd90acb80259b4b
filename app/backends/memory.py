"""How much of this host's memory a workload may take, worked out before any is allocated."""

import contextlib
import math
import os
from pathlib import Path

from ..core.errors import InputError
from ..core.workload import Workload
from ..kernels.checks.verify import CHUNK_ELEMENTS
from ..kernels.operator import load_operator

_COPIES = 3
"""A tensor, its copy on the device or in the interpreter, and the one that is read back."""
_REFERENCE_BYTES = 64
"""For each element of a chunk: the float64 reference, its intermediate results and the comparison."""
_USABLE = 0.8
_KEPT_SHARE = 1 / 16
"""A host may have a worker for each of eight devices."""
_MOST_KEPT = 8 << 30
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def ensure_host_can_hold(workload: Workload) -> None:
    """Raises `InputError`. Left to itself, the kernel's out-of-memory killer may pick any process."""
    if (needed := _needed(workload)) > (usable := _USABLE * host_memory()):
        raise InputError(
            f"running {workload} would take about {needed / 2**30:,.1f} GiB of this host's memory, "
            f"and the limit is {usable / 2**30:,.1f} GiB; choose a smaller shape or attribute"
        )


def room_for_reference(workload: Workload) -> int:
    """The bytes of test inputs and results that a device's worker may keep from one check to the next."""
    memory = host_memory()
    return int(max(0, min(_MOST_KEPT, _KEPT_SHARE * memory, _USABLE * memory - _needed(workload))))


def _needed(workload: Workload) -> int:
    operator = load_operator(workload.op)
    specs = [*operator.inputs(workload).values(), *operator.outputs(workload).values()]
    largest = max(math.prod(spec.shape) for spec in specs)
    chunk = min(largest, max(CHUNK_ELEMENTS, largest // workload.rows))
    return _COPIES * sum(spec.nbytes for spec in specs) + _REFERENCE_BYTES * chunk


def host_memory() -> int:
    """In bytes: what is installed, or a container's share of it."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # `max` means no limit.
            limits.append(int(Path(path).read_text()))
    return min(limits)
