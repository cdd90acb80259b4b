"""The snapshot: every champion of one chip, as the service sends it and a dispatcher reads it."""

import json
import math
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import index
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

from .catalogue import spec_of
from .config import Config
from .errors import InputError, quoted
from .policy import WITHHELD
from .results import TIMES, Method, OtherTimes, Source
from .row_ranges import RowRange, cautious_range, checked_bounds
from .target import Target, Toolchain
from .usage import Why
from .values import Value
from .workload import MAX_ROWS, Workload

FORMAT = "tiletune-snapshot"
VERSION = 1
"""Moves only when an older reader would misread the file. Readers ignore fields that they do not know."""
MAX_BYTES = 256 << 20
MAX_CHAMPIONS = 500_000

_SOURCES = get_args(Source)
_METHODS = (None, *get_args(Method))
_TARGET_PARTS = ("chip", "kernel_hash", "triton", "cann", "compiler")
_SHARED_PARTS = 4096
_MAX_SETTINGS = 64
_MAX_WORD = 200
_MAX_MARKS = {b"{": 4 * MAX_CHAMPIONS + 1, b"[": MAX_CHAMPIONS + 1, b",": 32 * MAX_CHAMPIONS}
_COUNTED_AT_ONCE = 1 << 20

encode_entry = json.JSONEncoder(separators=(",", ":")).encode

Settings = tuple[tuple[str, Value], ...]
Family = tuple[str, str, int, Settings]
"""A workload without its row count: operator, dtype, width and attributes."""
TargetParts = tuple[str, str, str, str | None, str | None]
"""Chip, kernel hash, and the versions of Triton, CANN and the compiler."""
Times = tuple[float | None, ...]
Record = tuple[
    Family, int, TargetParts, Source, Settings, Times, Method | None, tuple[TargetParts, ...], RowRange
]
"""An entry's family, rows, target, source, config, `TIMES`, method, the targets that banned its config, and
the row counts that it suits.

The garbage collector skips plain tuples. As objects, a large snapshot would lengthen each of its pauses.
"""


@dataclass(frozen=True, kw_only=True)
class Entry(OtherTimes):
    """What a dispatcher needs of a champion. All device times share `source` and `method`."""

    workload: Workload
    target: Target
    source: Source
    config: Config
    time_us: float | None
    method: Method | None = None
    min_rows: int
    max_rows: int

    @classmethod
    def of(cls, record: Record) -> Self:
        (op, dtype, width, attrs), rows, target, source, config, times, method, _, suits = record
        return cls(
            workload=Workload(op, dtype, rows, width, attrs),
            target=target_of(target),
            source=source,
            method=method,
            min_rows=suits[0],
            max_rows=suits[1],
            config=Config(dict(config)),
            **dict(zip(TIMES, times, strict=True)),
        )


class Withheld(NamedTuple):
    """Families that a filtered snapshot has no champion for, though the service has one of this target."""

    why: Why
    target: Target
    families: tuple[Family, ...]


@dataclass(frozen=True)
class Snapshot:
    chip: str
    revision: str
    """Equal for two snapshots only if they serve alike."""
    records: tuple[Record, ...] = ()
    """Of two that fit a caller equally well, the later is preferred: pinned ones last, and else by age."""
    malformed: int = 0
    """How many entries could not be read."""
    withheld: tuple[Withheld, ...] = ()


def family_of(workload: Workload) -> Family:
    return workload.op, workload.dtype, workload.width, workload.attrs


def target_of(parts: TargetParts) -> Target:
    chip, kernel_hash, triton, cann, compiler = parts
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def encode(chip: str, revision: str, champions: Iterable[Mapping[str, Any]]) -> bytes:
    """Each champion is as `Champion.to_json` gives it."""
    return assemble(chip, revision, (encode_entry(one).encode() for one in champions))


def assemble(chip: str, revision: str, entries: Iterable[bytes], withheld: Iterable[Withheld] = ()) -> bytes:
    """Each entry gets a line of its own, for `grep` and `diff`."""
    fields = {"format": FORMAT, "version": VERSION, "chip": chip, "revision": revision}
    if listed := [
        {"why": why, "target": target.to_json(), "families": some} for why, target, some in withheld
    ]:
        fields["withheld"] = listed
    header = encode_entry(fields)
    return b'%s,"champions":[\n%s\n]}\n' % (header[:-1].encode(), b",\n".join(entries))


