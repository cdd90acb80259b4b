"""Which champion is served. The store, the server, the dispatcher and the nightly run all ask here.

None that `is_banned`. Then, in turn: the least `misfit`, the row count that is nearest by ratio, the larger
of two that are equally near, and the highest `precedence`.
"""

from bisect import bisect_left
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from .results import Source, is_estimate
from .target import Target

Item = TypeVar("Item")

Misfit = tuple[bool, bool, bool, bool, bool]
"""Whether it is an estimate, and whether it differs in each part of `Wanted`. Lower is better."""
Rung = tuple[int, int, Item]
"""A row count, a precedence and a champion. The garbage collector skips plain tuples."""
Ladder = tuple[Rung[Item], ...]
"""Champions of one family that fit alike, one for each row count, in rising order."""

_ROWS = itemgetter(0)


class Wanted(NamedTuple):
    """The caller's target, the weightiest part first. A part that it leaves at None fits any champion."""

    kernel_hash: str | None = None
    cann: str | None = None
    triton: str | None = None
    compiler: str | None = None

    def differences(self, target: Target) -> tuple[bool, bool, bool, bool]:
        return (
            self.kernel_hash not in (None, target.kernel_hash),
            self.cann not in (None, target.toolchain.cann),
            self.triton not in (None, target.toolchain.triton),
            self.compiler not in (None, target.toolchain.compiler),
        )


def misfit(source: Source, target: Target, wanted: Wanted) -> Misfit:
    return is_estimate(source), *wanted.differences(target)


def is_banned(target: Target, banned_on: Iterable[Target], wanted: Wanted) -> bool:
    """Whether the caller may be on a target that banned the champion's config, and is not on its own."""
    return any(not any(wanted.differences(one)) for one in banned_on) and any(wanted.differences(target))


def is_stale(found: Misfit) -> bool:
    """Whether the champion's target is not the caller's."""
    return any(found[1:])


def precedence(pinned: Any, revision: Any) -> Any:
    """A pinned champion, and then the one that changed last. It takes numbers or SQL expressions."""
    return pinned * 2**62 + revision


def ladder(rungs: Iterable[Rung[Item]]) -> Ladder[Item]:
    return tuple({rung[0]: rung for rung in sorted(rungs, key=itemgetter(0, 1))}.values())


def choose(rows: int, ladders: Iterable[tuple[Misfit, Ladder[Item]]]) -> tuple[Item, Misfit] | None:
    """The champion that serves this row count, out of one family's ladders."""
    near = []
    for fit, rungs in ladders:
        above = bisect_left(rungs, rows, key=_ROWS)
        for tuned, standing, champion in rungs[max(above - 1, 0) : above + 1]:
            near.append(((fit, max(tuned / rows, rows / tuned), -tuned, -standing), (champion, fit)))
    return min(near, key=itemgetter(0))[1] if near else None
