"""Which config a call gets, and why."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from ..core.config import Config
from ..core.results import Method, Source, is_estimate
from ..core.snapshot import Entry
from ..core.workload import Workload


@dataclass(frozen=True, slots=True)
class Choice:
    workload: Workload
    match: Literal["exact", "nearest", "default", "given", "vendor"]
    reason: str
    config: Config | None = None
    """None where the default rule is to run. In a trace it is the config that ran, the rule's included."""
    champion: Entry | None = None
    stale: bool = False
    """Whether the champion is from another toolchain."""

    @property
    def source(self) -> Source | None:
        return self.champion.source if self.champion else None

    @property
    def method(self) -> Method | None:
        return self.champion.method if self.champion else None

    def vendor_is_faster(self, eager: bool) -> bool:
        """Whether the vendor's call won the champion's race. `eager` adds each side's cost on the host."""
        found = self.champion
        if not found or is_estimate(found.source) or found.vendor_time_us is None or found.time_us is None:
            return False
        # Device time follows the row count and the host's does not, so few rows favour the cheaper launch.
        saved = (found.vendor_time_us - found.time_us) * self.workload.rows / found.workload.rows
        if eager and found.host_time_us is not None:
            saved += (found.vendor_host_time_us or 0) - found.host_time_us
        return saved < 0

    def __str__(self) -> str:
        config = f" [{self.config.key}]" if self.config else ""
        return f"{self.workload}: {self.match}{config}: {self.reason}"


# Not per thread: on a device, autograd runs the backward pass in threads of its own.
traces: dict[object, list[Choice]] = {}


@contextmanager
def trace() -> Iterator[list[Choice]]:
    """Collects what every kernel call of this process runs, until the block ends."""
    key = object()
    calls = traces[key] = []
    try:
        yield calls
    finally:
        del traces[key]


def record(choice: Choice) -> None:
    for calls in list(traces.values()):
        calls.append(choice)