def decode(data: bytes) -> Snapshot:
    """Nothing in `data` is trusted. No plugin is imported: a host need not have them all."""
    # Parsed, a few bytes of `{},` take twenty times their size.
    if any(_count(data, mark) > most for mark, most in _MAX_MARKS.items()):
        raise InputError(f"it holds more values than {MAX_CHAMPIONS:,} champions would")
    try:
        document = json.loads(data, object_hook=_entry_reader())
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it is not a tiletune snapshot")
    if document.get("version") != VERSION:
        version = quoted(document.get("version"))
        raise InputError(f"its format has version {version}, and this tiletune reads version {VERSION}")
    chip, revision, champions = (document.get(name) for name in ("chip", "revision", "champions"))
    if not (isinstance(champions, list) and _is_word(chip) and _is_word(revision)):
        raise InputError("it lacks its chip, its revision or its list of champions")
    records = tuple(record for record in champions if isinstance(record, tuple))
    if champions and not records:
        raise InputError("none of its champions can be read")
    return Snapshot(str(chip), str(revision), records, len(champions) - len(records), _withheld(document))


def write_atomically(path: Path, data: bytes) -> None:
    """A dispatcher that is watching the file sees the old snapshot or the new one, never a part."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _count(data: bytes, mark: bytes) -> int:
    """Piece by piece, so that the model's threads get their turns."""
    starts = range(0, len(data), _COUNTED_AT_ONCE)
    return sum(data.count(mark, start, start + _COUNTED_AT_ONCE) for start in starts)


def _entry_reader() -> Callable[[dict[str, Any]], object]:
    """A hook in Python, unlike JSON's own loop, lets the model's threads run during a long parse."""
    # Equal parts are checked once and shared. By type too, since True, 1 and 1.0 are equal.
    shared = lru_cache(_SHARED_PARTS, typed=True)
    family, target, setting = map(shared, (_family, _target, _setting))

    @shared
    def settings(op: str, keys: tuple[str, ...], *values: Any) -> Settings:
        pairs = tuple(map(setting, keys, values))
        if not spec_of(op).is_valid_config(dict(pairs)):
            raise ValueError(pairs)
        return pairs

    def read(fields: dict[str, Any]) -> object:
        if "config" not in fields or "target" not in fields:
            return fields
        try:
            (rows, width), config = fields["shape"], fields["config"]
            whole = type(rows) is int and 1 <= rows <= MAX_ROWS
            if not (whole and 0 < len(config) <= _MAX_SETTINGS):
                return None
            times = tuple(map(_time, map(fields.get, TIMES)))
            if "max_rows" in fields:
                suits = checked_bounds(rows, index(fields["min_rows"]), index(fields["max_rows"]))
            else:  # A file of release 0.1.0, which no migration reaches.
                suits = cautious_range(rows, *times[:2])
            return (
                family(fields["op"], fields["dtype"], width, *sorted(fields["attrs"].items())),
                rows,
                target(*map(fields["target"].get, _TARGET_PARTS)),
                _SOURCES[_SOURCES.index(fields["source"])],
                settings(fields["op"], tuple(config), *config.values()),
                times,
                _method(fields["source"], fields.get("method")),
                tuple(target(*map(one.get, _TARGET_PARTS)) for one in fields.get("banned_on", ())),
                suits,
            )
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            return None

    return read


def _withheld(document: dict[str, Any]) -> tuple[Withheld, ...]:
    """It only explains, so a list that cannot be read costs no champion."""
    try:
        return tuple(
            Withheld(
                one["why"],
                target_of(_target(*map(one["target"].get, _TARGET_PARTS))),
                tuple(
                    _family(op, dtype, width, *map(tuple, attrs))
                    for op, dtype, width, attrs in one["families"]
                ),
            )
            for one in document.get("withheld", ())
            if one["why"] in WITHHELD
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return ()


def _is_word(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MAX_WORD and value.isprintable()


def _family(op: str, dtype: str, width: int, *attrs: tuple[str, Any]) -> Family:
    plain = all(isinstance(value, int | str) for _, value in attrs)
    if not (plain and _is_word(op) and _is_word(dtype) and type(width) is int):
        raise ValueError(op)
    return op, dtype, width, attrs


def _setting(key: str, value: Any) -> tuple[str, Value]:
    if not (_is_word(key) and (isinstance(value, int) or _is_word(value))):
        raise ValueError(key)
    return key, value


def _target(*parts: Any) -> tuple[Any, ...]:
    if None in parts[:3] or not all(part is None or _is_word(part) for part in parts):
        raise ValueError(parts)
    return parts


def _method(source: Source, named: Any) -> Method | None:
    """Release 0.1.0 knew only `op`. None for a later release's method, whose champion is no worse for it."""
    return _METHODS[_METHODS.index(named)] or "op" if source == "msprof" and named in _METHODS else None


def _time(value: Any) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise ValueError(value)
    return None if value is None else float(value)
