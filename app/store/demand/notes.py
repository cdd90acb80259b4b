"""Why calls of users' functions have no champion, where the cause is in their arguments."""

import json
from collections.abc import Iterable

from ...core.catalogue import spec_of
from ...core.key_differences import difference, hint
from ...core.snapshot import Family, family_of
from ...core.workload import Workload
from ..champions.served import ChipIndex


def notes(indexes: Iterable[ChipIndex], workloads: Iterable[Workload]) -> dict[Workload, str]:
    """For workloads that are shown together. Those with nothing to say are left out."""
    indexes, found = list(indexes), {}
    by_op: dict[str, list[Workload]] = {}
    for workload in workloads:
        if not spec_of(workload.op).rows_follow_a_rule:
            by_op.setdefault(workload.op, []).append(workload)
    for op, called in by_op.items():
        tuned = {family for index in indexes for family in index.remember(_families).get(op, ())}
        advice = hint(set(map(family_of, called)))
        for workload in (one for one in called if family_of(one) not in tuned):
            if note := "; ".join(filter(None, (difference(family_of(workload), tuned), advice))):
                found[workload] = note
    return found


def _families(index: ChipIndex) -> dict[str, set[Family]]:
    found: dict[str, set[Family]] = {}
    for served in (rungs[0][2] for _, rungs in index.ladders() if rungs):
        if not spec_of(served.op).rows_follow_a_rule:
            entry = json.loads(served.entry)
            family = served.op, entry["dtype"], served.width, tuple(sorted(entry["attrs"].items()))
            found.setdefault(served.op, set()).add(family)
    return found
