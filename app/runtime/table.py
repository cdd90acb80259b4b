"""The champions that this host may use, indexed. Building a table reads files; asking it does not."""

import sys
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from operator import itemgetter

from ..core.catalogue import spec_of
from ..core.kernel_hash import kernel_hash
from ..core.policy import WITHHELD, Policy
from ..core.results import Source, is_estimate
from ..core.row_ranges import spell_range
from ..core.serving import Ladder, Misfit, choose, is_stale, ladder
from ..core.snapshot import Entry, Family, Record, Snapshot, TargetParts, family_of, target_of
from ..core.target import Target, Toolchain, cann_version, triton_version
from ..core.triton_release import offline_compiler
from ..core.usage import UNKNOWN, ClientTarget, Ran, Why
from ..core.workload import Workload
from .choice import Choice

_SUITS = itemgetter(8)

Refusal = tuple[Why, str]
"""Why the default runs, as a word for the service and as a sentence."""


class Table:
    """Never changes once built, so threads share it without a lock."""

    def __init__(self, snapshot: Snapshot | None, policy: Policy, operators: Collection[str] = ()) -> None:
        """Only `operators` are indexed: to ask about another could import a plugin."""
        self.snapshot = snapshot
        self.unindexed: set[str] = set()
        self.hashed: set[str] = set()
        """The operators whose kernel hash it has worked out."""
        self.has_other_kernels = False
        """Whether the snapshot holds champions that are for other kernel sources."""
        self._ladders: dict[Misfit, dict[Family, Ladder[Record]]] = {}
        self._withheld: dict[Family, Refusal] = {}
        self._families: dict[str, list[Family]] = {}
        if snapshot and (snapshot.records or snapshot.withheld):
            self._index(snapshot, policy, operators)

    def resolve(self, workload: Workload, any_config_is_right: bool = False) -> Choice:
        """Where any config is right, a champion of other rows is better than a default that cannot run."""
        family = family_of(workload)
        found = choose(workload.rows, self._ladders_of(family), _SUITS)
        if not found and any_config_is_right and (near := choose(workload.rows, self._ladders_of(family))):
            found = near if Entry.of(near[0]).default_time_us is None else None
        if found is None:
            return Choice(workload, "default", self.why_none(family, workload.rows)[1])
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
        tuned = dict.fromkeys(family for by_family in self._ladders.values() for family in by_family)
        return [
            Workload(op, dtype, rows, width, attrs)
            for op, dtype, width, attrs in tuned
            if families is None or (op, dtype, width, attrs) in families
            for _, rungs in self._ladders_of((op, dtype, width, attrs))
            for rows, _, _ in rungs
        ]

    def families(self, op: str) -> list[Family]:
        """Those that have a usable champion. Only users' functions need this, so it is found on demand."""
        if op not in self._families:
            tuned = (family for by_family in self._ladders.values() for family in by_family)
            self._families[op] = [family for family in tuned if family[0] == op]
        return self._families[op]

    def outcome(self, choice: Choice) -> tuple[Ran, Why | None]:
        """What a choice of this table runs, for the service."""
        if choice.champion is None:
            return "default", self.why_none(family_of(choice.workload), choice.workload.rows)[0]
        if choice.config is None:
            return "default", "failed"
        if is_estimate(choice.champion.source):
            return "estimate", None
        return "stale" if choice.stale else "measured", None

    def why_none(self, family: Family, rows: int) -> Refusal:
        if self.snapshot is None:
            return "no_snapshot", "no snapshot is loaded"
        if family[0] in self.unindexed:
            late = "the operator was registered after the snapshot was loaded; its champions are not in yet"
            return "no_snapshot", late
        if nearest := choose(rows, self._ladders_of(family)):
            suits = spell_range(_SUITS(nearest[0]))
            other = f". Of another, {self._withheld[family][1]}" if family in self._withheld else ""
            return (
                "other_rows",
                f"no usable champion suits this row count; the nearest suits {suits} rows{other}",
            )
        untuned = "no row count is tuned for this width, dtype and attributes"
        if differs := spec_of(op := family[0]).why_untuned([family], lambda: self.families(op)).get(family):
            untuned += f"; {differs}"
        return self._withheld.get(family, ("untuned", untuned))

    def _ladders_of(self, family: Family) -> list[tuple[Misfit, Ladder[Record]]]:
        return [(fit, by_family[family]) for fit, by_family in self._ladders.items() if family in by_family]

    def _index(self, snapshot: Snapshot, policy: Policy, operators: Collection[str]) -> None:
        host = host_toolchain(policy.chip)

        @cache
        def client(op: str) -> ClientTarget:
            self.hashed.add(op)
            return ClientTarget(host, _hash_or_fault(op)[0])

        @cache
        def judge(op: str, parts: TargetParts, source: Source, bans: tuple[TargetParts, ...]) -> Why | Misfit:
            return policy.judge(client(op), source, target_of(parts), map(target_of, bans))

        @cache
        def explained(op: str, why: Why, parts: TargetParts) -> Refusal:
            return _explained(why, target_of(parts), client(op))

        # Positions by row count. The garbage collector skips such dictionaries, and shallow tuples. A list
        # for each family would set off a full collection, which stops the model's threads too.
        usable: dict[Misfit, dict[Family, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        # A snapshot is in the order of precedence.
        for position, record in enumerate(snapshot.records):
            family, rows, parts, source, _, _, _, bans, _ = record
            if family[0] not in operators:
                self.unindexed.add(family[0])
            elif parts[0] != policy.chip:
                self._withheld.setdefault(family, ("untuned", f"the champion is for {parts[0]}"))
            elif isinstance(fit := judge(family[0], parts, source, bans), str):
                self._withhold(family, explained(family[0], fit, parts))
                self.has_other_kernels |= fit == "other_kernel"
            else:
                usable[fit][family][rows] = position
        for misfit, by_family in usable.items():
            self._ladders[misfit] = {
                family: ladder((rows, at, snapshot.records[at]) for rows, at in positions.items())
                for family, positions in by_family.items()
            }
        for why, target, families in snapshot.withheld:
            for family in families:
                # Only this reason names the host's hash, which is slow to work out.
                if why != "other_kernel":
                    self._withhold(family, _explained(why, target, ClientTarget(host)))
                elif family[0] not in operators:
                    self.unindexed.add(family[0])
                else:
                    self._withhold(family, _explained(why, target, client(family[0])))

    def _withhold(self, family: Family, refusal: Refusal) -> None:
        known = self._withheld.get(family, refusal)[0]
        if known not in WITHHELD or WITHHELD.index(refusal[0]) <= WITHHELD.index(known):
            self._withheld[family] = refusal


def _explained(why: Why, target: Target, host: ClientTarget) -> Refusal:
    if why == "other_kernel":
        return (
            why,
            f"the champion is for kernel source {target.kernel_hash}; this host has {host.kernel_hash}",
        )
    if why == "banned":
        return why, "the champion's config gave a wrong output with this host's toolchain"
    if why == "estimate":
        return why, "the champion is an estimate, which TILETUNE_ALLOW_ESTIMATES=1 would use"
    return why, (
        f"the champion was tuned with {target.toolchain}, and this host has {host.toolchain}; "
        "TILETUNE_ALLOW_STALE=1 would use it"
    )


def own_hash(op: str) -> str | None:
    found, is_fault = _hash_or_fault(op)
    return None if is_fault else found


def _hash_or_fault(op: str) -> tuple[str, bool]:
    try:
        return kernel_hash(op), False
    except Exception as error:  # One plugin without readable source must not cost the others their configs.
        return f"none ({error})", True


def host_toolchain(chip: str) -> Toolchain:
    triton = triton_version() or UNKNOWN
    if chip.startswith("NVIDIA"):
        cuda = getattr(sys.modules.get("torch.version"), "cuda", None)
        return Toolchain(triton, compiler=cuda and f"cuda {cuda}")
    return Toolchain(triton, cann_version(), offline_compiler())
