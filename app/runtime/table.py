"""The champions that this host may use, indexed. The first question about an operator reads its source."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from operator import itemgetter
from typing import Any

from ..core.catalogue import find_spec, spec_of
from ..core.catalogue.spec import Code
from ..core.kernel_hash import hash_of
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

    def __init__(self, snapshot: Snapshot | None, policy: Policy) -> None:
        self.snapshot = snapshot
        self._ladders: dict[str, dict[tuple[str, Misfit], dict[Family, Ladder[Record]]]] = {}
        """By operator, and then by kernel hash and misfit."""
        self._withheld: dict[str, dict[str | None, dict[Family, tuple[Why, Target]]]] = {}
        """By operator and kernel hash. The hash is None where the reason holds whatever this host's is."""
        self._families: dict[str, list[Family]] = {}
        if snapshot and (snapshot.records or snapshot.withheld):
            self._host = host_toolchain(policy.chip)
            self._index(snapshot, policy)

    @property
    def operators(self) -> set[str]:
        """Those that it has champions of, usable or not."""
        return {*self._ladders, *self._withheld}

    def has_other_kernels(self, op: str) -> bool:
        kernels = {*(kernel for kernel, _ in self._ladders.get(op, ())), *self._withheld.get(op, ())} - {None}
        return bool(kernels and kernels != {_hash_or_fault(op)[0]})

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

    def workloads(self, families: Iterable[Family]) -> list[Workload]:
        """Those that have a usable champion."""
        return [
            Workload(op, dtype, rows, width, attrs)
            for op, dtype, width, attrs in families
            for _, rungs in self._ladders_of((op, dtype, width, attrs))
            for rows, _, _ in rungs
        ]

    def families(self, op: str) -> list[Family]:
        """Those that have a usable champion."""
        if op not in self._families:
            tuned = (family for _, by_family in self._usable(op) for family in by_family)
            self._families[op] = list(dict.fromkeys(tuned))
        return self._families[op]

    def cuts(self, family: Family) -> Iterator[int]:
        """The row counts at which a champion begins or ceases to suit, or to be exact."""
        for _, rungs in self._ladders_of(family):
            for rows, _, record in rungs:
                yield from (rows, rows + 1, _SUITS(record)[0], _SUITS(record)[1] + 1)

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
        withheld = self._refusal(family)
        if nearest := choose(rows, self._ladders_of(family)):
            suits = spell_range(_SUITS(nearest[0]))
            other = f". Of another, {withheld[1]}" if withheld else ""
            return (
                "other_rows",
                f"no usable champion suits this row count; the nearest suits {suits} rows{other}",
            )
        untuned = "no row count is tuned for this width, dtype and attributes"
        if differs := spec_of(op := family[0]).why_untuned([family], lambda: self.families(op)).get(family):
            untuned += f"; {differs}"
        return withheld or ("untuned", untuned)

    def _usable(self, op: str) -> list[tuple[Misfit, dict[Family, Ladder[Record]]]]:
        groups = self._ladders.get(op, {})
        own = groups and _hash_or_fault(op)[0]
        return [(fit, by_family) for (kernel, fit), by_family in groups.items() if kernel == own]

    def _ladders_of(self, family: Family) -> list[tuple[Misfit, Ladder[Record]]]:
        return [(fit, by_family[family]) for fit, by_family in self._usable(family[0]) if family in by_family]

    def _refusal(self, family: Family) -> Refusal | None:
        if (op := family[0]) not in self._ladders and op not in self._withheld:
            return None
        own, found = _hash_or_fault(op)[0], list[tuple[Why, Target]]()
        for (kernel, _), ladders in self._ladders.get(op, {}).items():
            if kernel != own and family in ladders:
                found.append(("other_kernel", target_of(ladders[family][0][2][2])))
        for of_kernel, reasons in self._withheld.get(op, {}).items():
            if family in reasons:
                why, target = reasons[family]
                found.append((why if of_kernel in (None, own) else "other_kernel", target))
        return _explained(*min(found, key=_rank), ClientTarget(self._host, own)) if found else None

    def _index(self, snapshot: Snapshot, policy: Policy) -> None:
        @cache
        def judge(parts: TargetParts, source: Source, bans: tuple[TargetParts, ...]) -> tuple[Any, Target]:
            """As if this host had the champion's kernel source."""
            target = target_of(parts)
            if target.chip != policy.chip:
                return "untuned", target
            return policy.judge(ClientTarget(self._host), source, target, map(target_of, bans)), target

        # Positions by row count. The garbage collector skips such dictionaries, and shallow tuples. A list
        # for each family would set off a full collection, which stops the model's threads too.
        usable: dict[tuple[str, str, Misfit], dict[Family, dict[int, int]]]
        usable = defaultdict(lambda: defaultdict(dict))
        # A snapshot is in the order of precedence.
        for position, record in enumerate(snapshot.records):
            family, rows, parts, source, _, _, _, bans, _ = record
            fit, target = verdict = judge(parts, source, bans)
            if isinstance(fit, str):
                self._withhold(family, None if fit == "untuned" else target.kernel_hash, verdict)
            else:
                usable[family[0], target.kernel_hash, fit][family][rows] = position
        for (op, kernel, misfit), by_family in usable.items():
            self._ladders.setdefault(op, {})[kernel, misfit] = {
                family: ladder((rows, at, snapshot.records[at]) for rows, at in positions.items())
                for family, positions in by_family.items()
            }
        for withheld in snapshot.withheld:
            reason = withheld.why, withheld.target
            for family in withheld.families:
                self._withhold(family, None, reason)

    def _withhold(self, family: Family, kernel: str | None, reason: tuple[Why, Target]) -> None:
        reasons = self._withheld.setdefault(family[0], {}).setdefault(kernel, {})
        reasons[family] = min(reason, reasons.get(family, reason), key=_rank)


def _rank(reason: tuple[Why, Target]) -> int:
    return (*WITHHELD, "untuned").index(reason[0])


def _explained(why: Why, target: Target, host: ClientTarget) -> Refusal:
    if why == "untuned":
        return why, f"the champion is for {target.chip}"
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
        return _hash_of(find_spec(op).code)
    except Exception as error:
        return f"none ({error})", True


@cache
def _hash_of(code: Code) -> tuple[str, bool]:
    try:
        return hash_of(code), False
    except Exception as error:  # A plugin without readable source runs its default, and is not read again.
        return f"none ({error})", True


def host_toolchain(chip: str) -> Toolchain:
    triton = triton_version() or UNKNOWN
    if chip.startswith("NVIDIA"):
        cuda = getattr(sys.modules.get("torch.version"), "cuda", None)
        return Toolchain(triton, compiler=cuda and f"cuda {cuda}")
    return Toolchain(triton, cann_version(), offline_compiler())
