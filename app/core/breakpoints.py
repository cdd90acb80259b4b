"""The breakpoints that are served: which champion, and so which config, each range of a family's rows gets.

Pages, reports and patches all ask here. It asks `serving.choose`, and works no rule out again.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from . import serving
from .config import Config
from .integers import round_up
from .row_ranges import RowRange

Item = TypeVar("Item")


class Span(NamedTuple, Generic[Item]):
    """Neighbouring row counts that one champion serves."""

    first: int
    last: int
    champion: Item


class Stretch(NamedTuple, Generic[Item]):
    """Neighbouring row counts that run one config."""

    first: int
    last: int
    config: Config | None
    """None where no champion serves them, and so the default rule runs."""
    champions: tuple[Item, ...] = ()


def served_spans(
    ladders: Sequence[tuple[serving.Misfit, serving.Ladder[Item]]],
    suits: Callable[[Item], RowRange],
    banned: Callable[[Item], bool] | None = None,
    step: int = 1,
) -> list[Span[Item]]:
    """In rising order, without the gaps. Only multiples of `step` are row counts of the family."""

    def served(rows: int) -> Item | None:
        found = serving.choose(rows, ladders, suits, banned)
        return found[0] if found else None

    rungs = (rung for _, ladder in ladders for rung in ladder)
    edges = {edge for rows, _, one in rungs for edge in (rows, suits(one)[0], suits(one)[1] + 1)}
    spans: list[Span[Item]] = []
    for start, end in pairwise(sorted({round_up(edge, step) for edge in edges})):
        # Between two edges the same champions suit, so the nearest of them changes at most once.
        counts = range(start, end, step)
        low, high = served(start), served(counts[-1])
        turn = 0 if low is high else bisect_left(counts, True, key=lambda rows: served(rows) is high)
        for part, champion in ((counts[:turn], low), (counts[turn:], high)):
            if part and champion is not None:
                goes_on = spans and spans[-1].champion is champion and spans[-1].last + step == part[0]
                spans.append(Span(spans.pop().first if goes_on else part[0], part[-1], champion))
    return spans


def stretches(
    spans: Iterable[Span[Item]], config_of: Callable[[Item], Config], step: int = 1
) -> list[Stretch[Item]]:
    """From the first span to the last. Neighbours with one config are joined, and each gap is a stretch."""
    found: list[Stretch[Item]] = []
    for first, last, champion in spans:
        config = config_of(champion)
        if found and found[-1].last + step < first:
            found.append(Stretch(found[-1].last + step, first - step, None))
        if found and found[-1].config == config:
            before = found.pop()
            others = (one for one in before.champions if one is not champion)
            found.append(Stretch(before.first, last, config, (*others, champion)))
        else:
            found.append(Stretch(first, last, config, (champion,)))
    return found
