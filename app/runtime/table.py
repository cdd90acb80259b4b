"""The champions that this host may use, indexed. Building a table reads files; asking it does not."""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

from ..core.kernel_hash import kernel_hash
from ..core.results import Source, is_estimate
from ..core.row_ranges import spell_range
from ..core.serving import Ladder, Misfit, Rung, Wanted, choose, is_banned, is_stale, ladder, misfit
from ..core.snapshot import Entry, Family, Record, Snapshot, TargetParts, family_of, target_of
from ..core.target import Toolchain, cann_version, package_version, triton_version
from ..core.workload import Workload
from .choice import Choice

_UNKNOWN = "unknown"
_SUITS = itemgetter(8)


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
        self._ladders: dict[Family, tuple[tuple[Misfit, Ladder[Record]], ...]] = {}
        self._withheld: dict[Family, str] = {}
        if snapshot and snapshot.records:
            self._index(snapshot.records, policy, operators)

    def resolve(self, workload: Workload) -> Choice:
        family = family_of(workload)
        found = choose(workload.rows, self._ladders.get(family, ()), _SUITS)
        if found is None:
            return Choice(workload, "default", self._why_none(family, workload.rows))
        entry, stale = Entry.of(found[0]), is_stale(found[1])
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
            for (op, dtype, width, attrs), ladders in self._ladders.items()
            if families is None or (op, dtype, width, attrs) in families
            for rows, _, _ in min(ladders)[1]
        ]

    def _why_none(self, family: Family, rows: int) -> str:
        if self.snapshot is None:
            return "no snapshot is loaded"
        if family[0] in self.unindexed:
            return "the operator was registered after the snapshot was loaded; its champions are not in yet"
        if nearest := choose(rows, self._ladders.get(family, ())):
            suits = spell_range(_SUITS(nearest[0]))
            other = f". Of another, {self._withheld[family]}" if family in self._withheld else ""
            return f"no usable champion suits this row count; the nearest suits {suits} rows{other}"
        return self._withheld.get(family, "no row count is tuned for this width, dtype and attributes")

    def _index(self, records: tuple[Record, ...], policy: Policy, operators: Collection[str]) -> None:
        host = _host_toolchain(policy.chip)
        # As a tuning run on this host names its target: a compiler counts only where there is no CANN.
        own = _comparable(host, host)._replace(compiler=None if host.cann else host.compiler)

        @cache
        def judge(op: str, parts: TargetParts, source: Source, bans: tuple[TargetParts, ...]) -> str | Misfit:
            """Why such a champion is withheld, or else how well it fits."""
            target = target_of(parts)
            fit = misfit(source, target, _comparable(host, target.toolchain))
            if target.chip != policy.chip:
                return f"the champion is for {target.chip}"
            if target.kernel_hash != _own_hash(op):
                return (
                    f"the champion is for kernel source {target.kernel_hash}; this host has {_own_hash(op)}"
                )
            if is_banned(target, map(target_of, bans), own._replace(kernel_hash=target.kernel_hash)):
                return "the champion's config gave a wrong output with this host's toolchain"
            if is_estimate(source) and not policy.allow_estimates:
                return "the champion is an estimate, which TILETUNE_ALLOW_ESTIMATES=1 would use"
            if is_stale(fit) and not policy.allow_stale:
                return (
                    f"the champion was tuned with {target.toolchain}, and this host has {host}; "
                    "TILETUNE_ALLOW_STALE=1 would use it"
                )
            return fit

        usable: dict[Family, dict[Misfit, list[Rung[Record]]]] = defaultdict(lambda: defaultdict(list))
        # A snapshot is in the order of precedence.
        for position, record in enumerate(records):
            family, rows, target, source, _, _, _, bans, _ = record
            if family[0] not in operators:
                self.unindexed.add(family[0])
            elif isinstance(fit := judge(family[0], target, source, bans), str):
                self._withheld[family] = fit
            else:
                usable[family][fit].append((rows, position, record))
        for family, by_fit in usable.items():
            self._ladders[family] = tuple((fit, ladder(rungs)) for fit, rungs in by_fit.items())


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


def _comparable(ours: Toolchain, theirs: Toolchain) -> Wanted:
    """Only what both sides know can differ."""
    known = (name for name in vars(ours) if not {vars(ours)[name], vars(theirs)[name]} & {None, _UNKNOWN})
    return Wanted(**{name: vars(ours)[name] for name in known})
