"""Plotly figures, as plain data. `charts.js` adds the theme and resolves colours written as `--name`."""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from ...core.config import Config
from ...core.results import Champion, Method, Source, is_estimate, timed_by
from ...core.values import Value
from ...store.champions.current import StoredChampion
from ...store.champions.served import Served
from ...store.reports.evidence import Attempt, Reading
from .figures import TIMES, Mean, count, factor, microseconds, short_time, utc
from .findings import Change, Contender, Outcomes, Timed, has_tiles, reason

Figure = dict[str, Any]
Tile = tuple[Value, ...]
"""A config's values on the two axes of the search chart: across, and upwards."""
Point = TypeVar("Point", bound=Reading | Served)

MICROSECONDS = "\N{MICRO SIGN}s"
ROLE_COLOURS = ("--accent", "--neutral", "--vendor")
_ROLE_TIMES = {"Champion": "time_us", "Default rule": "default_time_us", "Vendor operator": "vendor_time_us"}
_TILE_AXES = {"BLOCK_N": "BLOCK_N (columns)", "BT": "BT (rows)"}
_SLOWEST_COLOUR = 3
"""As a multiple of the best time. One hopeless tile must not flatten the rest."""


def plain(text: str) -> str:
    """Plotly reads tags, links and entities in every label."""
    return html.escape(text, quote=False)


def race_chart(contenders: Sequence[Contender], source: Source) -> Figure:
    timed = [(one, colour) for one, colour in zip(contenders, ROLE_COLOURS, strict=True) if one.time_us]
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [one.name for one, _ in timed],
        "x": [one.time_us for one, _ in timed],
        "width": 0.5,
        "marker": _bar_marker([colour for _, colour in timed], source),
        **hover([one.name, _time(one.time_us or 0, source)] for one, _ in timed),
    }
    readings = [
        (one.name, time_us) for one, _ in timed for time_us in one.samples_us if not is_estimate(source)
    ]
    dots = {
        "mode": "markers",
        "y": [name for name, _ in readings],
        "x": [time_us for _, time_us in readings],
        "marker": {
            "symbol": "line-ns",
            "size": 22,
            "line": {"width": 1.5, "color": "--text"},
            "opacity": 0.7,
        },
        **hover(["One reading", _time(time_us, source)] for _, time_us in readings),
    }
    axes = {"xaxis": time_axis(source), "yaxis": {"autorange": "reversed", "showgrid": False}}
    return {"data": [bars, dots], "layout": {**axes, "showlegend": False}}


def search_chart(outcomes: Outcomes, champion: Champion) -> Figure | None:
    """The best time of each tile size, or pair of a user's knobs, with marks in the corners of its cell."""
    names = search_axes(outcomes, champion)

    def tile_of(config: Config) -> Tile:
        return tuple(config.get(name, "") for name in names)

    best: dict[Tile, Timed] = {}
    for one in outcomes.fastest:
        best.setdefault(tile_of(one.config), one)
    rejected: dict[Tile, list[Attempt]] = defaultdict(list)
    for attempt in outcomes.rejected:
        rejected[tile_of(attempt.config)].append(attempt)
    if not (best or rejected):
        return None
    tiles = {*best, *rejected, tile_of(champion.config), tile_of(champion.default_config)}
    widths, heights = (_in_order(extents) for extents in zip(*tiles, strict=True))

    occupied = {*best, tile_of(champion.config), tile_of(champion.default_config)}

    def marks(
        name: str, labels: Mapping[Tile, list[str]], corner: tuple[int, int], **marker: object
    ) -> Figure:
        return {
            "name": name,
            "mode": "markers",
            "x": [widths.index(tile[0]) + 0.38 * corner[0] * (tile in occupied) for tile in labels],
            "y": [heights.index(tile[1]) + 0.27 * corner[1] * (tile in occupied) for tile in labels],
            "marker": {"size": 10, "line": {"width": 1, "color": "--surface"}, **marker},
            **hover(labels.values()),
        }

    def role(name: str, config: Config) -> dict[Tile, list[str]]:
        return {tile_of(config): [name, *config_lines(config)]}

    reasons = {tile: _reason_lines(attempts) for tile, attempts in rejected.items()}
    data = [
        _tile_map([[best.get((width, height)) for width in widths] for height in heights], champion.source),
        marks("Champion", role("Champion", champion.config), (-1, 1), symbol="star", color="--gold", size=14),
        marks(
            "Default", role("Default", champion.default_config), (-1, -1), symbol="diamond", color="--text"
        ),
        marks("Rejected", reasons, (1, 1), symbol="x", color="--bad"),
    ]
    across, upwards = (_TILE_AXES[name] if has_tiles(champion.config) else name for name in names)
    layout = {
        "xaxis": _tile_axis(across, widths),
        "yaxis": _tile_axis(upwards, heights),
        # Where the chart is wider than the screen, `charts.js` scrolls to this share of its width.
        "meta": {"focus": (widths.index(tile_of(champion.config)[0]) + 0.5) / len(widths)},
    }
    return {"data": data, "layout": layout}


