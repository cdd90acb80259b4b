"""How the row counts of one search divide the work, and how long they are expected to hold a device."""

import math
from collections.abc import Sequence

from ..backends.registry import BackendSpec
from ..core.values import DTYPE_BYTES
from ..core.workload import Workload
from .budget import Budget
from .groups import by_family, without_gaps

_LEADERS_APART = 12
"""The least ratio of two row counts with a full search."""
_FOLLOWER_SHARE = 1 / 3
_FEWEST_TRIALS = 4
_SECONDS_PER_BYTE = 4e-8
"""The host's work on one row count's test inputs and float64 reference, for each byte of its main input."""


def leaders_among(workloads: Sequence[Workload]) -> list[Workload]:
    """The row counts that get a full search, from which the others learn. The largest is one of them."""
    leaders: list[Workload] = []
    for one in sorted(workloads, key=lambda one: -one.rows):
        if not leaders or one.rows * _LEADERS_APART <= leaders[-1].rows:
            leaders.append(one)
    return leaders


def follower_trials(trials: int) -> int:
    return min(trials, max(math.ceil(trials * _FOLLOWER_SHARE), _FEWEST_TRIALS))


def expected_seconds(workloads: Sequence[Workload], spec: BackendSpec, budget: Budget | None = None) -> float:
    """An estimate of how long `tune_rows` takes, with nothing stored or compiled before and no time limit."""
    workloads = without_gaps(by_family(workloads)[0])
    trials, leaders = (budget or Budget()).trials, len(leaders_among(workloads))
    all_trials = leaders * trials + (len(workloads) - leaders) * follower_trials(trials)
    size = sum(one.rows * one.width * DTYPE_BYTES.get(one.dtype, 4) for one in workloads)
    family, row_count, trial = spec.seconds
    return family + row_count * len(workloads) + trial * all_trials + _SECONDS_PER_BYTE * size
