"""The `tiletune` program: its commands, shared flags and exit statuses."""

import importlib
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from ..backends.host import has_gpu, has_npu
from ..core.catalogue import import_plugins_with, load_plugins
from ..core.chips import OFFLINE_CHIP
from ..core.target import package_version
from .bans import bans
from .bench import bench
from .check import check
from .doctor import doctor
from .export import export
from .import_profile import import_
from .jobs import jobs
from .migrate import migrate
from .models import models
from .move_db import move_db
from .msprof_report import msprof_report
from .nightly import nightly
from .ops import ops
from .options import with_flag_groups
from .output import exit_on_error
from .patch import patch
from .pins import history, pin, rollback, unpin
from .prune import prune
from .regressions import regressions
from .serve import serve
from .tune import tune
from .worker import worker, worker_health

_LACK_OF_DEVICE = re.compile(r"npu|active driver|device|ascend", re.IGNORECASE)

COMMANDS = (
    tune,
    patch,
    check,
    bench,
    ops,
    msprof_report,
    import_,
    export,
    serve,
    pin,
    unpin,
    rollback,
    history,
    bans,
    move_db,
    migrate,
    prune,
    worker,
    worker_health,
    nightly,
    regressions,
    models,
    doctor,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in `SystemExit`."""
    terminated = False

    def terminate(*_: object) -> NoReturn:
        # Unwind as for Ctrl-C, so that runs are marked as interrupted and child processes end.
        nonlocal terminated
        terminated = True
        raise KeyboardInterrupt

    import_plugins_with(_import_plugin)
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        with exit_on_error():
            _program()(arguments, prog_name="tiletune")
    finally:
        signal.signal(signal.SIGTERM, previous)
        if terminated:
            raise SystemExit(128 + signal.SIGTERM)


def _program() -> Any:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_shared_flags)
    for command in COMMANDS:
        app.command(command.__name__.strip("_").replace("_", "-"))(with_flag_groups(command))
    app.add_typer(jobs)
    program: Any = typer.main.get_command(app)
    # Every command takes --plugin after its name too, without declaring it.
    plugin = next(option for option in program.params if option.name == "plugin")
    plugin.expose_value = False
    for subcommand in program.commands.values():
        for leaf in getattr(subcommand, "commands", {"": subcommand}).values():
            leaf.params.append(plugin)
    return program


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tiletune {package_version('tiletune')}")
        raise typer.Exit


def _import_plugin(module: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:
        if has_npu() or has_gpu() or not _LACK_OF_DEVICE.search(str(error)):
            raise
        # Modules for Ascend ask for a device when they are imported. Here only their names are needed.
        importlib.import_module("tiletune.standin").install(OFFLINE_CHIP)
        importlib.import_module(module)


def _load(modules: list[str] | None) -> None:
    if modules:
        # Last, so that a file in the working directory cannot shadow an installed package.
        sys.path.append(str(Path.cwd()))
        load_plugins(modules)


def _shared_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODULE", callback=_load, help="Import a module that registers operators. Repeatable."
        ),
    ] = None,
) -> None:
    """Benchmark and tune Triton kernels for Ascend NPUs: your own, and built-in norms and softmaxes."""
