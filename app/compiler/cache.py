"""Compile results on disk, shared by every process of a user."""

import contextlib
import gzip
import hashlib
import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

from ..core.paths import cache_folder
from ..core.results import Rejection, Verdict
from ..core.snapshot import write_atomically
from ..core.target import Toolchain
from .cann import Judge
from .compiled import Compiled


@dataclass(frozen=True)
class CacheKey:
    chip: str
    toolchain: Toolchain
    """Triton's own cache leaves the compiler's version out."""
    kernel_hash: str
    """Of the operator's source, helpers included."""
    specialisation: str
    """The kernel, its argument types and constants, and the compiler's options."""
    judges: tuple[Judge, ...] = ()
    layout: int = 5
    """Raised when what is stored, or how it is read from the compiler, changes."""

    @property
    def path(self) -> Path:
        return cache_folder() / "compiled" / f"{hashlib.sha256(repr(self).encode()).hexdigest()[:32]}.json.gz"


def load(key: CacheKey) -> Compiled | None:
    """A missing or damaged entry is a miss."""
    try:
        stored = json.loads(gzip.decompress(key.path.read_bytes()))
        verdict = stored.pop("verdict")
        rejection = verdict.pop("rejection")
        return Compiled(Verdict(Rejection(**rejection) if rejection else None, **verdict), **stored)
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        return None


def keeps(compiled: Compiled) -> bool:
    """Only what another try would repeat."""
    rejection = compiled.verdict.rejection
    return rejection is None or rejection.cause == "ub_overflow"


def save(key: CacheKey, compiled: Compiled) -> None:
    """A full or read-only disk just costs compiles."""
    if not keeps(compiled):
        return
    with contextlib.suppress(OSError):
        key.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(key.path, gzip.compress(json.dumps(asdict(compiled)).encode(), compresslevel=3))
