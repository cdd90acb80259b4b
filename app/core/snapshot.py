"""The snapshot: every champion of one chip, as the service sends it and a dispatcher reads it."""

import json
import math
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args

from .config import MAX_CONFIG_VALUE, Config
from .errors import InputError, quoted
from .results import Source
from .target import Target, Toolchain
from .values import Value
from .workload import MAX_ROWS, Workload

FORMAT = "tiletune-snapshot"
VERSION = 1
"""Moves only when an older reader would misread the file. Readers ignore fields that they do not know."""
MAX_BYTES = 256 << 20
TIMES = ("time_us", "default_time_us", "vendor_time_us", "host_time_us", "vendor_host_time_us")

_SOURCES = get_args(Source)
_SIZES = ("BT", "BLOCK_N", "grid_multiple", "num_warps", "num_stages")
_MAX_SETTINGS = 64
_MAX_WORD = 200


@dataclass(frozen=True, slots=True)
class Entry:
    """What a dispatcher needs of a champion. All times share `source`."""

    workload: Workload
    target: Target
    source: Source
    config: Config
    time_us: float | None
    default_time_us: float | None
    vendor_time_us: float | None
    host_time_us: float | None
    vendor_host_time_us: float | None


@dataclass(frozen=True)
class Snapshot:
    chip: str
    revision: str
    """Equal for two snapshots only if their champions are."""
    entries: tuple[Entry, ...] = ()
    """Of two that fit a caller equally well, the later is preferred: pinned ones last, and else by age."""
    malformed: int = 0
    """How many entries could not be read."""


def encode(chip: str, revision: str, champions: Iterable[Mapping[str, Any]]) -> bytes:
    """Each champion is as `Champion.to_json` gives it, and gets a line of its own, for `grep` and `diff`."""
    dump = json.JSONEncoder(separators=(",", ":")).encode
    header = dump({"format": FORMAT, "version": VERSION, "chip": chip, "revision": revision})
    lines = ",\n".join(map(dump, champions))
    return f'{header[:-1]},"champions":[\n{lines}\n]}}\n'.encode()


def decode(data: bytes) -> Snapshot:
    """Nothing in `data` is trusted. The catalogue is not asked: a host need not have every plugin."""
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
    entries = tuple(entry for entry in champions if isinstance(entry, Entry))
    if champions and not entries:
        raise InputError("none of its champions can be read")
    return Snapshot(str(chip), str(revision), entries, len(champions) - len(entries))


def write_atomically(path: Path, data: bytes) -> None:
    """A dispatcher that is watching the file sees the old snapshot or the new one, never a part."""
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _entry_reader() -> Callable[[dict[str, Any]], object]:
    """A hook in Python, unlike JSON's own loop, lets the model's threads run during a long parse."""
    config_of, target_of = cache(_config), cache(_target)

    def read(fields: dict[str, Any]) -> object:
        if "config" not in fields or "target" not in fields:
            return fields
        try:
            rows, width = fields["shape"]
            op, dtype, source = fields["op"], fields["dtype"], fields["source"]
            whole = type(rows) is type(width) is int and 1 <= rows <= MAX_ROWS
            if not (whole and _is_word(op) and _is_word(dtype) and source in _SOURCES):
                return None
            workload = Workload(op, dtype, rows, width, tuple(sorted(_settings(fields["attrs"].items()))))
            config, target = fields["config"], fields["target"]
            return Entry(
                workload,
                target_of(*map(target.get, ("chip", "kernel_hash", "triton", "cann", "compiler"))),
                source,
                # With the types, since True, 1 and 1.0 are one key.
                config_of(tuple(config.items()), tuple(map(type, config.values()))),
                *[_time(fields.get(name)) for name in TIMES],
            )
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
            return None

    return read


def _is_word(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MAX_WORD and value.isprintable()


def _settings(items: Iterable[tuple[str, Any]]) -> list[tuple[str, Value]]:
    settings = list(items)
    plain = all(_is_word(key) and (isinstance(value, int) or _is_word(value)) for key, value in settings)
    if not plain or len(settings) > _MAX_SETTINGS:
        raise ValueError(settings)
    return settings


def _config(items: tuple[tuple[str, Any], ...], _types: object) -> Config:
    values = dict(_settings(items))
    sized = all(type(value) is int and value >= 1 for key, value in items if key in _SIZES)
    bounded = all(0 <= value <= MAX_CONFIG_VALUE for value in values.values() if isinstance(value, int))
    if not (sized and bounded and isinstance(values["variant"], str)):
        raise ValueError(values)
    return Config(values)


def _target(chip: str, kernel_hash: str, triton: str, cann: str | None, compiler: str | None) -> Target:
    named = [chip, kernel_hash, triton, *(part for part in (cann, compiler) if part is not None)]
    if not all(map(_is_word, named)):
        raise ValueError(named)
    return Target(chip, Toolchain(triton, cann, compiler), kernel_hash)


def _time(value: Any) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise ValueError(value)
    return None if value is None else float(value)
