"""Which champions a word in the search box finds."""

import re
import unicodedata
from collections.abc import Iterable

from sqlalchemy import ColumnElement, and_, func, or_

from ...core.values import dtype_name
from ..db.tables import champions

NUMBER = r"[0-9]{1,3}(?:[,_][0-9]{3}){1,5}|[0-9]{1,18}"
"""A whole number that either database can compare, with or without separators."""
_SHAPE = re.compile(rf"({NUMBER})?x({NUMBER})?", re.IGNORECASE)
_SPACED_SHAPE = re.compile(rf"(?<![\w.])({NUMBER})\s*[xX*]\s*(?=[0-9])")


def whole_number(typed: str) -> int:
    """Of a match of `NUMBER`."""
    return int(typed.replace(",", ""))


def split_words(typed: str) -> tuple[str, ...]:
    """A shape is one word, however it is spaced."""
    text = unicodedata.normalize("NFKC", typed).replace("\N{MULTIPLICATION SIGN}", "x")
    return tuple(filter(None, (word.strip(",") for word in _SPACED_SHAPE.sub(r"\1x", text).split())))


def finds(word: str) -> ColumnElement[bool]:
    """A number or a shape must match whole, so that 4096 does not find 14096. Other words match in part."""
    column = champions.c
    is_attribute = column.workload_key.concat(" ").icontains(f"={word} ", autoescape=True)
    if re.fullmatch(NUMBER, word):
        number = whole_number(word)
        chips = [
            column.chip.startswith(f"Ascend{number}"),
            column.chip.endswith(f"_{number}", autoescape=True),
        ]
        is_size = or_(column.row_count == number, column.width == number)
        return or_(is_size, is_attribute, *(chips if number >= 100 else []))
    if (shape := _SHAPE.fullmatch(word)) and any(shape.groups()):
        extents = zip((column.row_count, column.width), shape.groups(), strict=True)
        return or_(and_(*(extent == whole_number(typed) for extent, typed in extents if typed)), is_attribute)
    described = (
        column.workload_key,
        column.chip,
        column.source,
        "triton " + column.triton,
        "CANN " + column.cann,
        column.compiler,
    )
    found = [text.icontains(word, autoescape=True) for text in described]
    if name := _bare(word):
        found.append(_bare_operator().contains(name, autoescape=True))
    return or_(column.dtype == dtype_name(word), *found)


def names_operator(words: Iterable[str]) -> ColumnElement[bool]:
    """Whether one of the words is the operator's whole name."""
    return _bare_operator().in_([_bare(word) for word in words])


def _bare(word: str) -> str:
    """So that RMSNorm and rms-norm are rms_norm."""
    return re.sub("[-_]", "", word.lower())


def _bare_operator() -> ColumnElement[str]:
    return func.replace(champions.c.op, "_", "", type_=champions.c.op.type)
