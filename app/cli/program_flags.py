"""The flags of `tiletune tune --run`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from ..core.errors import InputError, quoted
from ..core.row_ranges import RowRange
from ..core.values import Value, parse_assignments, parse_plain
from ..core.workload import MAX_ROWS
from ..launchers.tunable import MAX_CANDIDATES

_RANGE = re.compile(r"\s*([0-9]{1,19})\s*(?:(?:\.\.|\u2026)\s*([0-9]{1,19})\s*)?")
_KNOB = re.compile(r"(?:\w+\.)?\w+")


@dataclass(frozen=True)
class ProgramOptions:
    command: str
    launchers: Sequence[str]
    knobs: Mapping[str, Sequence[Value]]
    rows: RowRange | None

    @property
    def names_launchers(self) -> bool:
        """Whether it is about undecorated launchers, whatever else the program calls."""
        return bool(self.launchers or self.knobs)


@dataclass(frozen=True)
class ProgramFlags:
    run: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run a program, and tune the launchers that it calls."),
    ] = None
    rows: Annotated[
        str | None, typer.Option(metavar="A..B", help="With --run, tune each call over this range of rows.")
    ] = None
    launchers: Annotated[
        list[str] | None,
        typer.Option(
            "--launcher",
            metavar="MODULE:FUNCTION",
            help="With --run, tune only this undecorated launcher. * is a wildcard. Repeatable.",
        ),
    ] = None
    knobs: Annotated[
        list[str] | None,
        typer.Option(
            "--knob",
            metavar="NAME=VALUES",
            help="With --run, replaces the knobs that are found, as in BT=1,2,4 or BT=1..128. Repeatable.",
        ),
    ] = None

    def options(self) -> ProgramOptions | None:
        if self.run is None:
            if self.rows is not None or self.launchers or self.knobs:
                raise InputError("--rows, --launcher and --knob go with --run")
            return None
        launchers = [_launcher(one) for one in self.launchers or ()]
        knobs = {
            name: _values(name, text) for name, text in parse_assignments(self.knobs or (), "--knob").items()
        }
        if (count := math.prod(len(values) + 1 for values in knobs.values())) > MAX_CANDIDATES:
            raise InputError(f"--knob makes {count:,} configs; the limit is {MAX_CANDIDATES:,}")
        rows = None if self.rows is None else _range(self.rows, "--rows", MAX_ROWS)
        return ProgramOptions(self.run, launchers, knobs, rows)


def _launcher(text: str) -> str:
    module, colon, function = (part.strip() for part in text.partition(":"))
    if not (module and (function if colon else "*" in module)):
        raise InputError(
            f"--launcher {quoted(text)} is not MODULE:FUNCTION, such as my.norms:l2_norm or my.*:*"
        )
    return f"{module.removesuffix('.py').replace('/', '.')}:{function or '*'}"


def _values(name: str, text: str) -> list[Value]:
    if not _KNOB.fullmatch(name):
        raise InputError(f"--knob: {quoted(name)} is not the name of a variable or of a kernel's argument")
    values: list[Value] = []
    for part in filter(str.strip, text.split(",")):
        if isinstance(
            value := parse_plain(part.replace("\u2026", "..").replace(" ", ""), f"--knob {name}"), str
        ):
            first, last = _range(value, f"--knob {name}", math.inf)
            values += range(first, min(last, first + MAX_CANDIDATES) + 1)
        else:
            values.append(value)
    if not values:
        raise InputError(f"--knob {name} has no values")
    return list(dict.fromkeys(values))


def _range(text: str, label: str, most: float) -> RowRange:
    if not (found := _RANGE.fullmatch(text)):
        raise InputError(f"{label}: {quoted(text)} is not a whole number or a range, such as 1..128")
    first, last = int(found[1]), int(found[2] or found[1])
    if not 1 <= first <= last <= most:
        limit = f", ends at {most:,} or less" * (most < math.inf)
        raise InputError(f"{label}: a range starts at 1 or more{limit}, and the smaller number comes first")
    return first, last
