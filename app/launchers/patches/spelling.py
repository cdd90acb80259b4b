"""Values and lines as Python source. All text from outside passes through `literal` or `comment`."""

import math
import re
import textwrap
from collections.abc import Collection, Sequence

from .plan import Unwritable

LINE = 100
INDENT = "    "


def literal(value: object) -> str:
    """In ASCII, which suits a file of any encoding. A subclass could have any `repr`, and is refused."""
    if type(value) is str:
        text = ascii(value)
        return text if {"'", '"'} & set(value) else f'"{text[1:-1]}"'
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float, bytes):
        return ascii(value)
    if type(value) is dict:
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if type(value) is tuple:
        return as_tuple([literal(item) for item in value])
    raise Unwritable(f"a value of type {type(value).__name__} has no plain spelling")


def is_small_table(value: object) -> bool:
    """Whether it is a dictionary that one short literal spells."""
    if type(value) is not dict or not {*map(type, value), *map(type, value.values())} <= {
        bool,
        int,
        float,
        str,
    }:
        return False
    return len(literal(value)) <= LINE // 2


def as_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def comment(text: str, depth: int) -> list[str]:
    plain = re.sub(r"[^\w .,:;+%'-]", "?", text, flags=re.ASCII)
    start = f"{INDENT * depth}# "
    return textwrap.wrap(plain, LINE, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)


def bracketed(start: str, items: Sequence[str], end: str, depth: int, margin: int = 0) -> list[str]:
    """On one line if that fits. `margin` is the indent that the lines will get later."""
    indent, joined = INDENT * depth, ", ".join(items)
    if margin + len(line := f"{indent}{start}{joined}{end}") <= LINE:
        return [line]
    fits = margin + len(indent + INDENT + joined) <= LINE
    inner = [joined] if fits else [f"{item}," for item in items]
    return [indent + start, *(indent + INDENT + one for one in inner), indent + end]


def fresh(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
