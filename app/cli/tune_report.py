"""What `tiletune tune` prints."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from ..backends.registry import BackendSpec
from ..core.curl import curl_line
from ..core.results import Champion, is_estimate, timed_by
from ..core.row_ranges import spell_range
from ..tuner.budget import Budget
from ..tuner.cost import expected_seconds
from ..tuner.groups import Group, spell_group
from .output import note, print_json, stdout
from .tables import speedup_cell, table, time_cell, workload_cell

if TYPE_CHECKING:
    from ..tuner.range_summary import RangeSummary
    from ..tuner.tune import TuneResult

_DEFAULT_RULE = "the default rule"
_EARLY_STOPS = {
    "time": "the search ended with its share of the time budget",
    "compiles": "the search ended at its limit of compiles; tune again to go on",
    "failures": "the search ended because too many configs failed",
    "bandwidth": "the search ended early: a config was measured at the chip's memory bandwidth",
}


def print_plan(
    groups: Mapping[Group, Mapping[str, object]],
    spec: BackendSpec,
    trials: int,
    time_budget: float | None,
    as_json: bool,
) -> None:
    """Each group has the further fields of its items."""
    seconds = [expected_seconds(group, spec, Budget(trials)) for group in groups]
    if time_budget and sum(seconds) > time_budget:
        note(f"A full search would take about {_duration(sum(seconds))}; --time-budget cuts it short.")
        seconds = [part * time_budget / sum(seconds) for part in seconds]
    if as_json:
        timing = {"backend": spec.name, "method": spec.method}
        print_json(
            [
                {"workload": one.key, **one.to_json(), "search": spell_group(group), **timing}
                | {"expected_seconds": round(part / len(group), 1), **groups[group]}
                for group, part in zip(groups, seconds, strict=True)
                for one in group
            ]
        )
        return
    grid = table("Would be tuned", "Workload", "Row counts", "Expected", unwrapped=("Expected",))
    for group, part in zip(groups, seconds, strict=True):
        grid.add_row(spell_group(group), ", ".join(str(one.rows) for one in group), _duration(part))
    stdout().print(grid)
    stdout().print(
        f"Expected device time with {timed_by(spec.source, spec.method)}: about {_duration(sum(seconds))}. "
        "This is an estimate, for a start with no stored trials. Nothing was tuned."
    )


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def print_summary(result: "TuneResult", *others: "TuneResult") -> None:
    """Of one search, which may have had several row counts."""
    if others and result.whole_range:
        _print_range_summary([result, *others], result.whole_range)
        return
    counts = result.counts
    reused = f" ({result.reused} by earlier runs)" if result.reused else ""
    untried = counts.candidates - (
        counts.collapsed + counts.rejected_by_screen + counts.failed + counts.measured
    )
    verb = "estimated" if is_estimate(result.champion.source) else "measured"
    note(f"{result.champion.workload}: {result.seconds:.1f} s")
    note(
        f"  {counts.candidates} candidates: {counts.collapsed} collapsed, {counts.rejected_by_screen} unfit, "
        f"{counts.failed} failed, {counts.measured} {verb}{reused}"
        + (f", {untried} not tried" if untried > 0 else "")
    )
    warm = result.warm_start
    guides = {"stored neighbours": len(warm.neighbours), "estimated configs": warm.estimates}
    if used := [f"{name}: {count}" for name, count in guides.items() if count]:
        note(f"  guided by {', '.join(used)}")
    for message in (_EARLY_STOPS.get(result.stopped_by), *result.notes):
        if message:
            note(f"  note: {message}")


def _print_range_summary(results: Sequence["TuneResult"], whole: "RangeSummary") -> None:
    champions = [result.champion for result in results]
    verb = "estimated" if is_estimate(champions[0].source) else "measured"
    note(f"{spell_group([one.workload for one in champions])}: {sum(one.seconds for one in results):.1f} s")
    note(f"  {len(results)} row counts, {sum(one.counts.measured for one in results)} configs {verb}")
    for span, config in whole.pieces:
        note(f"  {spell_range(span)} rows: {config.key if config else _DEFAULT_RULE}")
    note(
        f"  compiles in a model: {whole.compiles}, and {whole.default_compiles} by the default rule "
        f"(counted at {whole.counted_at} row counts)"
    )
    rows_by_note = defaultdict(list)
    for result in results:
        for message in filter(None, (_EARLY_STOPS.get(result.stopped_by), *result.notes)):
            rows_by_note[message].append(str(result.champion.workload.rows))
    for message, rows in rows_by_note.items():
        note(f"  note, at {', '.join(rows)} rows: {message}")


def print_results(results: Sequence["TuneResult"], url: str) -> None:
    first = results[0].champion
    headers = ("Workload", "Best config", "Time", "Speedup")
    grid = table(f"Champions on {first.target.chip}", *headers, unwrapped=("Time", "Speedup"))
    for _, search in groupby(results, lambda one: id(one.whole_range or one)):
        for cells in _table_rows(list(search)):
            grid.add_row(*cells)
    console = stdout()
    console.print(grid)
    if is_estimate(first.source):
        console.print("These times and speedups are estimates, not measurements.")
    console.print("With `tiletune serve` running, ask for a champion:")
    console.print(
        curl_line(first, url, with_token=bool(os.environ.get("TILETUNE_CLIENT_TOKEN"))), soft_wrap=True
    )


def _table_rows(results: Sequence["TuneResult"]) -> Iterator[tuple[str, ...]]:
    """A range has one for each config, with the times at a row count that it serves."""
    champions = [one.champion for one in results]
    if (whole := results[0].whole_range) is None:
        [one] = champions
        yield workload_cell(one.workload), f"{one.config.key}\nrows: {spell_range(one.suits)}", *_times(one)
        return
    for rows, config in whole.pieces:
        inside = [
            one for one in champions if one.config == config and rows[0] <= one.workload.rows <= rows[1]
        ]
        cells = ("", "from an earlier run" if config else "")
        if inside:
            time, speedups = _times(middle := inside[len(inside) // 2])
            cells = f"{time}\nat {middle.workload.rows} rows", speedups
        yield workload_cell(champions[0].workload, rows), config.key if config else _DEFAULT_RULE, *cells


def _times(champion: Champion) -> tuple[str, str]:
    times = time_cell(champion.time_us, champion.source, champion.method)
    if champion.host_time_us is not None:
        times += f"\n{champion.host_time_us:.1f} us\nhost clock"
    speedups = speedup_cell(
        champion.time_us, default=champion.default_time_us, vendor=champion.vendor_time_us
    )
    if champion.vendor_time_us is None and not is_estimate(champion.source):
        speedups = f"{speedups}\nvendor's time:\nnot available".lstrip()
    return times, speedups
