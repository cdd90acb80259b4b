"""What is wrong with each distinct launch of a program, and how long it is estimated to take."""

import linecache
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ...checks.watch import Fault
from ...compiler.compiled import Compiled
from ...compiler.diagnosis import diagnose
from ...compiler.overflow import Culprit, culprits, overflows
from ...compiler.screen import Screen
from ...compiler.tile_arguments import tile_arguments
from ...compiler.work import work_by_program
from ...core.diagnosis import Diagnosis
from ...core.results import Rejection
from ...operators.request import KernelRequest
from .launches import DistinctLaunch
from .recompiles import recompiles

Severity = Literal["error", "warning"]
EXPLAINED_OVERFLOWS = 20
"""Each costs about ten more compiles."""


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    location: str
    """`file:line` of the kernel's statement where that is known, and otherwise of the launch."""
    message: str


@dataclass(frozen=True)
class CheckedLaunch:
    seen: DistinctLaunch
    compiled: Compiled
    findings: Sequence[Finding]
    diagnoses: Sequence[Diagnosis | None]
    """One for each of its shapes."""
    at_fault: list[Culprit] | None
    """None unless it overflows and the cause was looked for."""


def judge(
    screen: Screen, launches: Sequence[DistinctLaunch], results: Sequence[Compiled]
) -> list[CheckedLaunch]:
    pairs = list(zip(launches, results, strict=True))
    solved = {tuning for seen, compiled in pairs if compiled.verdict.fits for tuning in seen.tunings}
    skipped = [bool(seen.tunings) and seen.tunings <= solved and not one.verdict.fits for seen, one in pairs]
    overflowing = [
        index for index, one in enumerate(results) if overflows(one.verdict) and not skipped[index]
    ]
    explained = overflowing[:EXPLAINED_OVERFLOWS]
    causes = culprits(screen, [(launches[index].request, results[index].verdict) for index in explained])
    at_fault, repeated = dict(zip(explained, causes, strict=True)), recompiles(launches)
    checked = []
    for index, (seen, compiled) in enumerate(pairs):
        diagnoses = [diagnose(shape.request, compiled, screen.chip) for shape in seen.shapes]
        findings = []
        if rejection := compiled.verdict.rejection:
            findings.append(_rejected(seen, rejection, at_fault.get(index), skipped[index]))
        if not skipped[index]:
            findings += map(_from_the_watch, seen.faults)
        findings += [Finding("recompiles", "warning", seen.location, one) for one in repeated.get(index, ())]
        # An autotuner leaves its slow configs out by itself.
        if compiled.verdict.fits and not seen.is_trial:
            findings += _slow_code(seen, compiled, diagnoses[0], screen.chip.ub_bytes)
        checked.append(CheckedLaunch(seen, compiled, findings, diagnoses, at_fault.get(index)))
    return checked


def _rejected(
    seen: DistinctLaunch, rejection: Rejection, at_fault: list[Culprit] | None, skipped: bool
) -> Finding:
    lines = [rejection.detail]
    if skipped:
        lines.append("The autotuner skips this config, and has another that fits.")
    elif at_fault:
        causes = (
            f"{one.name}={one.value} "
            + ("(not enough alone)" if one.fits_at is None else f"(fits with {one.fits_at})")
            for one in at_fault
        )
        lines.append(f"At fault: {', '.join(causes)}.{_caution(seen.request, at_fault)}")
    elif at_fault is not None:
        lines.append(
            "Halving no single constexpr lowers that need. Look at the sizes in the kernel's own text."
        )
    kind = "ub_overflow" if rejection.cause == "ub_overflow" else "compile_error"
    return Finding(kind, "warning" if skipped else "error", seen.location, "\n".join(lines))


def _caution(request: KernelRequest, at_fault: list[Culprit]) -> str:
    tiles = {one.name for one in tile_arguments(request) if one.role != "whole"}
    names = [one.name for one in at_fault if one.name in request.arguments and one.name not in tiles]
    return f" A lower {' or '.join(names)} may change the results, unless a loop covers the rest." * bool(
        names
    )


def _from_the_watch(fault: Fault) -> Finding:
    severity: Severity = "warning" if fault.kind == "uninitialised" else "error"
    return Finding(fault.kind, severity, fault.location, _with_statement(fault.sentence, fault.location))


def _with_statement(sentence: str, location: str) -> str:
    file, _, line = location.rpartition(":")
    return f"{sentence}\n{linecache.getline(file, int(line)).strip()[:200]}".rstrip()


def _slow_code(
    seen: DistinctLaunch, compiled: Compiled, diagnosis: Diagnosis | None, capacity: int
) -> Iterator[Finding]:
    verdict = compiled.verdict
    if verdict.scalar_fallback:
        message = "a loop runs element by element on the scalar unit"
        place = diagnosis.scalar_loop_location if diagnosis else None
        yield Finding(
            "scalar_loop",
            "warning",
            place or seen.location,
            _with_statement(message, place) if place else message,
        )
    if _lost_double_buffering(seen.request, compiled, capacity):
        message = (
            f"its loop is not double-buffered: single buffers take {verdict.ub_bytes} of the UB's {capacity} "
            "bytes, so loads and arithmetic do not overlap.\nA smaller tile would leave room for both."
        )
        yield Finding("single_buffered", "warning", seen.location, message)


def _lost_double_buffering(request: KernelRequest, compiled: Compiled, capacity: int) -> bool:
    """Whether it was wanted, a program loads several tiles in a loop, and two sets of buffers had no room."""
    wanted = request.options.get("multibuffer", True) and request.options.get("num_stages") != 1
    verdict = compiled.verdict
    if not wanted or verdict.multibuffer is not False or 2 * (verdict.ub_bytes or 0) <= capacity:
        return False
    return compiled.readable and any(work["tiles"] > 1 for work in work_by_program(compiled, request))