def search_axes(outcomes: Outcomes, champion: Champion) -> tuple[str, str]:
    """Across and upwards. Of a user's knobs, the two with the most values tried; "" for one that it lacks."""
    if has_tiles(champion.config):
        return "BLOCK_N", "BT"
    tried = [one.config for one in outcomes.timed] + [one.config for one in outcomes.rejected]
    values = {name: len({config.get(name) for config in tried}) for name in champion.config}
    upwards, across, *_ = *sorted(values, key=lambda name: -values[name]), "", ""
    return across, upwards


def progress_chart(outcomes: Outcomes, champion: Champion, method: Method | None = None) -> Figure | None:
    """`method` is the search's. The default's time is the champion's, and is drawn only if they agree."""
    times = [one.time_us for one in outcomes.timed]
    if not times:
        return None
    source, numbers = champion.source, list(range(1, len(times) + 1))
    best = {"x": numbers, "y": list(accumulate(times, min)), "line": _line("--accent", source, shape="hv")}
    data = [
        {
            "name": "Trial",
            "mode": "markers",
            "x": numbers,
            "y": times,
            "marker": _dot("--neutral", source),
            **hover([_time(one.time_us, source), *config_lines(one.config)] for one in outcomes.timed),
        },
        {"name": "Best so far", "mode": "lines", "hoverinfo": "skip", **best},
    ]
    if champion.default_time_us and method in (None, champion.method):
        level = {"x": [1, len(times)], "y": [champion.default_time_us] * 2, "hoverinfo": "skip"}
        style = {"color": "--muted", "width": 1, "dash": "dot"}
        data.append({"name": "Default rule", "mode": "lines", "line": style, **level})
    scale = log_scale(times) or {"rangemode": "normal"}
    trials = {
        "title": {"text": "Trials"},
        "showgrid": False,
        "dtick": next(step for step in (1, 2, 5, 10, 20, 50, 100, 500) if len(times) <= 8 * step),
    }
    return {"data": data, "layout": {"xaxis": trials, "yaxis": time_axis(source) | scale}}


def history_chart(
    readings: Sequence[Reading], lineage: Sequence[StoredChampion], changes: Sequence[Change], source: Source
) -> Figure:
    toolchains = {one.id: str(one.champion.target.toolchain) for one in lineage}
    lines: dict[tuple[int, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        lines[reading.champion_id, reading.method or ""].append(reading)
    data = role_lines(
        [lines[key] for key in sorted(lines)],
        source,
        lambda one: one.created_at.isoformat(timespec="seconds"),
        lambda one: [f"{one.kind}; {toolchains[one.champion_id]}"],
    )
    layout = {
        "xaxis": {"type": "date", "showgrid": False},
        "yaxis": time_axis(source),
        "hovermode": "x unified",
        "legend": {"traceorder": "reversed"},
        "shapes": [upright(change.moment.isoformat(timespec="seconds"), "dash") for change in changes],
        "annotations": [_change_label(change, number) for number, change in enumerate(changes)],
    }
    return {"data": data, "layout": layout}


def role_lines(
    groups: Sequence[Sequence[Point]],
    source: Source,
    across: Callable[[Point], object],
    note: Callable[[Point], Iterable[str]],
) -> list[Figure]:
    """The times of the champion and its baselines. No line joins two groups."""
    points = [point for group in groups for point in (None, *group)][1:]
    symbols = {}
    if len({one.method for one in points if one}) > 1:
        symbols["symbol"] = ["square" if one and one.method == "op" else "circle" for one in points]
    data: list[Figure] = [
        {
            "name": name,
            "mode": "lines+markers",
            "x": [one and across(one) for one in points],
            "y": times,
            "line": _line(colour, source),
            "marker": _dot(colour, source) | symbols,
            "customdata": [one and timed_by(source, one.method) for one in points],
            "hovertemplate": f"%{{y:,.2f}} {MICROSECONDS}, %{{customdata}}",
        }
        for (name, field), colour in zip(_ROLE_TIMES.items(), ROLE_COLOURS, strict=True)
        if any(times := [one and getattr(one, field) for one in points])
    ]
    if data:
        data[0]["text"] = [_label(note(one)) if one else None for one in points]
        data[0]["hovertemplate"] += "<br>%{text}"
    # Drawn last, the champion stays visible where it is the default.
    return data[::-1]


def log_scale(times: Sequence[float]) -> Figure:
    """Empty where a linear axis shows them all well."""
    return {"type": "log", "dtick": "D2", "tickformat": ",~g"} if max(times) > 8 * min(times) else {}


def comparison_chart(by_operator: Mapping[str, Mean], source: Source) -> Figure:
    """Bars from 1, on a logarithmic axis, so that half and double are equally long."""
    values = [mean.value or 1 for mean in by_operator.values()]
    reach = max(0.15, *(abs(math.log2(value)) for value in values)) * 1.35
    ticks = [reach * step / 2.5 for step in range(-2, 3)]
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(op) for op in by_operator],
        "x": [math.log2(value) for value in values],
        "width": 0.6,
        "text": [_approximate(source) + factor(value) for value in values],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": _bar_marker(["--accent" if value >= 1 else "--vendor" for value in values], source),
        **hover([op, count(mean.count, "workload")] for op, mean in by_operator.items()),
    }
    speedups = {
        "title": {
            "text": f"{'Estimated' if is_estimate(source) else 'Measured'} speedup of B (A's time / B's time)"
        },
        "range": [-reach, reach],
        "tickvals": ticks,
        "ticktext": [f"{2**tick:.2f}{TIMES}" for tick in ticks],
        "zeroline": True,
    }
    operators = {"type": "category", "autorange": "reversed", "showgrid": False}
    return {"data": [bars], "layout": {"xaxis": speedups, "yaxis": operators, "showlegend": False}}


