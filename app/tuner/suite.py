"""Suites: lists of workloads in TOML files."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from itertools import groupby, product
from pathlib import Path
from typing import Any

from ..core.catalogue import known_spec
from ..core.errors import InputError, quoted, unknown
from ..core.values import FLOAT_DTYPES
from ..core.workload import Workload
from .groups import Create, Group, distinct, group_of, members

VERSION = 1
MAX_BYTES = 1 << 20
MAX_WORKLOADS = 10_000
MAX_DOTS_PER_LINE = 100

_TOO_MANY = f"the suite has more than the limit of {MAX_WORKLOADS} workloads"
_SHIPPED = Path(__file__).with_name("shipped")
_PLURALS = {"workload": "workloads", "shape": "shapes", "dtype": "dtypes", "attr": "attrs"}


def shipped_suites() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def load_suite(name_or_path: str | Path) -> list[Workload]:
    """The workloads of a shipped suite or a file, in order and each once.

    A range gives the row counts that are tuned for it.
    """
    return members(load_groups(name_or_path))


def load_groups(name_or_path: str | Path) -> list[Group]:
    """A group for each shape, which holds several workloads if that is a range."""
    name = str(name_or_path)
    path = _SHIPPED / f"{name.lower()}.toml" if name.lower() in shipped_suites() else Path(name)
    try:
        with path.open("rb") as file:
            return _parse_groups(file.read(MAX_BYTES + 1))
    except OSError as error:
        shipped = ", ".join(shipped_suites())
        raise InputError(f"suite {quoted(name)}: {error.strerror}. Shipped suites: {shipped}") from error
    except InputError as error:
        raise InputError(f"suite {name}: {error}") from error


def parse_suite(data: bytes) -> list[Workload]:
    return members(_parse_groups(data))


def _parse_groups(data: bytes) -> list[Group]:
    document = _fold_keys(_parse_toml(data))
    version = document.get("version", VERSION)
    if str(version) not in (str(VERSION), f"{VERSION}.0"):
        raise InputError(
            f"its format is version {quoted(version)}, and this tiletune reads version {VERSION}"
        )
    _refuse_unknown(document, ("version", "workloads"))
    groups: list[Group] = []
    room = MAX_WORKLOADS
    for number, table in enumerate(_as_list(document.get("workloads", [])), 1):
        try:
            new = _expand_table(table, room)
        except InputError as error:
            raise InputError(f"[[workloads]] number {number}: {error}") from error
        groups += new
        room -= sum(map(len, new))
    if not groups:
        raise InputError("it has no [[workloads]] table")
    return distinct(groups)


def expand(
    op: str, shapes: Iterable[Any], dtypes: Iterable[object], attrs: Mapping[str, object]
) -> list[Workload]:
    """Every shape in every dtype. With no dtype, the operator's first is taken."""
    return members(expand_groups(op, shapes, dtypes, attrs))


def expand_groups(
    op: str,
    shapes: Iterable[Any],
    dtypes: Iterable[object],
    attrs: Mapping[str, object],
    create: Create = Workload.create,
) -> list[Group]:
    groups, count = [], 0
    spec = known_spec(op)
    for dtype, shape in product(list(dtypes) or ((spec and spec.dtypes) or FLOAT_DTYPES)[:1], shapes):
        groups.append(group_of(op, dtype, shape, attrs, create))
        if (count := count + len(groups[-1])) > MAX_WORKLOADS:
            raise InputError(_TOO_MANY)
    return distinct(groups)


def format_suite(workloads: Iterable[Workload]) -> str:
    """The text of a suite. Order is kept, and neighbours that differ only in shape share a table."""
    lines = [f"version = {VERSION}"]
    for (op, dtype, attrs), group in groupby(workloads, lambda one: (one.op, one.dtype, one.attrs)):
        # JSON spells these strings, numbers, booleans and lists as TOML does.
        shapes = json.dumps([f"{one.rows}x{one.width}" for one in group])
        lines += ["", "[[workloads]]", f'op = "{op}"', f'dtypes = ["{dtype}"]', f"shapes = {shapes}"]
        lines += [f"attrs.{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in attrs]
    return "\n".join(lines) + "\n"


def write_suite(path: Path, workloads: Iterable[Workload]) -> None:
    """Raises `InputError`, and writes nothing, if the suite would be empty or past a limit."""
    data = format_suite(workloads).encode()
    parse_suite(data)
    path.write_bytes(data)


def _parse_toml(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES} bytes")
    # tomllib takes quadratic time and memory over the parts of a dotted key.
    lines = (line for line in data.split(b"\n") if not line.lstrip().startswith(b"#"))
    if any(line.replace(b"..", b"").count(b".") > MAX_DOTS_PER_LINE for line in lines):
        raise InputError(f"it has a line with more than {MAX_DOTS_PER_LINE} dots, which is nested too deeply")
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        repr(document)  # Raises now for a number too long to appear in a message.
    except UnicodeDecodeError as error:
        raise InputError(f"it is not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    except RecursionError as error:
        raise InputError("it is nested too deeply") from error
    except ValueError as error:
        raise InputError(f"it is not valid TOML: {error}") from error
    return document


def _expand_table(table: object, room: int) -> list[Group]:
    fields = _fold_keys(table)
    _refuse_unknown(fields, ("op", "shapes", "dtypes", "attrs"))
    if not isinstance(fields.get("op"), str):
        raise InputError('it needs the name of an operator, such as op = "rms_norm"')
    shapes, dtypes = _as_list(fields.get("shapes", [])), _as_list(fields.get("dtypes", []))
    if shapes and all(isinstance(extent, int) for extent in shapes):
        shapes = [shapes]
    if not shapes or not all(isinstance(shape, str | list) for shape in shapes):
        raise InputError('it needs shapes, such as shapes = ["4096x1024"]')
    if len(shapes) * max(len(dtypes), 1) > room:
        raise InputError(_TOO_MANY)
    groups = expand_groups(fields["op"], shapes, dtypes, _fold_keys(fields.get("attrs", {}), plurals={}))
    if sum(map(len, groups)) > room:
        raise InputError(_TOO_MANY)
    return groups


def _fold_keys(table: object, plurals: Mapping[str, str] = _PLURALS) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise InputError(f"expected a table of keys and values, not {quoted(table)}")
    folded: dict[str, Any] = {}
    for typed, value in table.items():
        key = plurals.get(typed.lower(), typed.lower())
        if key in folded:
            raise InputError(f"{quoted(key)} is spelled in two ways; keep to one")
        folded[key] = value
    return folded


def _refuse_unknown(table: Mapping[str, object], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise unknown("key", key, known)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
