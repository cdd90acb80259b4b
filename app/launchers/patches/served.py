"""The patch that only decorates each launcher, so that its champions come from the service."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...core.config import Config
from ...core.values import Value
from ..decorated import OWN_RULE
from ..tunable import MAX_CANDIDATES
from .editing import Editor
from .plan import Unwritable, number
from .spelling import INDENT, LINE, bracketed, literal

Choices = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class Decoration:
    name: str
    rows: str | None
    choices: Choices


def choices_for(configs: Sequence[Config], tried: Mapping[str, Sequence[Value]]) -> Choices:
    """The champions' values, and as far as the limit allows, the tried ones next to them."""
    needed: dict[str, set[int]] = {name: set() for config in configs for name in config}
    for name, value in (pair for config in configs for pair in config.items() if pair[1] != OWN_RULE):
        needed[name].add(number(name, value))
    for name, values in needed.items():
        numbers = sorted({*values, *(one for one in tried[name] if isinstance(one, int))})
        places = [numbers.index(one) for one in values] or [len(numbers) // 2]
        wider = {one for at in places for one in numbers[max(at - 1, 0) : at + 2]}
        # A knob that a champion leaves to the launcher's rule must still be a knob, and so needs a value.
        needed[name] = (
            wider if _count(needed | {name: wider}) < MAX_CANDIDATES else values or set(numbers[:1])
        )
    if (count := _count(needed)) > MAX_CANDIDATES:
        raise Unwritable(f"its champions' values make {count:,} configs; the limit is {MAX_CANDIDATES:,}")
    return {name: tuple(sorted(values)) for name, values in needed.items()}


def decorated(source: bytes, launchers: Mapping[int, Decoration]) -> bytes:
    """`launchers` are by the line of their `def`. Raises `Unwritable`."""
    editor = Editor(source)
    editor.require("tiletune", editor.outermost(editor.function_at(min(launchers))))
    for line, one in launchers.items():
        function = editor.function_at(line)
        editor.decorate(function, _decorator(one, function.col_offset))
    return editor.result()


def _count(choices: Mapping[str, set[int]]) -> int:
    """The launcher's own value is always a choice too."""
    return math.prod(max(len(values), 1) + 1 for values in choices.values())


def _decorator(one: Decoration, margin: int) -> list[str]:
    start, options = "@tiletune.tunable(", [f"rows={literal(one.rows)}", f"name={literal(one.name)}"]
    lines = bracketed(start, [literal(dict(one.choices)), *options], ")", 0, margin)
    if margin + max(map(len, lines)) <= LINE:
        return lines
    knobs = (
        line
        for name, values in one.choices.items()
        for line in bracketed(f"{literal(name)}: [", [*map(literal, values)], "],", 2, margin)
    )
    return [start, f"{INDENT}{{", *knobs, f"{INDENT}}},", *(f"{INDENT}{option}," for option in options), ")"]
