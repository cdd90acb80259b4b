"""`tiletune nightly`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.chips import chip_name
from ..core.errors import HostError, InputError
from ..nightly.markdown import format_plan, format_report
from . import options, unattended
from .output import JsonFlag

if TYPE_CHECKING:
    from ..backends.base import Backend
    from ..nightly.options import NightlyOptions
    from ..settings import Settings
    from ..store import Store

Document = Mapping[str, Any]


def nightly(
    backend_name: unattended.NamedBackend,
    flags: unattended.NightFlags,
    chip: options.ChipName = None,
    cann: options.CannName = None,
    method: options.MethodName = None,
    device: options.Device = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan, and change nothing.")] = False,
    last: Annotated[
        bool, typer.Option("--last", help="Run nothing: print the latest report, and exit with its status.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to a file too.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a nightly run now, in this process.

    Times champions again and tunes what changed or is in demand, first where production gains most.
    Prints a report in Markdown, and posts it to TILETUNE_NIGHTLY_WEBHOOK if that is set.
    Exit status 1 means that something failed, and 3 that a regression is open.
    """
    from ..jobs.attempts import Attempts
    from ..logs import configure_logging
    from ..settings import load_settings

    backend_name = unattended.named_backend(backend_name, method)
    if dry_run and last:
        raise InputError("give --dry-run or --last, not both")
    if output and (output.is_dir() or not output.absolute().parent.is_dir()):
        raise InputError(f"--output {output} must be a file in a folder that exists")
    settings = load_settings()
    chosen = flags.options(settings)

    def show(document: Document) -> None:
        markdown = format_plan if dry_run else format_report
        text = json.dumps(document, indent=2) + "\n" if as_json else markdown(document)
        print(text, end="", flush=True)
        if output:
            output.write_text(text, encoding="utf-8")

    with options.open_store(settings=settings) as store:
        if last:
            Attempts(store, settings).recover()
            show(report := _last_report(store, chip and chip_name(chip), backend_name))
            raise typer.Exit(report["exit_status"])
        configure_logging(settings)
        with options.open_announced_backend(backend_name, chip, device, method, cann) as backend:
            if dry_run:
                show(_plan(backend, store, chosen))
            else:
                raise typer.Exit(_run(backend, device, store, chosen, settings, show))


def _plan(backend: "Backend", store: "Store", chosen: "NightlyOptions") -> Document:
    from ..nightly.operators import left_out
    from ..nightly.plan import make_plan
    from ..nightly.step import environment_of
    from ..nightly.traffic import other_toolchains

    environment = environment_of(backend)
    return {
        **asdict(environment),
        **asdict(chosen.limits),
        "steps": [task.to_json() for task in make_plan(backend, store, chosen.suite, chosen.limits)],
        "other_toolchains": other_toolchains(store, environment),
        "left_out": left_out(store, environment),
    }


def _run(
    backend: "Backend",
    number: int,
    store: "Store",
    chosen: "NightlyOptions",
    settings: "Settings",
    show: Callable[[Document], None],
) -> int:
    from ..jobs.device_health import DeviceHealth
    from ..jobs.heartbeat import heartbeat
    from ..jobs.runner import Runner
    from ..nightly.plan import make_plan
    from ..nightly.report import conclude, deliver
    from ..nightly.step import environment_of
    from ..store.pool.nightly import NightEnding

    environment, device = environment_of(backend), DeviceHealth(backend, number)
    worker_id = store.workers.register(environment, number, None, settings.worker_lost_seconds, in_pool=False)
    with heartbeat(store, worker_id, settings), device.job_lock():
        plan = make_plan(backend, store, chosen.suite, chosen.limits)
        night = store.nightly.begin(environment, chosen.limits, plan, worker_id)
        ending: tuple[NightEnding, str | None] = "interrupted", None
        try:
            Runner(backend, device, store, settings).run_night(night.id, worker_id)
            ending = "finished", None
        except HostError as error:
            ending = "failed", str(error)
        finally:
            report = conclude(store, night, *ending)
            assert report is not None
            try:
                show(report)
            finally:
                if chosen.webhook:
                    deliver(store, report, chosen.webhook)
    return int(report["exit_status"])


def _last_report(store: "Store", chip: str | None, backend: str) -> Document:
    for night in store.nightly.page(chip=chip, backend=backend).items:
        if report := store.nightly.report(night.id):
            return report
        # A run on the pool only waits for a worker.
        if night.status != "running" and not night.scheduled_for:
            raise HostError(f"nightly run {night.id} was killed before it could write its report")
    raise HostError(f"no nightly run has ended yet with the {backend} backend on {chip or 'any chip'}")
