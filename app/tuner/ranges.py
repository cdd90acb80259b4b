"""Tunes several row counts of one family in one search."""

from collections.abc import Callable, Sequence

from ..backends.base import Backend
from ..backends.registry import BackendSpec
from ..core.workload import Workload
from ..store import Store
from .budget import Budget
from .tune import Progress, TuneResult, tune


def tune_rows(
    workloads: Sequence[Workload],
    backend: Backend,
    store: Store,
    budget: Budget | None = None,
    *,
    fresh: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> list[TuneResult]:
    """A result for each of the workloads, which differ only in their row count, in rising order."""
    ordered = sorted(set(workloads), key=lambda one: one.rows)
    return [tune(one, backend, store, budget, fresh=fresh, on_progress=on_progress) for one in ordered]


def expected_seconds(workloads: Sequence[Workload], spec: BackendSpec, budget: Budget | None = None) -> float:
    """An estimate of how long `tune_rows` holds the device, with nothing stored or compiled before."""
    return 45.0 * len(workloads)
