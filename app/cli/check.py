"""`tiletune check`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError, quoted
from ..core.results import Verdict
from ..core.values import parse_assignments
from ..core.workload import Workload
from . import options
from .batch import run_each
from .output import JsonFlag, note, stdout
from .tables import table, workload_cell
from .verdicts import verdict_cell, verdict_json

if TYPE_CHECKING:
    from ..compiler.screen import Screen


class _Checked(NamedTuple):
    workload: Workload
    config: Config
    verdict: Verdict


def check(
    named: options.SuiteFlags,
    chip: options.ChipName = None,
    cann: options.CannName = None,
    config: options.ConfigValues = None,
    save_ir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the compiler's intermediate code here.")
    ] = None,
    as_json: JsonFlag = False,
    run: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Check each Triton launch of this program, in place of OP."),
    ] = None,
    skip_kernels: Annotated[
        bool, typer.Option("--skip-kernels", help="With --run: record launches, and do not run them.")
    ] = False,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With --run: an earlier --json output. Only what is new or slower fails."
        ),
    ] = None,
    max_slowdown: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT", help="With --baseline: how much a launch's estimate may grow. Default: 5."
        ),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="With --run: list every launch, not only those with findings.")
    ] = False,
) -> None:
    """Give the compiler's verdict on a config or a program. Exit status 1 if it does not fit."""
    if run is not None:
        if named.is_given() or named.suite is not None or config:
            raise InputError(
                "--run checks what the program launches: leave out OP, --shape, --dtype, --attr, --suite "
                "and --config"
            )
        from .check_run import check_program

        with _announced_screen(chip, cann) as screen:
            if save_ir:
                _make_folder(save_ir)
            check_program(
                screen,
                run,
                not skip_kernels,
                save_ir,
                as_json,
                baseline=baseline,
                max_slowdown=max_slowdown,
                everything=everything,
            )
        return
    for flag, is_given in (
        ("--skip-kernels", skip_kernels),
        ("--baseline", baseline is not None),
        ("--max-slowdown", max_slowdown is not None),
        ("--all", everything),
    ):
        if is_given:
            raise InputError(f"{flag} needs --run")
    workloads = named.workloads()
    changes = parse_assignments(config or (), "--config")
    with _announced_screen(chip, cann) as screen:
        from ..tuner.calls import ready

        workloads = [ready(one, screen.chip, None) for one in workloads]
        configs = {one: options.changed_default(one, screen.chip, changes) for one in workloads}
        if save_ir:
            _make_folder(save_ir)
        if len(configs) > 1:
            screen.compile_ahead(configs)

        def step(workload: Workload) -> _Checked:
            [verdict] = screen.screen(workload, [configs[workload]], save_ir=save_ir)
            return _Checked(workload, configs[workload], verdict)

        to_json, show = partial(_as_json, chip=screen.chip), partial(_print_table, chip=screen.chip)
        results = run_each(workloads, step, as_json, to_json, show)
    if save_ir:
        note(f"The intermediate code is under {quoted(str(save_ir))}.")
    if not all(result.verdict.fits for result in results):
        raise typer.Exit(1)


def _announced_screen(chip: str | None, cann: str | None) -> "Screen":
    from ..backends.selection import open_screen

    screen = open_screen(chip, cann)
    if chip is None:
        note(f"With no --chip, took {screen.chip.name}.")
    if screen.judges:
        note(f"Judging as {', '.join(map(str, screen.judges))}.")
    if screen.chip.assumed:
        note(screen.chip.assumed)
    return screen


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--save-ir {quoted(str(folder))} cannot be a folder: {error.strerror}") from error


def _as_json(result: _Checked, chip: Chip) -> dict[str, Any]:
    named = {**result.workload.to_json(), "chip": chip.name, "config": dict(result.config)}
    return {**named, **verdict_json(result.verdict, chip)}


def _print_table(results: list[_Checked], chip: Chip) -> None:
    grid = table(f"Compiled for {chip.name}", "Workload", "Config", "Verdict", unwrapped=("Verdict",))
    for workload, config, verdict in results:
        cell = verdict_cell(verdict, chip, bool(config.get("multibuffer")))
        grid.add_row(workload_cell(workload), config.key, cell)
    console = stdout()
    console.print(grid)
    for workload, _, verdict in results:
        if verdict.rejection:
            console.print(f"{workload}: {verdict.rejection}", soft_wrap=True)
