"""The recorded calls that this host has, in its cache folder, where every child process finds them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.calls import Call
from ..core.paths import cache_folder
from ..core.snapshot import write_atomically
from ..core.workload import Workload


def save(workload: Workload, call: Call, contents: bytes | None = None) -> None:
    """`contents` come from a run on this host, and a bare description does not displace them."""
    path = _path(workload)
    path.parent.mkdir(parents=True, exist_ok=True)
    if contents is not None:
        write_atomically(contents_path(workload), contents)
    if contents is not None or not contents_path(workload).exists():
        write_atomically(path, json.dumps({**workload.to_json(), "call": call}).encode())


def of_width(op: str, width: int) -> Mapping[Workload, Call]:
    found: dict[Workload, Call] = {}
    for path in sorted(_folder(op, width).glob("*.json")):
        stored: dict[str, Any] = json.loads(path.read_bytes())
        found[Workload.named(op, stored["dtype"], stored["shape"], stored["attrs"])] = stored["call"]
    return found


def contents_path(workload: Workload) -> Path:
    return _path(workload).with_suffix(".pt")


def _folder(op: str, width: int) -> Path:
    return cache_folder() / "calls" / op / str(width)


def _path(workload: Workload) -> Path:
    name = hashlib.sha256(workload.key.encode()).hexdigest()[:24]
    return _folder(workload.op, workload.width) / f"{name}.json"
