"""One family's champions along the row count: which config serves which rows, and a chart of their times."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ...core.breakpoints import Stretch, stretches
from ...core.policy import Policy
from ...core.results import Source, is_estimate
from ...core.usage import ClientTarget
from ...core.workload import MAX_ROWS
from ...store.champions.served import ChipIndex, Served
from . import charts

_MOST_TICKS = 9
_MARGIN = 1.5
"""Above the square root of 2, so that the axis always holds a power of two."""


def served_beside(champion: Served, index: ChipIndex) -> list[Stretch[Served]]:
    """What a client that may run this champion gets at every row count, from whichever champions fit it."""
    workload, target = champion.workload, champion.target
    policy = Policy(index.chip, allow_estimates=is_estimate(champion.source), allow_stale=False)
    spans = index.spans(workload, ClientTarget(target.toolchain, target.kernel_hash), policy)
    step = workload.row_multiple
    found = stretches(spans, attrgetter("config"), step)
    ends = (
        Stretch[Served](step, found[0].first - step, None),
        Stretch[Served](found[-1].last + step, MAX_ROWS, None),
    )
    return [one for one in (ends[0], *found, ends[1]) if one.first <= one.last]


def rows_chart(
    champions: Sequence[Served], parts: Sequence[Stretch[Served]], source: Source
) -> charts.Figure:
    """The row counts are on a logarithmic axis, since a decode step and a prefill differ a thousandfold."""
    by_method: dict[str, list[Served]] = defaultdict(list)
    for one in champions:
        by_method[one.method or ""].append(one)
    data = charts.role_lines(
        [by_method[method] for method in sorted(by_method)],
        source,
        attrgetter("rows"),
        lambda one: charts.config_lines(one.config),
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


def _marks(parts: Sequence[Stretch[Served]], least: float, most: float) -> Iterator[charts.Figure]:
    """A line at each breakpoint, and a shade where the default rule runs."""
    for one in parts:
        start, end = max(one.first - 0.5, least), min(one.last + 0.5, most)
        if start < end and one.config is None:
            yield _shade(start, end)
        if least < start < end:
            yield charts.upright(start, "dot")


def _shade(first: float, last: float) -> charts.Figure:
    look = {"fillcolor": "--sunken", "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "x0": first, "x1": last, "yref": "paper", "y0": 0, "y1": 1, **look}
