"""`tiletune check`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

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

_ANSWERS = {True: "yes", False: "no", None: "not told"}


class _Checked(NamedTuple):
    workload: Workload
    config: Config
    verdict: Verdict


def check(
    named: options.SuiteFlags,
    chip: options.ChipName = None,
    config: options.ConfigValues = None,
    save_ir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the compiler's intermediate code here.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Give the compiler's verdict on a config. Exit status 1 if it does not fit."""
    workloads = named.workloads()
    changes = parse_assignments(config or (), "--config")

    from ..backends.selection import open_screen

    with open_screen(chip) as screen:
        if chip is None:
            note(f"With no --chip, took {screen.chip.name}.")
        if screen.chip.assumed:
            note(screen.chip.assumed)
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


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--save-ir {quoted(str(folder))} cannot be a folder: {error.strerror}") from error


def _as_json(result: _Checked, chip: Chip) -> dict[str, Any]:
    verdict = result.verdict
    return {
        **result.workload.to_json(),
        "chip": chip.name,
        "config": dict(result.config),
        "fits": verdict.fits,
        "cause": verdict.rejection.cause if verdict.rejection else None,
        "reason": str(verdict.rejection) if verdict.rejection else None,
        "ub_bytes": verdict.ub_bytes,
        "ub_capacity_bytes": chip.ub_bytes if chip.is_ascend else None,
        "multibuffer": verdict.multibuffer,
        "scalar_fallback": verdict.scalar_fallback,
        "code_hash": verdict.code_hash,
    }


def _outcome(verdict: Verdict) -> str:
    if verdict.rejection is None:
        return "fits"
    return "does not fit" if verdict.rejection.cause == "ub_overflow" else "does not compile"


def _print_table(results: list[_Checked], chip: Chip) -> None:
    grid = table(f"Compiled for {chip.name}", "Workload", "Config", "Verdict", unwrapped=("Verdict",))
    for workload, config, verdict in results:
        lines = [_outcome(verdict)]
        if verdict.ub_bytes is not None:
            lines.append(f"UB: {verdict.ub_bytes} of {chip.ub_bytes} bytes")
        if verdict.fits:
            lines.append(f"double-buffered: {_ANSWERS[verdict.multibuffer]}")
            if config.get("multibuffer") and verdict.multibuffer is False:
                lines.append("  (the compiler dropped it)")
            lines.append(f"scalar fallback: {_ANSWERS[verdict.scalar_fallback]}")
        grid.add_row(workload_cell(workload), config.key, "\n".join(lines))
    console = stdout()
    console.print(grid)
    for workload, _, verdict in results:
        if verdict.rejection:
            console.print(f"{workload}: {verdict.rejection}", soft_wrap=True)
