"""When a measured time leaves nothing worth searching for."""

from ...backends.base import Backend
from ...core.results import is_estimate
from ...core.workload import Workload
from ...operators.protocol import tunable_of

AT_THE_LIMIT = 0.95
"""Of the chip's published bandwidth."""
L2_MULTIPLE = 2
"""Smaller data can be served largely from the cache, which is faster than memory."""


def at_bandwidth_limit(workload: Workload, backend: Backend, time_us: float) -> bool:
    chip = backend.chip
    moved = tunable_of(workload.op).min_bytes(workload)
    if is_estimate(backend.source) or chip.bandwidth is None or moved <= L2_MULTIPLE * chip.l2_bytes:
        return False
    floor_us = moved / chip.bandwidth * 1e6
    # The cache holds under half of the data, so a time under half the floor disproves the limit or itself.
    return floor_us / L2_MULTIPLE <= time_us <= floor_us / AT_THE_LIMIT
