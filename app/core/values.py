"""Dtypes, shapes and KEY=VALUE settings, as people type them."""

import re
from collections.abc import Iterable

from .errors import InputError, quoted, unknown

Value = bool | int | str

FLOAT_DTYPES = ("fp16", "bf16", "fp32")
DTYPE_BYTES = {"fp16": 2, "bf16": 2, "fp32": 4, "int8": 1, "uint8": 1, "int32": 4, "int64": 8}
TORCH_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}
_DTYPE_ALIASES = {
    "float16": "fp16",
    "half": "fp16",
    "f16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float": "fp32",
    "f32": "fp32",
}
_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_SHAPE = re.compile(r"\s*([0-9]{1,19})\s*[xX*\u00d7]\s*([0-9]{1,19})\s*")
_FIRST_ROWS = re.compile(r"\s*([0-9]{1,19})\s*(?:\.\.|\u2026)")
PLAIN_WORD = re.compile(r"[\w.,:+-]{1,64}")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def dtype_name(dtype: object) -> str:
    """Our spelling of a dtype given as text or as a torch dtype. An unknown one passes through."""
    name = str(dtype).strip().lower().removeprefix("torch.")
    return _DTYPE_ALIASES.get(name, name)


def parse_dtype(dtype: object, allowed: Iterable[str] = FLOAT_DTYPES) -> str:
    name = dtype_name(dtype)
    if name not in allowed:
        raise unknown("dtype", str(dtype), allowed)
    return name


def parse_shape(text: str) -> tuple[int, int]:
    match = _SHAPE.fullmatch(text)
    if not match:
        if _FIRST_ROWS.match(text):
            raise InputError(
                f"shape {quoted(text)} is a range of row counts; give one here, such as 4096x1024"
            )
        raise InputError(f"shape {quoted(text)} is not MxN, rows by reduced width, such as 4096x1024")
    return int(match[1]), int(match[2])


def parse_shape_range(text: str) -> tuple[int, int, int]:
    """The first row count, the last and the width, of MxN or A..BxN."""
    first = _FIRST_ROWS.match(text)
    if not (last := _SHAPE.fullmatch(text, first.end() if first else 0)):
        raise InputError(
            f"shape {quoted(text)} is not MxN, rows by reduced width, such as 4096x1024, "
            "nor a range of row counts, such as 1..8192x1024"
        )
    if first and not 1 <= int(first[1]) <= int(last[1]):
        raise InputError(
            f"shape {quoted(text)}: a range of rows starts at 1 or more, and the smaller comes first"
        )
    return int((first or last)[1]), int(last[1]), int(last[2])


def parse_like(example: Value, value: object, label: str) -> Value:
    """`value` as the type of `example`; `label` names it in the error."""
    if type(value) not in (bool, int, str):
        value = str(value)
    if isinstance(value, int) and abs(value) >= 2**63:
        raise InputError(f"{label} is too large")
    text = str(value).strip().lower()
    if isinstance(example, bool):
        if text not in _BOOLEANS:
            raise InputError(f"{label} must be true or false, not {quoted(value)}")
        return _BOOLEANS[text]
    if isinstance(example, int):
        if not _INTEGER.fullmatch(text):
            raise InputError(f"{label} must be a whole number, not {quoted(value)}")
        return int(text)
    return text


def parse_plain(value: object, label: str) -> Value:
    """A value whose type no spec gives, so that `true` and True, or `5` and 5, are one value."""
    text = str(value).strip().lower()
    if text in ("true", "false"):
        return text == "true"
    if _INTEGER.fullmatch(text) and abs(int(text)) < 2**63:
        return int(text)
    if not PLAIN_WORD.fullmatch(text):
        raise InputError(f"{label} must be at most 64 letters, digits or _.,:+-, not {quoted(value)}")
    return text


def parse_assignments(items: Iterable[str], label: str) -> dict[str, str]:
    """KEY=VALUE items as a dictionary; `label` names the flag or parameter that held them."""
    found: dict[str, str] = {}
    for item in items:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise InputError(f"{label} {quoted(item)} is not KEY=VALUE")
        if found.setdefault(key, value) != value:
            raise InputError(f"{label} gives {quoted(key)} two different values")
    return found


def spell(items: Iterable[tuple[str, Value]]) -> str:
    """Settings as KEY=VALUE words, which `parse_assignments` reads back."""
    return " ".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in items
    )
