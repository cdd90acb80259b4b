"""Why calls of users' functions have no champion, where the cause is in their arguments."""

from collections.abc import Iterable
from functools import partial

from ...core.catalogue import spec_of
from ...core.snapshot import Family, family_of
from ...core.workload import Workload
from ..champions.served import ChipIndex, Served


def notes(indexes: Iterable[ChipIndex], workloads: Iterable[Workload]) -> dict[Workload, str]:
    """For workloads that are shown together. Those with nothing to say are left out."""
    indexes = list(indexes)
    found: dict[Workload, str] = {}
    by_op: dict[str, list[Workload]] = {}
    for workload in workloads:
        by_op.setdefault(workload.op, []).append(workload)
    for op, called in by_op.items():
        why = spec_of(op).why_untuned(set(map(family_of, called)), partial(_tuned, indexes, op))
        found |= {one: why[family_of(one)] for one in called if family_of(one) in why}
    return found


def _tuned(indexes: list[ChipIndex], op: str) -> set[Family]:
    return {served.family for index in indexes for served in index.remember(_one_per_ladder).get(op, ())}


def _one_per_ladder(index: ChipIndex) -> dict[str, list[Served]]:
    found: dict[str, list[Served]] = {}
    for served in (rungs[0][2] for _, rungs in index.ladders() if rungs):
        found.setdefault(served.op, []).append(served)
    return found
