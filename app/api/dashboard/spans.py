"""A range of rows or widths, as people type it into a filter."""

import re
import unicodedata

from ...core.errors import InputError, quoted
from ...store.reports.listing import Span
from ...store.reports.words import NUMBER, whole_number
from ..parameters import MAX_INTEGER

_SIGNS = str.maketrans({"\u2265": ">=", "\u2264": "<=", "\u2013": "-", "\u2014": "-"})
_GROUPING_SPACE = re.compile(r"(?<=[0-9]) (?=[0-9]{3}\b)")
_COMPARISON = re.compile(rf"([<>]?=?)\s*({NUMBER})")
_RANGE = re.compile(rf"({NUMBER})\s*(?:-|~|\.\.\.?|to)\s*({NUMBER})")
_OPEN_RANGE = re.compile(rf"({NUMBER})\s*(?:[-+]|\.\.\.?)")


def parse_span(name: str, typed: str) -> Span | None:
    """None for an empty field."""
    text = _GROUPING_SPACE.sub(",", unicodedata.normalize("NFKC", typed).translate(_SIGNS))
    if not text:
        return None
    if match := _COMPARISON.fullmatch(text):
        sign, number = match[1], whole_number(match[2])
        least = 0 if "<" in sign else number + (sign == ">")
        return least, MAX_INTEGER if ">" in sign else number - (sign == "<")
    if match := _RANGE.fullmatch(text):
        least, most = sorted(map(whole_number, match.groups()))
        return least, most
    if match := _OPEN_RANGE.fullmatch(text):
        return whole_number(match[1]), MAX_INTEGER
    raise InputError(
        f"{name} must be a number or a range, such as 4096, 1024-8192 or >4096, not {quoted(typed)}"
    )
