"""The champions that this host may use, indexed. Building a table reads files; asking it does not."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from dataclasses import astuple, dataclass
from functools import cache

from ..core.kernel_hash import kernel_hash
from ..core.snapshot import Entry, Snapshot
from ..core.target import Target, Toolchain, cann_version, package_version, triton_version
from ..core.values import Value
from ..core.workload import Workload
from .choice import Choice

Family = tuple[str, str, int, tuple[tuple[str, Value], ...]]
"""A workload without its row count."""

_UNKNOWN = "unknown"


def family_of(workload: Workload) -> Family:
    return workload.op, workload.dtype, workload.width, workload.attrs


@dataclass(frozen=True)
class Policy:
    chip: str
    allow_estimates: bool
    allow_stale: bool


@dataclass(frozen=True, slots=True)
class _Ladder:
    """A family's champions, by rising row count."""

    rows: list[int]
    entries: list[Entry]
    stale: bool

    def nearest(self, rows: int) -> Entry:
        """By ratio, and the larger of two that are equally near: the rule of the REST route."""
        above = min(bisect_left(self.rows, rows), len(self.rows) - 1)
        if above and rows * rows < self.rows[above - 1] * self.rows[above]:
            return self.entries[above - 1]
        return self.entries[above]


class Table:
    """Never changes once built, so threads share it without a lock."""

    def __init__(self, snapshot: Snapshot | None, policy: Policy, operators: Collection[str] = ()) -> None:
        """Only `operators` are indexed: to ask about another could import a plugin."""
        self.snapshot = snapshot
        entries = snapshot.entries if snapshot else ()
        self.unindexed = {entry.workload.op for entry in entries}.difference(operators)
        self._ladders: dict[Family, _Ladder] = {}
        self._withheld: dict[Family, str] = {}
        if entries:
            self._index([entry for entry in entries if entry.workload.op in operators], policy)

    def resolve(self, workload: Workload) -> Choice:
        family = family_of(workload)
        ladder = self._ladders.get(family)
        if ladder is None:
            return Choice(workload, "default", self._why_none(family))
        entry = ladder.nearest(workload.rows)
        exact = entry.workload.rows == workload.rows
        reason = (
            f"the champion of {'this workload' if exact else f'{entry.workload.rows} rows'}, "
            f"source {entry.source}, tuned with {entry.target.toolchain}"
            + (", which is not this host's toolchain" if ladder.stale else "")
        )
        return Choice(workload, "exact" if exact else "nearest", reason, entry.config, entry, ladder.stale)

    def workloads(self, families: Collection[Family] | None = None) -> list[Workload]:
        """Those that have a usable champion, in all families or in some."""
        ladders = (ladder for key, ladder in self._ladders.items() if families is None or key in families)
        return [entry.workload for ladder in ladders for entry in ladder.entries]

    def _why_none(self, family: Family) -> str:
        if self.snapshot is None:
            return "no snapshot is loaded"
        if family[0] in self.unindexed:
            return "the operator was registered after the snapshot was loaded; its champions are not in yet"
        return self._withheld.get(family, "no row count is tuned for this width, dtype and attributes")

    def _index(self, entries: list[Entry], policy: Policy) -> None:
        host = _host_toolchain(policy.chip)

        @cache
        def judge(op: str, target: Target, estimate: bool) -> str | tuple[bool, ...]:
            """Why such a champion is withheld, or else its rank: the lowest is used."""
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

        usable: dict[Family, dict[tuple[bool, ...], dict[int, Entry]]] = defaultdict(dict)
        for entry in entries:
            workload = entry.workload
            verdict = judge(workload.op, entry.target, entry.source == "estimate")
            if isinstance(verdict, str):
                self._withheld[family_of(workload)] = verdict
            else:
                usable[family_of(workload)].setdefault(verdict, {})[workload.rows] = entry
        for family, ranks in usable.items():
            best = min(ranks)
            rows = sorted(ranks[best])
            self._ladders[family] = _Ladder(rows, [ranks[best][count] for count in rows], any(best[1:]))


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
