"""One family's champions along the row count: which config serves which rows, and a chart of their times."""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

from ...core import serving
from ...core.config import Config
from ...core.results import Source
from ...store.champions.served import Served
from . import charts

_FITS = (False,) * 5
_MOST_TICKS = 9
_MARGIN = 1.5
"""Above the square root of 2, so that the axis always holds a power of two."""


@dataclass(frozen=True)
class Stretch:
    """Neighbouring row counts that run one config."""

    first: int
    last: int
    config: Config | None
    """None where no champion suits them, and so the default rule runs."""
    champions: tuple[Served, ...]


def config_of(champion: Served) -> Config:
    return Config(json.loads(champion.entry)["config"])


def stretches(ladder: serving.Ladder[Served]) -> list[Stretch]:
    """From 1 row to the most that a champion suits. The serving rule is asked, and not worked out again."""

    def served(rows: int) -> Served | None:
        found = serving.choose(rows, [(_FITS, ladder)], attrgetter("suits"))
        return found[0] if found else None

    def split(first: int, last: int) -> Iterator[tuple[int, int, Served | None]]:
        """Between two edges the same champions suit, so the nearest of them changes at most once."""
        low, high = served(first), served(last)
        if low is high:
            yield first, last, low
        else:
            turn = first + bisect_left(range(first, last), True, key=lambda rows: served(rows) is high)
            yield from ((first, turn - 1, low), (turn, last, high))

    edges = {1, *(edge for rows, _, one in ladder for edge in (rows, one.suits[0], one.suits[1] + 1))}
    pieces = [piece for first, end in pairwise(sorted(edges)) for piece in split(first, end - 1)]
    found = []
    for config, alike in groupby(pieces, lambda piece: piece[2] and config_of(piece[2])):
        firsts, lasts, champions = zip(*alike, strict=True)
        found.append(
            Stretch(firsts[0], lasts[-1], config, tuple({one.id: one for one in champions if one}.values()))
        )
    return found


def rows_chart(champions: Sequence[Served], parts: Sequence[Stretch], source: Source) -> charts.Figure:
    """The row counts are on a logarithmic axis, since a decode step and a prefill differ a thousandfold."""
    by_method: dict[str, list[Served]] = defaultdict(list)
    for one in champions:
        by_method[one.method or ""].append(one)
    data = charts.role_lines(
        [by_method[method] for method in sorted(by_method)],
        source,
        attrgetter("rows"),
        lambda one: charts.config_lines(config_of(one)),
    )
    least, most = champions[0].rows / _MARGIN, champions[-1].rows * _MARGIN
    every_time = [time_us for one in data for time_us in one["y"] if time_us]
    layout = {
        "xaxis": _rows_axis(least, most),
        "yaxis": charts.time_axis(source) | charts.log_scale(every_time),
        "hovermode": "x unified",
        "showlegend": True,
        "legend": {"traceorder": "reversed"},
        "shapes": list(_marks(parts, least, most)),
    }
    return {"data": data, "layout": layout}


def _rows_axis(least: float, most: float) -> charts.Figure:
    ticks = [2**power for power in range(32) if least <= 2**power <= most]
    return {
        "title": {"text": "Rows (M)"},
        "type": "log",
        "range": [math.log10(least), math.log10(most)],
        "tickvals": ticks[:: math.ceil(len(ticks) / _MOST_TICKS)],
        "tickformat": "d",
        "showgrid": False,
    }


def _marks(parts: Sequence[Stretch], least: float, most: float) -> Iterator[charts.Figure]:
    """A line at each breakpoint, and a shade where the default rule runs."""
    for one in (*parts, Stretch(parts[-1].last + 1, math.ceil(most), None, ())):
        start, end = max(one.first - 0.5, least), min(one.last + 0.5, most)
        if start < end and one.config is None:
            yield _shade(start, end)
        if least < start < end:
            yield charts.upright(start, "dot")


def _shade(first: float, last: float) -> charts.Figure:
    look = {"fillcolor": "--sunken", "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "x0": first, "x1": last, "yref": "paper", "y0": 0, "y1": 1, **look}