def _in_order(values: Iterable[Value]) -> list[Value]:
    """A knob may have both numbers and words."""
    return sorted(set(values), key=lambda value: (isinstance(value, str), value))


def _tile_map(grid: list[list[Timed | None]], source: Source) -> Figure:
    least = min((one.time_us for row in grid for one in row if one), default=1)
    shades = [[one and min(one.time_us / least, _SLOWEST_COLOUR) for one in row] for row in grid]
    return {
        "type": "heatmap",
        "z": [[shade and math.log(shade) for shade in row] for row in shades],
        "zmin": 0,
        "zmax": math.log(max(1.25, *(shade or 1 for row in shades for shade in row))),
        "text": [
            [_approximate(source) + short_time(one.time_us) if one else "" for one in row] for row in grid
        ],
        "texttemplate": "%{text}",
        "textfont": {"color": "--text", "size": 11},
        "hovertext": [
            [_label([_time(one.time_us, source), *config_lines(one.config)]) if one else "" for one in row]
            for row in grid
        ],
        "hoverinfo": "text",
        "hoverongaps": False,
        "colorscale": [[0, "--tile-fast"], [1, "--tile-slow"]],
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
    }


def _tile_axis(title: str, extents: list[Value]) -> Figure:
    labels = [plain(str(one).lower() if isinstance(one, bool) else str(one)) for one in extents]
    ticks = {"tickvals": list(range(len(extents))), "ticktext": labels}
    return {"title": {"text": plain(title)}, **ticks, "range": [-0.5, len(extents) - 0.5], "showgrid": False}


def _reason_lines(attempts: list[Attempt]) -> list[str]:
    tally = Counter(map(reason, attempts))
    detail = (attempts[0].detail or "").strip().partition("\n")[0]
    return [*(f"{name}: {count(number, 'config')}" for name, number in tally.items()), detail[:70]]


def config_lines(config: Config) -> list[str]:
    words = config.key.split()
    return [" ".join(words[start : start + 3]) for start in range(0, len(words), 3)]


def upright(place: float | str, dash: str) -> Figure:
    style = {"color": "--muted", "width": 1, "dash": dash}
    return {"type": "line", "x0": place, "x1": place, "yref": "paper", "y0": 0, "y1": 1, "line": style}


def _change_label(change: Change, number: int) -> Figure:
    return {
        "x": change.moment.isoformat(timespec="seconds"),
        "yref": "paper",
        "y": 0.02 + 0.2 * (number % 3),
        "yanchor": "bottom",
        "text": _label(
            part[:40].replace(" -> ", " \N{RIGHTWARDS ARROW} ") for part in change.description.split(", ")
        ),
        "hovertext": _label([utc(change.moment), change.description]),
        "showarrow": False,
        "font": {"size": 11},
        "bgcolor": "--surface",
        "bordercolor": "--line",
        "borderpad": 3,
    }


def _label(lines: Iterable[str]) -> str:
    return "<br>".join(map(plain, lines))


def hover(labels: Iterable[Iterable[str]]) -> Figure:
    return {"hovertext": [_label(lines) for lines in labels], "hoverinfo": "text"}


def _approximate(source: Source) -> str:
    return "\N{ALMOST EQUAL TO}" if is_estimate(source) else ""


def _time(time_us: float, source: Source) -> str:
    return f"{_approximate(source)}{microseconds(time_us)} {MICROSECONDS}, {source}"


def time_axis(source: Source) -> Figure:
    kind = "Estimated" if is_estimate(source) else "Measured"
    return {"title": {"text": f"{kind} time ({MICROSECONDS})"}, "rangemode": "tozero"}


def _bar_marker(colours: list[str], source: Source) -> Figure:
    if not is_estimate(source):
        return {"color": colours}
    return {"color": colours, "pattern": {"shape": "/", "size": 7}, "line": {"width": 1, "color": colours}}


def _dot(colour: str, source: Source) -> Figure:
    return {"color": colour, "size": 6, "symbol": "circle-open" if is_estimate(source) else "circle"}


def _line(colour: str, source: Source, **more: str) -> Figure:
    return {"color": colour, "width": 2, "dash": "dash" if is_estimate(source) else "solid", **more}
