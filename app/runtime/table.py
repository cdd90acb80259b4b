"""The champions that this host may use, indexed. Building a table reads files; asking it does not."""

import sys
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import astuple, dataclass
from functools import cache

from ..core.kernel_hash import kernel_hash
from ..core.snapshot import Entry, Family, Record, Snapshot, TargetParts, family_of, target_of
from ..core.target import Toolchain, cann_version, package_version, triton_version
from ..core.workload import Workload
from .choice import Choice

_UNKNOWN = "unknown"

Ladder = tuple[tuple[int, ...], tuple[Record, ...], bool]
"""A family's rising row counts, their champions, and whether those are stale. Plain, as a `Record` is."""


@dataclass(frozen=True)
class Policy:
    chip: str
    allow_estimates: bool
    allow_stale: bool


class Table:
    """Never changes once built, so threads share it without a lock."""

    def __init__(self, snapshot: Snapshot | None, policy: Policy, operators: Collection[str] = ()) -> None:
        """Only `operators` are indexed: to ask about another could import a plugin."""
        self.snapshot = snapshot
        self.unindexed: set[str] = set()
        self._ladders: dict[Family, Ladder] = {}
        self._withheld: dict[Family, str] = {}
        if snapshot and snapshot.records:
            self._index(snapshot.records, policy, operators)

    def resolve(self, workload: Workload) -> Choice:
        family = family_of(workload)
        if family not in self._ladders:
            return Choice(workload, "default", self._why_none(family))
        counts, records, stale = self._ladders[family]
        entry = Entry.of(records[_nearest(counts, workload.rows)])
        exact = entry.workload.rows == workload.rows
        reason = (
            f"the champion of {'this workload' if exact else f'{entry.workload.rows} rows'}, "
            f"source {entry.source}, tuned with {entry.target.toolchain}"
            + (", which is not this host's toolchain" if stale else "")
        )
        return Choice(workload, "exact" if exact else "nearest", reason, entry.config, entry, stale)

    def workloads(self, families: Collection[Family] | None = None) -> list[Workload]:
        """Those that have a usable champion, in all families or in some."""
        return [
            Workload(op, dtype, rows, width, attrs)
            for (op, dtype, width, attrs), (counts, _, _) in self._ladders.items()
            if families is None or (op, dtype, width, attrs) in families
            for rows in counts
        ]

    def _why_none(self, family: Family) -> str:
        if self.snapshot is None:
            return "no snapshot is loaded"
        if family[0] in self.unindexed:
            return "the operator was registered after the snapshot was loaded; its champions are not in yet"
        return self._withheld.get(family, "no row count is tuned for this width, dtype and attributes")

    def _index(self, records: tuple[Record, ...], policy: Policy, operators: Collection[str]) -> None:
        host = _host_toolchain(policy.chip)

        @cache
        def judge(op: str, parts: TargetParts, estimate: bool) -> str | tuple[bool, ...]:
            """Why such a champion is withheld, or else its rank: the lowest is used."""
            target = target_of(parts)
            differences = _differences(target.toolchain, host)
            if target.chip != policy.chip:
                return f"the champion is for {target.chip}"
            if target.kernel_hash != _own_hash(op):
                return (
                    f"the champion is for kernel source {target.kernel_hash}; this host has {_own_hash(op)}"
                )
            if estimate and not policy.allow_estimates:
                return "the champion is an estimate, which TILETUNE_ALLOW_ESTIMATES=1 would use"
            if any(differences) and not policy.allow_stale:
                return (
                    f"the champion was tuned with {target.toolchain}, and this host has {host}; "
                    "TILETUNE_ALLOW_STALE=1 would use it"
                )
            return estimate, *differences

        usable: dict[Family, dict[int, Record]] = {}
        ranks: dict[Family, tuple[bool, ...]] = {}
        for record in records:
            family, rows, target, source, _, _, _ = record
            if family[0] not in operators:
                self.unindexed.add(family[0])
            elif isinstance(rank := judge(family[0], target, source == "estimate"), str):
                self._withheld[family] = rank
            elif family not in ranks or rank < ranks[family]:
                ranks[family], usable[family] = rank, {rows: record}
            elif rank == ranks[family]:
                usable[family][rows] = record
        for family, by_rows in usable.items():
            counts = tuple(sorted(by_rows))
            self._ladders[family] = counts, tuple(by_rows[rows] for rows in counts), any(ranks[family][1:])


def _nearest(counts: tuple[int, ...], rows: int) -> int:
    """By ratio, and the larger of two that are equally near: the rule of the REST route."""
    above = min(bisect_left(counts, rows), len(counts) - 1)
    return above - 1 if above and rows * rows < counts[above - 1] * counts[above] else above


def _own_hash(op: str) -> str:
    try:
        return kernel_hash(op)
    except Exception as error:  # One plugin without readable source must not cost the others their configs.
        return f"none ({error})"


def _host_toolchain(chip: str) -> Toolchain:
    triton = triton_version() or _UNKNOWN
    if chip.startswith("NVIDIA"):
        cuda = getattr(sys.modules.get("torch.version"), "cuda", None)
        return Toolchain(triton, compiler=cuda and f"cuda {cuda}")
    packaged = package_version("ascendnpu-ir")
    return Toolchain(triton, cann_version(), packaged and f"ascendnpu-ir {packaged}")


def _differences(theirs: Toolchain, ours: Toolchain) -> tuple[bool, bool, bool]:
    """In CANN, Triton and the compiler. Only what both sides know can differ."""
    triton, cann, compiler = (
        one != other and not {one, other} & {None, _UNKNOWN}
        for one, other in zip(astuple(theirs), astuple(ours), strict=True)
    )
    return cann, triton, compiler
