"""`tiletune check --run`: runs a program, judges each distinct launch, and decides the exit status."""

import contextlib
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typer

from ..backends.device_backend import DeviceScreen
from ..backends.device_lock import lent_lock
from ..compiler.overflow import overflows
from ..compiler.screen import Screen, save_code
from ..core.errors import InputError, quoted
from ..core.target import package_version
from ..launchers.programs.autotuners import CANN
from ..launchers.programs.baseline import Comparison, compare, parse_slowdown, read_baseline
from ..launchers.programs.findings import EXPLAINED_OVERFLOWS, CheckedLaunch, judge
from ..launchers.programs.launches import ProgramLaunches, find_launches
from ..launchers.programs.report import Item, item_json
from .check_report import counted, place, print_changes, print_report
from .output import note, print_json, printable, stderr
from .verdicts import verdict_json


def check_program(
    screen: Screen,
    command: str,
    interpret: bool,
    save_ir: Path | None,
    as_json: bool,
    baseline: Path | None = None,
    max_slowdown: str | None = None,
    everything: bool = False,
) -> None:
    if max_slowdown is not None and baseline is None:
        raise InputError("--max-slowdown needs --baseline")
    percent, chip = parse_slowdown(max_slowdown), screen.chip
    shared = {
        "chip": chip.name,
        "checked_with": f"tiletune {package_version('tiletune')}, {screen.toolchain}",
    }
    old = None if baseline is None else read_baseline(baseline, chip.name)
    if old is not None:
        _note_other_tools(old, shared["checked_with"])
    found = _run(screen, command, interpret)
    checked = _checked(screen, found, save_ir)
    items = [{**item_json(one), **shared, **verdict_json(one.compiled.verdict, chip)} for one in checked]
    changes = None if old is None else compare(old, [Item(**one) for one in items], percent)
    if as_json:
        print_json(items if changes is None else _with_changes(items, changes))
        if changes:
            print_changes(stderr(), checked, changes, percent)
    elif checked:
        print_report(checked, chip, changes, percent, everything)
    _note_problems(found, checked, interpret)
    judged = changes.new_findings if changes else [one.findings for one in checked]
    has_error = any(one.severity == "error" for findings in judged for one in findings)
    if found.status or not checked or has_error or (changes and changes.slowdowns):
        raise typer.Exit(1)


def _run(screen: Screen, command: str, interpret: bool) -> ProgramLaunches:
    if not screen.on_host:
        kernels = "run in the interpreter" if interpret else "are not run, so their outputs hold no results"
        note(f"The program sees a stand-in for {screen.chip.name}. Its kernels {kernels}.")
    with contextlib.ExitStack() as held:
        variables = (
            held.enter_context(lent_lock(screen.serial, None)) if isinstance(screen, DeviceScreen) else {}
        )
        variables = {**variables, CANN: screen.toolchain.named_cann or ""}
        return find_launches(command, None if screen.on_host else screen.chip.name, interpret, variables)


def _checked(screen: Screen, found: ProgramLaunches, save_ir: Path | None) -> list[CheckedLaunch]:
    if found.launches:
        note(f"Compiling {counted(len(found.launches), 'distinct launch')} with {screen.toolchain}.")
    build = screen.compile([seen.request for seen in found.launches])
    if save_ir:
        save_code(build, save_ir)
        note(f"The intermediate code is under {quoted(str(save_ir))}, numbered from 0 in the table's order.")
    return judge(screen, found.launches, [compiled for _, compiled in build])


def _with_changes(items: list[dict[str, Any]], changes: Comparison) -> list[dict[str, Any]]:
    return [
        {
            **item,
            "baseline": {
                "matched": index in changes.matched,
                "new_findings": [asdict(one) for one in changes.new_findings[index]],
                "slower": [
                    {"shapes": one.new.shape.shapes, "was_us": one.old_us, "estimate_us": one.new_us}
                    for one in changes.slowdowns
                    if one.new.index == index
                ],
            },
        }
        for index, item in enumerate(items)
    ]


def _note_other_tools(old: list[Item], tools: str) -> None:
    if not old:
        note("warning: the baseline lists no launch, so every error is new.")
    elif old[0].checked_with != tools:
        note(
            f"warning: the baseline was made with {printable(old[0].checked_with[:200])}, and this check "
            f"uses {tools}. Verdicts and estimates may differ for that reason alone."
        )


def _note_problems(found: ProgramLaunches, checked: list[CheckedLaunch], interpret: bool) -> None:
    overflowing = [one for one in checked if overflows(one.compiled.verdict)]
    if len(overflowing) > sum(one.at_fault is not None for one in overflowing) == EXPLAINED_OVERFLOWS:
        note(f"The arguments at fault were looked for in only the first {EXPLAINED_OVERFLOWS} overflows.")
    if ignored := sorted({name for one in checked for name in one.compiled.ignored_options}):
        note(f"Compiled without these options of another release of triton-ascend: {', '.join(ignored)}.")
    failures = {(seen.location, seen.request.name): seen.failure for seen in found.launches if seen.failure}
    for (location, kernel), failure in failures.items():
        note(
            f"warning: {place(location)}: the interpreter could not run {kernel}, and the program went on "
            f"without its results: {printable(failure)}"
        )
    if found.status:
        # A shell reports a signal as 128 more than its number.
        number = found.status - 128
        killed = f" ({signal.Signals(number).name})" if number in tuple(signal.Signals) else ""
        missed = " Any launch that it did not reach is unchecked." if checked else ""
        note(f"error: the program ended with exit status {found.status}{killed}.{missed}")
        if checked and not interpret:
            note(
                "With --skip-kernels a test of results fails. To allow that, end the command with `|| true`."
            )
    if not checked and found.reached:
        note("error: the program launched no Triton kernel, so nothing was checked.")
    elif not checked:
        note(
            "error: no process of the command was seen to import torch or Triton, so nothing was checked. "
            "To be seen, it needs Python 3.11 or later with Triton installed, the PYTHONPATH that it is "
            "given, and none of the flags -I, -E and -S."
        )
