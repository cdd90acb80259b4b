"""What `tiletune tune` prints."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.curl import curl_line
from ..core.results import is_estimate
from .output import note, stdout
from .tables import speedup_cell, table, time_cell, workload_cell

if TYPE_CHECKING:
    from ..tuner.tune import TuneResult

_EARLY_STOPS = {
    "time": "the search ended with its share of the time budget",
    "compiles": "the search ended at its limit of compiles; tune again to go on",
    "failures": "the search ended because too many configs failed",
    "bandwidth": "the search ended early: a config was measured at the chip's memory bandwidth",
}


def print_summary(result: "TuneResult") -> None:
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


def print_results(results: Sequence["TuneResult"], url: str) -> None:
    first = results[0].champion
    headers = ("Workload", "Best config", "Time", "Speedup")
    grid = table(f"Champions on {first.target.chip}", *headers, unwrapped=("Time", "Speedup"))
    for champion in (result.champion for result in results):
        times = time_cell(champion.time_us, champion.source, champion.method)
        if champion.host_time_us is not None:
            times += f"\n{champion.host_time_us:.1f} us\nhost clock"
        speedups = speedup_cell(
            champion.time_us, default=champion.default_time_us, vendor=champion.vendor_time_us
        )
        if champion.vendor_time_us is None and not is_estimate(champion.source):
            speedups = f"{speedups}\nvendor's time:\nnot available".lstrip()
        grid.add_row(workload_cell(champion.workload), champion.config.key, times, speedups)
    console = stdout()
    console.print(grid)
    if is_estimate(first.source):
        console.print("These times and speedups are estimates, not measurements.")
    console.print("With `tiletune serve` running, ask for a champion:")
    console.print(
        curl_line(first, url, with_token=bool(os.environ.get("TILETUNE_CLIENT_TOKEN"))), soft_wrap=True
    )
