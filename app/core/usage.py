"""What production says about a workload."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .calls import Call
from .config import Config
from .errors import InputError, quoted
from .row_ranges import RowRange
from .serving import Wanted
from .target import Target, Toolchain
from .workload import Workload

UNKNOWN = "unknown"
"""Stands for what nobody reported, and for the version of Triton on a host that has none."""
MAX_MODEL_LENGTH = 200
MAX_CALLS = 10**14
"""Where a count stops. A full table of demand still sums to less than 2**63."""

Ran = Literal["measured", "estimate", "stale", "default", "vendor"]
"""What a call ran. `stale` is a measured champion of another toolchain."""
Why = Literal[
    "untuned", "other_rows", "other_toolchain", "other_kernel", "estimate", "banned", "failed", "no_snapshot"
]
"""Why a call ran the default."""


class ClientTarget(NamedTuple):
    """What a client knows of its own target."""

    toolchain: Toolchain
    kernel_hash: str | None = None

    def wanted(self, theirs: Toolchain) -> Wanted:
        """To compare with a champion of that toolchain. Only what both sides know can differ."""
        ours = vars(self.toolchain)
        known = (name for name in ours if not {ours[name], vars(theirs)[name]} & {None, UNKNOWN})
        return Wanted(self.kernel_hash, **{name: ours[name] for name in known})

    def fits(self, target: Target) -> bool:
        """Whether a champion of that target is neither stale here nor for other kernels."""
        return not any(self.wanted(target.toolchain).differences(target))


def model_name(typed: str) -> str | None:
    name = typed.strip()
    if len(name) > MAX_MODEL_LENGTH or not name.isprintable():
        raise InputError(f"model {quoted(name)} must be one line of at most {MAX_MODEL_LENGTH} characters")
    return name or None


@dataclass(frozen=True)
class Usage:
    """Calls to add to a workload's demand."""

    workload: Workload
    calls: int
    profiled_calls: int = 0
    """Those of the calls that a profile timed."""
    profiled_us: float = 0.0
    """Their time in all."""
    kernel_hash: str | None = None
    ran: Ran | None = None
    why: Why | None = None
    rows: RowRange | None = None
    """The least and the most rows of the calls, where the workload only names their bucket."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.workload,
            self.calls + other.calls,
            self.profiled_calls + other.profiled_calls,
            self.profiled_us + other.profiled_us,
            self.kernel_hash,
            self.ran,
            self.why,
            (self.rows or other.rows) and hull([self.called, other.called]),
        )

    @property
    def called(self) -> RowRange:
        return self.rows or (self.workload.rows, self.workload.rows)

    @property
    def time_us(self) -> float | None:
        """The mean of one profiled call."""
        return round(self.profiled_us / self.profiled_calls, 6) if self.profiled_calls else None


def hull(ranges: Iterable[RowRange]) -> RowRange:
    firsts, lasts = zip(*ranges, strict=True)
    return min(firsts), max(lasts)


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


@dataclass(frozen=True)
class Post:
    """What one process, or one profile, reports at a time."""

    chip: str | None
    """None for every chip."""
    usages: Collection[Usage]
    failures: Collection[ConfigFailure] = ()
    model: str | None = None
    toolchain: Toolchain | None = None
    calls: Mapping[Workload, Call] = field(default_factory=dict)
    """Of the decorated functions among the workloads."""
    sender: str | None = None
    sequence: int = 0
    """Rises with each of the sender's posts. A post that does not raise it was counted before."""
