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
from ..core.results import Source
from ..core.workload import Workload
from ..tuner.budget import DEFAULT_TRIALS, Budget
from . import options
from .batch import run_each
from .client import chosen_url
from .options import open_announced_backend, open_store
from .output import JsonFlag, note, stderr
from .tune_report import print_results, print_summary

if TYPE_CHECKING:
    from ..store import Store
    from ..tuner.tune import Progress

DEFAULT_TOP = 100


def tune(
    named: options.SuiteFlags,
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
    if demand and (named.is_given() or named.suite is not None):
        raise InputError(
            "--demand names its own workloads: leave out OP, --shape, --dtype, --attr and --suite"
        )
    if top is not None and not demand:
        raise InputError("--top goes with --demand")
    workloads = [] if demand else named.workloads()
    budget = Budget(trials, _deadline(time_budget))
    server = chosen_url(url, only_shown=True)

    with open_announced_backend(backend_name, chip, device, method) as backend, open_store() as store:
        from ..tuner.tune import TuneResult
        from ..tuner.tune import tune as tune_workload

        if demand:
            workloads = _demanded(store, backend.chip.name, backend.source, top)

        def step(workload: Workload) -> TuneResult:
            done = workloads.index(workload)
            share = replace(budget, share=1 / (len(workloads) - done))
            with _progress_bar(
                f"{done + 1}/{len(workloads)} {workload.op}", trials, backend.source
            ) as advance:
                result = tune_workload(workload, backend, store, share, fresh=fresh, on_progress=advance)
            print_summary(result)
            return result

        run_each(workloads, step, as_json, TuneResult.to_json, lambda results: print_results(results, server))


def _demanded(store: "Store", chip: str, source: Source, top: int | None) -> list[Workload]:
    """The most costly of the untuned demand that this process has the operators for."""
    workloads: list[Workload] = []
    unusable: dict[str, str] = {}
    for item in store.demand.untuned(chip, source):
        stored = item.workload
        try:
            workloads.append(Workload.create(stored.op, stored.dtype, stored.shape, dict(stored.attrs)))
        except InputError as error:
            unusable.setdefault(stored.op, str(error))
    for op, reason in unusable.items():
        note(f"Left out demand for {op}, which may need --plugin: {reason}")
    chosen = workloads[: top or DEFAULT_TOP]
    if len(chosen) < len(workloads):
        note(f"Tuning the {len(chosen)} most costly of {len(workloads)} untuned workloads; --top sets that.")
    elif not chosen:
        note(f"No demand for {chip} is left to tune. Running models and `tiletune import` add to it.")
    return chosen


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
