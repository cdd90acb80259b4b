"""`tiletune tune`."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from rich import progress

from ..core.errors import InputError
from ..core.workload import Workload
from ..tuner.budget import DEFAULT_TRIALS, Budget
from . import options
from .batch import run_each
from .client import chosen_url
from .output import JsonFlag, print_json, stderr
from .tune_demand import DEFAULT_TOP, demanded_workloads
from .tune_report import print_results, print_summary

if TYPE_CHECKING:
    from ..tuner.tune import Progress, TuneResult


def tune(
    op: options.Op = None,
    shapes: options.Shapes = None,
    dtypes: options.Dtypes = None,
    attrs: options.Attrs = None,
    suite: options.Suite = None,
    demand: Annotated[
        bool,
        typer.Option("--demand", help="Tune the chip's untuned demand, most costly first, in place of OP."),
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"With --demand, how many workloads. Default: {DEFAULT_TOP}."),
    ] = None,
    chip: options.ChipName = None,
    backend_name: options.BackendName = "auto",
    method: options.MethodName = None,
    device: options.Device = 0,
    trials: Annotated[
        int,
        typer.Option(
            metavar="N", help="Distinct configs to measure for each workload, stored ones included."
        ),
    ] = DEFAULT_TRIALS,
    time_budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="A limit for the whole command, races included.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Search again, without the stored trials.")] = False,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The server in the curl line. Default: TILETUNE_URL."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for the fastest config, and store it."""
    if demand and (op is not None or suite is not None or shapes or dtypes or attrs):
        raise InputError(
            "--demand names its own workloads: leave out OP, --shape, --dtype, --attr and --suite"
        )
    if top is not None and not demand:
        raise InputError("--top goes with --demand")
    workloads = [] if demand else options.read_workloads(op, shapes, dtypes, attrs, suite)
    budget = Budget(trials, _deadline(time_budget))
    server = chosen_url(url)

    def show(results: "list[TuneResult]") -> None:
        if as_json:
            print_json([result.to_json() for result in results])
        else:
            print_results(results, server)

    from ..store import open_store

    with options.open_announced_backend(backend_name, chip, device, method) as backend, open_store() as store:
        from ..tuner.tune import tune as tune_workload

        if demand:
            workloads = demanded_workloads(store, backend.chip.name, backend.source, top)

        def step(workload: Workload) -> "TuneResult":
            done = workloads.index(workload)
            share = replace(budget, share=1 / (len(workloads) - done))
            with _progress_bar(
                f"{done + 1}/{len(workloads)} {workload.op}", trials, backend.source
            ) as advance:
                result = tune_workload(workload, backend, store, share, fresh=fresh, on_progress=advance)
            print_summary(result)
            return result

        run_each(workloads, step, show)


def _deadline(seconds: float | None) -> float | None:
    if seconds is None:
        return None
    if not 0 < seconds < math.inf:
        raise InputError(f"--time-budget must be a positive number of seconds, not {seconds:g}")
    return time.monotonic() + seconds


@contextlib.contextmanager
def _progress_bar(title: str, trials: int, source: str) -> Iterator[Callable[["Progress"], None]]:
    console = stderr()
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[status]}", markup=False),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=trials, status="")

        def advance(now: "Progress") -> None:
            best = "" if now.best_time_us is None else f"{now.best_time_us:.1f} us ({source})"
            status = "racing" if now.stage == "race" else best
            bar.update(task, completed=min(now.counts.measured, trials), status=status)

        yield advance
