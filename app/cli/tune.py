"""`tiletune tune`."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from rich import progress

from ..backends.registry import SPECS, BackendSpec, find_backend, find_method
from ..core.chips import OFFLINE_CHIP, chip_name
from ..core.errors import InputError
from ..core.row_ranges import RowRange
from ..core.workload import Workload
from ..launchers.calls import call_cache
from ..tuner.budget import DEFAULT_TRIALS, Budget
from ..tuner.groups import Group, by_family
from . import options
from .batch import run_groups
from .client import chosen_url
from .options import open_announced_backend, open_store
from .output import JsonFlag, note, stderr
from .program_flags import ProgramFlags
from .tune_report import print_plan, print_results, print_summary

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..store import Store
    from ..tuner.tune import Progress
    from .program_calls import ProgramCalls

DEFAULT_TOP = 100


def tune(
    named: options.SuiteFlags,
    program_flags: ProgramFlags,
    demand: Annotated[
        bool,
        typer.Option("--demand", help="Tune the chip's untuned demand, most costly first, in place of OP."),
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help=f"With --demand, how many workloads. Default: {DEFAULT_TOP}."),
    ] = None,
    chip: options.ChipName = None,
    cann: options.CannName = None,
    backend_name: options.BackendName = "auto",
    method: options.MethodName = None,
    device: Annotated[
        int | None,
        typer.Option(
            "--device",
            metavar="N",
            help="The device's number on this host. Default: 0. Given with --run, the program sees no other.",
        ),
    ] = None,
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
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be tuned, and its expected device time.")
    ] = False,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The server in the curl line. Default: TILETUNE_URL."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for the fastest config, and store it."""
    run = program_flags.options()
    if demand and run is not None:
        raise InputError("--demand and --run each name their own workloads: give one of them")
    source = "--demand" if demand else None if run is None else "--run"
    if source and (named.is_given() or named.suite is not None):
        raise InputError(
            f"{source} names its own workloads: leave out OP, --shape, --dtype, --attr and --suite"
        )
    if top is not None and not demand:
        raise InputError("--top goes with --demand")
    groups = [] if source else named.groups()
    budget = Budget(trials, _deadline(time_budget))
    server = chosen_url(url, only_shown=True)

    if dry_run and not source:
        print_plan(
            {one: {} for one in groups},
            _device_spec(backend_name, method, chip),
            budget.trials,
            time_budget,
            as_json,
        )
        return

    with (
        contextlib.nullcontext() if run is None else call_cache.scratch(keeps_nothing=dry_run),
        open_announced_backend(backend_name, chip, device or 0, method, cann) as backend,
        open_store() as store,
        contextlib.ExitStack() as running,
    ):
        from ..tuner.ranges import tune_rows
        from ..tuner.tune import TuneResult

        program: ProgramCalls | None = None
        if demand:
            groups = _demanded(store, backend, top)
        elif run is not None:
            from .program_calls import calls_of_program

            called = calls_of_program(run, backend, store, budget.deadline, device is not None, not dry_run)
            program = running.enter_context(called)
            groups = program.families
        if dry_run:
            details = program.described() if program else {one: {} for one in groups}
            spec = _device_spec(backend.name, backend.method, backend.chip.name)
            print_plan(details, spec, budget.trials, time_budget, as_json)
            return

        def step(group: Group, fail: Callable[[Workload, Exception], None]) -> list[TuneResult]:
            done = groups.index(group)
            share = replace(budget, share=len(group) / sum(map(len, groups[done:])))
            if program and not (group := program.prepare(group).group):
                return []
            with _progress_bar(f"{done + 1}/{len(groups)} {group[0].op}", trials, backend.source) as advance:
                results = tune_rows(
                    group, backend, store, share, fresh=fresh, on_progress=advance, on_failure=fail
                )
            print_summary(*results)
            return results

        run_groups(groups, step, as_json, TuneResult.to_json, lambda results: print_results(results, server))
        if program:
            program.finish()


def _device_spec(backend_name: str, method: str | None, chip: str | None) -> BackendSpec:
    """The way of timing that was asked for, or else that of the chip's device. This needs no device."""
    name = chip_name(chip or OFFLINE_CHIP)
    if backend_name.strip().lower() != "auto":
        if (spec := find_backend(backend_name, method)).device:
            return spec
    elif method:
        return find_method(method)
    devices = [(spec, spec.device) for spec in SPECS if spec.device]
    present = (spec for spec, device in devices if chip is None and device.is_present())
    return next(present, None) or next(spec for spec, _ in devices if spec.serves(name))


def _demanded(store: "Store", backend: "Backend", top: int | None) -> list[Group]:
    """Groups that cover the most costly of the untuned demand that this process has the operators for."""
    from ..nightly.needs import host_targets

    called: dict[Workload, RowRange] = {}
    unusable: dict[str, str] = {}
    chip, targets = backend.chip.name, host_targets(backend)
    hashes = {op: one.kernel_hash for op, one in targets.items()}
    ours = store.demand.untuned(chip, backend.source, None, backend.toolchain, hashes)
    everyones = store.demand.untuned(chip, backend.source)
    if others := {item.workload for item in everyones} - {item.workload for item in ours}:
        note(
            f"Workloads left out, since their clients have another toolchain or kernel source: {len(others)}."
        )
    for item in ours:
        stored = item.workload
        try:
            workload = Workload.create(stored.op, stored.dtype, stored.shape, dict(stored.attrs))
            targets[workload.op] = targets.get(workload.op) or backend.target(workload.op)
            called[workload] = item.rows
        except InputError as error:
            unusable.setdefault(stored.op, str(error))
    for op, reason in unusable.items():
        note(f"Left out demand for {op}, which may need --plugin: {reason}")
    gaps = store.demand.gaps(chip, called, targets, backend.source)
    left = {one for gap in gaps if gap.group for one in gap.demanded}
    if failing := {one for gap in gaps for one in gap.demanded} - left:
        note(
            f"Workloads left out, since their tuning failed twice in the last week: {len(failing)}. "
            "Name one with OP and --shape to try it again."
        )
    workloads = [one for one in called if one in left]
    chosen = workloads[: top or DEFAULT_TOP]
    if len(chosen) < len(workloads):
        note(f"Tuning the {len(chosen)} most costly of {len(workloads)} untuned workloads; --top sets that.")
    elif not chosen:
        note(f"No demand for {chip} is left to tune. Running models and `tiletune import` add to it.")
    gaps = store.demand.gaps(chip, {one: called[one] for one in chosen}, targets, backend.source)
    return by_family(one for gap in gaps for one in gap.group)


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
            rows = f"{now.workload.rows} rows: " if now.workload else ""
            status = rows + ("racing" if now.stage == "race" else best)
            bar.update(task, completed=min(now.counts.measured, trials), status=status)

        yield advance
