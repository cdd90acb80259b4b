"""`tiletune check --run`: the report on each distinct launch of a program."""

import contextlib
import math
import signal
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import typer

from ..backends.device_backend import DeviceScreen
from ..backends.device_lock import lent_lock
from ..compiler.overflow import Culprit, culprits, overflows
from ..compiler.screen import Screen, save_code
from ..core.chips import Chip
from ..core.errors import quoted
from ..core.results import Verdict
from ..launchers.programs.launches import DistinctLaunch, ProgramLaunches, find_launches
from ..operators.request import KernelRequest, Pointer
from .output import note, print_json, printable, stdout
from .tables import table
from .verdicts import outcome, verdict_cell, verdict_json

_EXPLAINED_OVERFLOWS = 20
"""Each costs about ten more compiles."""


@dataclass(frozen=True)
class _Finding:
    seen: DistinctLaunch
    verdict: Verdict
    at_fault: list[Culprit] | None
    """None unless it overflows and the cause was looked for."""

    @property
    def place(self) -> str:
        return printable(self.seen.location.removeprefix(f"{Path.cwd()}/"))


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
    if not screen.on_host:
        kernels = "run in the interpreter" if interpret else "are not run, so their outputs hold no results"
        note(f"The program sees a stand-in for {screen.chip.name}. Its kernels {kernels}.")
    with contextlib.ExitStack() as held:
        variables = (
            held.enter_context(lent_lock(screen.serial, None)) if isinstance(screen, DeviceScreen) else {}
        )
        found = find_launches(command, None if screen.on_host else screen.chip.name, interpret, variables)
    if found.launches:
        note(f"Compiling {_counted(len(found.launches))} with {screen.toolchain}.")
    build = screen.compile([seen.request for seen in found.launches])
    if save_ir:
        save_code(build, save_ir)
        note(f"The intermediate code is under {quoted(str(save_ir))}, numbered from 0 in the report's order.")
    overflowing = [index for index, (_, compiled) in enumerate(build) if overflows(compiled.verdict)]
    explained = overflowing[:_EXPLAINED_OVERFLOWS]
    causes = culprits(screen, [(build[index][0], build[index][1].verdict) for index in explained])
    at_fault = dict(zip(explained, causes, strict=True))
    findings = [
        _Finding(seen, build[index][1].verdict, at_fault.get(index))
        for index, seen in enumerate(found.launches)
    ]
    if as_json:
        print_json([_as_json(finding, screen.chip) for finding in findings])
    elif findings:
        _print_report(findings, screen.chip)
    if len(explained) < len(overflowing):
        note(f"The arguments at fault were looked for in only the first {len(explained)} overflows.")
    _note_problems(found, findings, interpret)
    if found.status or not findings or not all(finding.verdict.fits for finding in findings):
        raise typer.Exit(1)


def _note_problems(found: ProgramLaunches, findings: list[_Finding], interpret: bool) -> None:
    failures = ((one.place, one.seen.request.name, one.seen.failure) for one in findings if one.seen.failure)
    for place, kernel, failure in dict.fromkeys(failures):
        note(
            f"warning: {place}: the interpreter could not run {kernel}, and the program went on without "
            f"its results: {printable(failure)}"
        )
    if found.status:
        # A shell reports a signal as 128 more than its number.
        number = found.status - 128
        killed = f" ({signal.Signals(number).name})" if number in tuple(signal.Signals) else ""
        missed = " Any launch that it did not reach is unchecked." if findings else ""
        note(f"error: the program ended with exit status {found.status}{killed}.{missed}")
        if findings and not interpret:
            note(
                "With --skip-kernels a test of results fails. To allow that, end the command with `|| true`."
            )
    if not findings and found.reached:
        note("error: the program launched no Triton kernel, so nothing was checked.")
    elif not findings:
        note(
            "error: no process of the command was seen to import torch or Triton, so nothing was checked. "
            "To be seen, it needs Python 3.11 or later with Triton installed, the PYTHONPATH that it is "
            "given, and none of the flags -I, -E and -S."
        )


def _counted(launches: int) -> str:
    return f"{launches} distinct launch{'' if launches == 1 else 'es'}"


def _plain(value: object) -> object:
    is_json = isinstance(value, bool | int | str | None) or (
        isinstance(value, float) and math.isfinite(value)
    )
    return value if is_json else repr(value)


def _constants(request: KernelRequest) -> dict[str, object]:
    return {name: _plain(value) for name, value in request.arguments.items() if name in request.constexprs}


def _dtypes(request: KernelRequest) -> dict[str, str]:
    return {name: value.dtype for name, value in request.arguments.items() if isinstance(value, Pointer)}


def _as_json(finding: _Finding, chip: Chip) -> dict[str, Any]:
    request = finding.seen.request
    return {
        "kernel": request.name,
        "location": finding.seen.location,
        "definition": f"{request.source.functions[0].file}:{request.source.functions[0].def_line}"
        if request.source
        else None,
        "chip": chip.name,
        "config": _constants(request),
        "options": {name: _plain(value) for name, value in request.options.items()},
        "dtypes": _dtypes(request),
        "grid": list(request.axes),
        "autotune_trial": finding.seen.is_trial,
        **verdict_json(finding.verdict, chip),
        "at_fault": None if finding.at_fault is None else [asdict(one) for one in finding.at_fault],
        "interpreter_error": finding.seen.failure,
    }


def _print_report(findings: list[_Finding], chip: Chip) -> None:
    grid = table(f"Compiled for {chip.name}", "Launch", "Arguments", "Verdict", unwrapped=("Verdict",))
    for finding in findings:
        request = finding.seen.request
        shown = {
            name: request.options[name] for name in ("multibuffer", "num_warps") if name in request.options
        }
        arguments = (
            " ".join(f"{name}={value}" for name, value in {**_constants(request), **shown}.items()),
            " ".join(dict.fromkeys(_dtypes(request).values())),
            "grid " + "x".join(map(str, request.axes)).removesuffix("x1").removesuffix("x1"),
        )
        grid.add_row(
            f"{request.name}\n{finding.place}"
            + ("\n(an autotuner's trial)" if finding.seen.is_trial else ""),
            "\n".join(map(printable, filter(None, arguments))),
            # A kernel without a loop has nothing to double-buffer, so a default is not taken for a wish.
            verdict_cell(finding.verdict, chip, bool(request.options.get("multibuffer"))),
        )
    console = stdout()
    console.print(grid)
    failed = [finding for finding in findings if not finding.verdict.fits]
    for finding in failed:
        lines = f"{finding.verdict.rejection}{_explanation(finding.at_fault)}".splitlines()
        message = "\n    ".join(map(printable, lines))
        console.print(f"{finding.place}: {finding.seen.request.name}: {message}", soft_wrap=True)
    outcomes = [outcome(finding.verdict) for finding in findings]
    counts = ", ".join(f"{name}: {outcomes.count(name)}" for name in dict.fromkeys(outcomes))
    console.print(f"{_counted(len(findings))} ({counts}).")


def _explanation(at_fault: list[Culprit] | None) -> str:
    if at_fault is None:
        return ""
    if not at_fault:
        return "\nHalving no single constexpr lowers that need. Look at the sizes in the kernel's own text."
    causes = (
        f"{one.name}={one.value} "
        + ("(not enough alone)" if one.fits_at is None else f"(fits with {one.fits_at})")
        for one in at_fault
    )
    return f"\nAt fault: {', '.join(causes)}."
