"""Which champion is served. The store, the server, the dispatcher and the nightly run all ask here.

Only one that suits the row count, and none that `is_banned`. Then, in turn: the least `misfit`, the tuned row
count that is nearest by ratio, the larger of two that are equally near, and the highest `precedence`.
Where there is none, the default rule runs.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from .results import Source, is_estimate
from .row_ranges import RowRange
from .target import Target, release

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
            self.compiler not in (None, target.toolchain.compiler, target.toolchain.installed_compiler),
        )


def misfit(source: Source, target: Target, wanted: Wanted) -> Misfit:
    kernel, cann, triton, compiler = wanted.differences(target)
    if is_estimate(source):
        # It was compiled without CANN, to fit under every release unless one was named.
        named = target.toolchain.named_cann
        cann = bool(named and wanted.cann and release(named)[:2] != release(wanted.cann)[:2])
    return is_estimate(source), kernel, cann, triton, compiler


def is_banned(target: Target, banned_on: Iterable[Target], wanted: Wanted) -> bool:
    """Whether the caller may be on a target that banned the champion's config, and is not on its own."""
    return any(not any(wanted.differences(one)) for one in banned_on) and any(wanted.differences(target))


def is_stale(found: Misfit) -> bool:
    """Whether the champion's target is not the caller's.

    An estimate's toolchain is never a real host's, so its Triton and its compiler only rank it.
    """
    return any(found[1:3] if found[0] else found[1:])


def precedence(pinned: Any, revision: Any) -> Any:
    """A pinned champion, and then the one that changed last. It takes numbers or SQL expressions."""
    return pinned * 2**62 + revision


def ladder(rungs: Iterable[Rung[Item]]) -> Ladder[Item]:
    return tuple({rung[0]: rung for rung in sorted(rungs, key=itemgetter(0, 1))}.values())


def choose(
    rows: int,
    ladders: Iterable[tuple[Misfit, Ladder[Item]]],
    suits: Callable[[Item], RowRange] | None = None,
    banned: Callable[[Item], bool] | None = None,
) -> tuple[Item, Misfit] | None:
    """The champion that serves this row count, out of one family's ladders.

    Without `suits` it is only the nearest, which may guide a search but must not be served.
    """
    near = []
    for fit, rungs in ladders:
        above = bisect_left(rungs, rows, key=_ROWS)
        for outwards in (range(above - 1, -1, -1), range(above, len(rungs))):
            for position in outwards:
                tuned, standing, champion = rungs[position]
                first, last = suits(champion) if suits else (rows, rows)
                if first <= rows <= last and not (banned and banned(champion)):
                    near.append(((fit, max(tuned / rows, rows / tuned), -tuned, -standing), (champion, fit)))
                    break
    return min(near, key=itemgetter(0))[1] if near else None
