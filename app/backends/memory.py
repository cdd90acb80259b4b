"""How much of this host's memory a workload may take, worked out before any is allocated."""

import math

from ..checks.reference import CHUNK_ELEMENTS
from ..core.host_memory import USABLE, ensure_room, host_memory
from ..core.workload import Workload
from ..kernels.operator import load_operator

_COPIES = 3
"""A tensor, its copy on the device or in the interpreter, and the one that is read back."""
_REFERENCE_BYTES = 64
"""For each element of a chunk: the float64 reference, its intermediate results and the comparison."""
_KEPT_SHARE = 1 / 16
"""A host may have a worker for each of eight devices."""
_MOST_KEPT = 8 << 30


def ensure_host_can_hold(workload: Workload) -> None:
    ensure_room(workload, _needed(workload))


def room_for_reference(workload: Workload) -> int:
    """The bytes of test inputs and results that a device's worker may keep from one check to the next."""
    memory = host_memory()
    return int(max(0, min(_MOST_KEPT, _KEPT_SHARE * memory, USABLE * memory - _needed(workload))))


def _needed(workload: Workload) -> int:
    operator = load_operator(workload.op)
    specs = [*operator.inputs(workload).values(), *operator.outputs(workload).values()]
    largest = max(math.prod(spec.shape) for spec in specs)
    chunk = min(largest, max(CHUNK_ELEMENTS, largest // workload.rows))
    return _COPIES * sum(spec.nbytes for spec in specs) + _REFERENCE_BYTES * chunk
