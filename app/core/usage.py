"""What production says about a workload."""

from collections.abc import Iterable
from dataclasses import dataclass

from .config import Config
from .workload import Workload


@dataclass(frozen=True)
class Usage:
    """Calls to add to a workload's demand."""

    workload: Workload
    calls: int
    profiled_calls: int = 0
    """Those of the calls that a profile timed."""
    profiled_us: float = 0.0
    """Their time in all."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.workload,
            self.calls + other.calls,
            self.profiled_calls + other.profiled_calls,
            self.profiled_us + other.profiled_us,
        )

    @property
    def time_us(self) -> float | None:
        """The mean of one profiled call."""
        return round(self.profiled_us / self.profiled_calls, 6) if self.profiled_calls else None


def summed(usages: Iterable[Usage]) -> list[Usage]:
    """One for each workload, in the order of first appearance."""
    totals: dict[Workload, Usage] = {}
    for usage in usages:
        earlier = totals.get(usage.workload)
        totals[usage.workload] = earlier + usage if earlier else usage
    return list(totals.values())


@dataclass(frozen=True)
class ConfigFailure:
    """A served config that did not compile on a client."""

    workload: Workload
    config: Config
    reason: str
