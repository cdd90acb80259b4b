"""Which champions a word in the search box finds."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, get_args

from sqlalchemy import ColumnElement, Text, and_, false, func, or_, true

from ...core.chips import is_in_family
from ...core.results import Method
from ...core.values import dtype_name
from ..db.tables import IS_ESTIMATE, champions

NUMBER = r"[0-9]{1,3}(?:[,_][0-9]{3}){1,5}|[0-9]{1,18}"
"""A whole number that either database can compare, with or without separators."""
_SHAPE = re.compile(rf"({NUMBER})?x({NUMBER})?", re.IGNORECASE)
_SPACED_SHAPE = re.compile(rf"(?<![\w.])({NUMBER})\s*[xX*]\s*(?=[0-9])")
_LABELS = {
    **dict.fromkeys(("measured", "measurement", "measurements"), ~IS_ESTIMATE),
    **dict.fromkeys(("estimated", "estimates"), IS_ESTIMATE),
    **{method: champions.c.method == method for method in get_args(Method)},
    "pinned": champions.c.pinned,
}
"""What the pages call a champion."""


def _spelled(stored: ColumnElement[Any]) -> ColumnElement[str]:
    """A flat JSON object as ` KEY=VALUE KEY=VALUE `."""
    text: ColumnElement[str] = stored.cast(Text)
    for old, new in (('": ', "="), ('":', "="), ('"', ""), ("{", " "), (",", " "), ("}", " ")):
        text = func.replace(text, old, new, type_=champions.c.op.type)
    return text


_SPACED_KEY, _SPACED_CONFIG = champions.c.workload_key.concat(" "), _spelled(champions.c.config)


def whole_number(typed: str) -> int:
    """Of a match of `NUMBER`."""
    return int(typed.replace(",", ""))


def split_words(typed: str) -> tuple[str, ...]:
    """A shape or a KEY=VALUE is one word, however it is spaced."""
    text = unicodedata.normalize("NFKC", typed).replace("\N{MULTIPLICATION SIGN}", "x")
    text = re.sub(r"\s*=\s*", "=", text)
    return tuple(filter(None, (word.strip(",") for word in _SPACED_SHAPE.sub(r"\1x", text).split())))


def finds(word: str, chips: Iterable[str] = (), by_range: bool = False) -> ColumnElement[bool]:
    """A number or a shape must match whole, so that 4096 does not find 14096. Other words match in part.

    With `by_range`, a row count also finds the champions that suit it.
    """
    column = champions.c
    is_attribute = _SPACED_KEY.icontains(f"={word} ", autoescape=True)
    if re.fullmatch(NUMBER, word):
        number = whole_number(word)
        models = [
            column.chip.startswith(f"Ascend{number}"),
            column.chip.endswith(f"_{number}", autoescape=True),
        ]
        is_size = or_(has_rows(number, by_range and word[0] != "0"), column.width == number)
        return or_(is_size, is_attribute, *(models if number >= 100 else []))
    if (shape := _SHAPE.fullmatch(word)) and any(shape.groups()):
        rows, width = shape.groups()
        is_shape = and_(
            has_rows(whole_number(rows), by_range) if rows else true(),
            column.width == whole_number(width) if width else true(),
        )
        return or_(is_shape, is_attribute)
    if "=" in word:
        whole = " " * word[-1].isdigit()
        return or_(*(text.icontains(word + whole, autoescape=True) for text in (_SPACED_KEY, _SPACED_CONFIG)))
    described = (
        column.workload_key,
        column.chip,
        column.source,
        "triton " + column.triton,
        "CANN " + column.cann,
        column.compiler,
    )
    found = [text.icontains(word, autoescape=True) for text in described]
    found += [_SPACED_CONFIG.icontains(part, autoescape=True) for part in (f" {word}=", f"={word} ")]
    if name := _bare(word):
        found.append(_bare_operator().contains(name, autoescape=True))
    if re.fullmatch("[0-9a-f]{6,}", word.lower()):
        found.append(column.kernel_hash.startswith(word.lower()))
    family = column.chip.in_([chip for chip in chips if is_in_family(chip, word)])
    return or_(column.dtype == dtype_name(word), family, _LABELS.get(word.lower(), false()), *found)


def has_rows(rows: int, by_range: bool) -> ColumnElement[bool]:
    column = champions.c
    return and_(column.min_rows <= rows, column.max_rows >= rows) if by_range else column.row_count == rows


def may_name_rows(word: str) -> bool:
    return bool(re.fullmatch(NUMBER, word) or _SHAPE.fullmatch(word))


def names_operator(words: Iterable[str]) -> ColumnElement[bool]:
    """Whether one of the words is the operator's whole name."""
    return _bare_operator().in_([_bare(word) for word in words])


def _bare(word: str) -> str:
    """So that RMSNorm and rms-norm are rms_norm."""
    return re.sub("[-_]", "", word.lower())


def _bare_operator() -> ColumnElement[str]:
    return func.replace(champions.c.op, "_", "", type_=champions.c.op.type)
