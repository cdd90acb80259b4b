"""What is configured for a night. Importing this loads neither torch nor Optuna."""

from dataclasses import dataclass, field

from ..core.workload import Workload
from ..store.pool.nightly import Limits


@dataclass(frozen=True)
class NightlyOptions:
    limits: Limits
    suite: tuple[Workload, ...] = ()
    """The workloads of all the configured suites."""
    webhook: str | None = field(default=None, repr=False)
