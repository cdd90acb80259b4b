"""The text of `tiletune check --run`: findings by kernel, the slowest launches, and the table."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from ..core.chips import Chip
from ..core.diagnosis import Diagnosis
from ..launchers.programs.baseline import Comparison, Slowdown, without_figures
from ..launchers.programs.findings import CheckedLaunch, Finding
from ..launchers.programs.launches import LaunchShape
from ..launchers.programs.report import constants_of, dtypes_of
from .output import printable, stdout
from .tables import table
from .verdicts import outcome, verdict_cell

_SMALL_PROGRAM = 10
"""Up to this many distinct launches, nothing is left out."""
_KERNELS_WITH_WARNINGS = 10
_SLOWEST = 5
_MESSAGE_LINES = 6
_ARGUMENT_CHARACTERS = 90

_Found = list[tuple[CheckedLaunch, Finding]]


def print_report(
    checked: Sequence[CheckedLaunch], chip: Chip, changes: Comparison | None, percent: float, everything: bool
) -> None:
    console, is_full = stdout(), everything or len(checked) <= _SMALL_PROGRAM
    found = [(launch, one) for launch in checked for one in launch.findings]
    new = _new(checked, changes) if changes else found
    _print_findings(console, new, is_full)
    if changes:
        _print_slowdowns(console, changes.slowdowns, everything)
        known = [
            (launch, one)
            for launch, fresh in zip(checked, changes.new_findings, strict=True)
            for one in launch.findings
            if one not in fresh
        ]
        if known and everything:
            _heading(console, "The baseline has these too, so they fail nothing.\n")
            _print_findings(console, known, is_full=True)
        elif known:
            _write(console, f"In the baseline too: {_kinds(known)}. --all lists them.\n")
    _print_slowest(console, checked, is_full)
    if is_full:
        _print_table(console, checked, chip)
    outcomes = Counter(outcome(one.compiled.verdict) for one in checked)
    counts = ", ".join(f"{name}: {count}" for name, count in outcomes.items())
    rest = "" if is_full else " --all lists every launch and finding."
    _write(console, f"{counted(len(checked), 'distinct launch')} ({counts}). {_totals(found)}.{rest}")
    if changes:
        _print_gate(console, checked, changes, percent)


def print_changes(
    console: Console, checked: Sequence[CheckedLaunch], changes: Comparison, percent: float
) -> None:
    """Only why the gate fails, for a job whose output is JSON."""
    errors = [pair for pair in _new(checked, changes) if pair[1].severity == "error"]
    _print_findings(console, errors, is_full=False)
    _print_slowdowns(console, changes.slowdowns, everything=False)
    _print_gate(console, checked, changes, percent)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('h') else 's'}"


def place(text: str) -> str:
    """Paths under the current folder are shown from there."""
    folder = Path.cwd()
    return printable(text.replace(f"{folder}/", "") if folder.name else text)


def _write(console: Console, text: str) -> None:
    console.print("\n".join(map(place, text.split("\n"))), soft_wrap=True)


def _heading(console: Console, text: str) -> None:
    console.print("\n".join(map(place, text.split("\n"))), soft_wrap=True, style="bold")


def _new(checked: Sequence[CheckedLaunch], changes: Comparison) -> _Found:
    return [(launch, one) for launch, new in zip(checked, changes.new_findings, strict=True) for one in new]


def _folded(found: _Found) -> list[_Found]:
    """Those of one cause together, and errors first."""
    groups: dict[object, _Found] = defaultdict(list)
    for launch, one in found:
        cause = without_figures(one.message.partition("\nAt fault")[0])
        if one.kind == "ub_overflow":
            cause = " ".join(launch.compiled.overflows)
        elif one.kind == "recompiles":
            cause = one.message
        groups[launch.seen.request.name, one.kind, one.severity, one.location, cause].append((launch, one))
    return sorted(groups.values(), key=lambda group: group[0][1].severity)


def _totals(found: _Found) -> str:
    severities = Counter(group[0][1].severity for group in _folded(found))
    return f"{counted(severities['error'], 'error')}, {counted(severities['warning'], 'warning')}"


def _kinds(found: _Found) -> str:
    kinds = Counter(group[0][1].kind for group in _folded(found))
    return ", ".join(f"{count} {kind}" for kind, count in kinds.items())


def _print_findings(console: Console, found: _Found, is_full: bool) -> None:
    kernels: dict[tuple[str, str], list[_Found]] = defaultdict(list)
    for group in _folded(found):
        request = group[0][0].seen.request
        kernels[request.name, request.functions[0][0] if request.functions else ""].append(group)
    with_errors = sum(groups[0][0][1].severity == "error" for groups in kernels.values())
    shown = len(kernels) if is_full else with_errors + _KERNELS_WITH_WARNINGS
    for (name, _), groups in list(kernels.items())[:shown]:
        _heading(console, f"{name}: {_totals([pair for group in groups for pair in group])}")
        for group in groups:
            _write(console, _finding_text(group, is_full))
        console.print()
    if rest := list(kernels.values())[shown:]:
        kinds = _kinds([pair for groups in rest for group in groups for pair in group])
        _write(console, f"Warnings in {counted(len(rest), 'more kernel')}: {kinds}.\n")


def _finding_text(group: _Found, is_full: bool) -> str:
    launch, finding = group[0]
    label = finding.kind if finding.severity == "error" else f"warning: {finding.kind}"
    lines = f"{finding.location}: {launch.seen.request.name}: {label}: {finding.message}".splitlines()
    if not is_full and len(lines) > _MESSAGE_LINES:
        lines = [*lines[: _MESSAGE_LINES - 2], "...", lines[-1]]
    if finding.kind != "recompiles":
        where = "" if finding.location == launch.seen.location else f" at {launch.seen.location}"
        more = f", and {len(group) - 1} more" if len(group) > 1 else ""
        lines.append(f"In the launch{where} with {_described(launch.seen.shapes[0], is_full)}{more}.")
    return "  " + "\n      ".join(lines)


def _spelt(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _times(sizes: Iterable[int]) -> str:
    return "x".join(map(str, sizes))


def _grid(axes: Iterable[int]) -> str:
    return "grid " + _times(axes).removesuffix("x1").removesuffix("x1")


def _largest(tensors: Mapping[str, Sequence[int]]) -> str:
    name = max(tensors, key=lambda name: math.prod(tensors[name]), default=None)
    return f"{name} of {_times(tensors[name]) or 1}" if name else ""


def _arguments(shape: LaunchShape) -> list[str]:
    request = shape.request
    shown = {name: request.options[name] for name in ("multibuffer", "num_warps") if name in request.options}
    dtypes = " ".join(dict.fromkeys(dtypes_of(request).values()))
    return [_spelt({**constants_of(request), **shown}), _largest(shape.tensors), dtypes, _grid(request.axes)]


def _described(shape: LaunchShape, is_full: bool) -> str:
    constants, *rest = _arguments(shape)
    if not is_full and len(constants) > _ARGUMENT_CHARACTERS:
        # Tiles are mostly the last parameters.
        constants = "... " + constants[-_ARGUMENT_CHARACTERS:].partition(" ")[2]
    return ", ".join(filter(None, [constants, *rest]))


def _print_slowdowns(console: Console, slowdowns: list[Slowdown], everything: bool) -> None:
    groups: dict[object, list[Slowdown]] = defaultdict(list)
    for index, one in enumerate(slowdowns):
        groups[index if everything else (one.new.item.kernel, one.new.item.location)].append(one)
    if groups:
        _heading(console, "Slower than the baseline, by estimate")
    for worst, *others in groups.values():
        old, new = worst.old, worst.new
        before, now = ({**one.settings, **one.shape.scalars} for one in (old, new))
        names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
        changed = [f"{name} {before.get(name, 'unset')} -> {now.get(name, 'unset')}" for name in names]
        if old.shape.grid != new.shape.grid:
            changed.append(f"{_grid(old.shape.grid)} -> {_grid(new.shape.grid).removeprefix('grid ')}")
        if old.item.source_hash != new.item.source_hash:
            changed.append("the kernel's text")
        _write(
            console,
            f"  {new.item.location}: {new.item.kernel}: slower: estimated at {worst.new_us:,.2f} us, up "
            f"{worst.new_us / worst.old_us - 1:.1%} from {worst.old_us:,.2f} us, with "
            f"{_largest(new.shape.shapes) or _grid(new.shape.grid)}"
            + (f", and in {counted(len(others), 'more launch')}." if others else ".")
            + (f"\n      Changed: {', '.join(changed)}." if changed else ""),
        )
    if groups:
        console.print()


def _print_gate(
    console: Console, checked: Sequence[CheckedLaunch], changes: Comparison, percent: float
) -> None:
    errors = sum(group[0][1].severity == "error" for group in _folded(_new(checked, changes)))
    slower = counted(len(changes.slowdowns), "launch")
    _write(
        console,
        f"Against the baseline: {counted(errors, 'new error')}, and {slower} slower by over {percent:g}%. "
        f"It has {len(changes.matched)} of the {counted(len(checked), 'distinct launch')}.",
    )


def _print_slowest(console: Console, checked: Sequence[CheckedLaunch], is_full: bool) -> None:
    timed: list[tuple[Diagnosis, LaunchShape, CheckedLaunch]] = []
    for launch in checked:
        shapes = [
            (one, shape, launch)
            for one, shape in zip(launch.diagnoses, launch.seen.shapes, strict=True)
            if one
        ]
        if shapes and not launch.seen.is_trial:
            timed.append(max(shapes, key=lambda found: found[0].estimate_us))
    timed.sort(key=lambda found: -found[0].estimate_us)
    if not is_full:
        of_kernel = {found[1].request.name: found for found in reversed(timed)}
        timed = sorted(of_kernel.values(), key=lambda found: -found[0].estimate_us)[:_SLOWEST]
    if timed:
        _heading(console, f"{'Launches, slowest first' if is_full else 'The slowest kernels'} (estimates)")
    for diagnosis, shape, launch in timed:
        *facts, advice = diagnosis.sentences()
        subject = f"{launch.seen.location}: {shape.request.name}: {_described(shape, is_full)}"
        _write(console, "  " + "\n      ".join([subject, " ".join(facts), advice]))
    if timed:
        console.print()


def _print_table(console: Console, checked: Sequence[CheckedLaunch], chip: Chip) -> None:
    grid = table(f"Compiled for {chip.name}", "Launch", "Arguments", "Verdict", unwrapped=("Verdict",))
    for launch in checked:
        seen, diagnosis = launch.seen, launch.diagnoses[0]
        smaller = counted(len(seen.shapes) - 1, "smaller shape") if seen.shapes[1:] else ""
        grid.add_row(
            f"{seen.request.name}\n{place(seen.location)}"
            + ("\n(an autotuner's trial)" if seen.is_trial else ""),
            "\n".join(map(printable, filter(None, [*_arguments(seen.shapes[0]), smaller]))),
            # A kernel without a loop has nothing to double-buffer, so a default is not taken for a wish.
            verdict_cell(launch.compiled.verdict, chip, bool(seen.request.options.get("multibuffer")))
            + (f"\nestimate: {diagnosis.estimate_us:,.1f} us ({diagnosis.bound})" if diagnosis else ""),
        )
    console.print(grid)
