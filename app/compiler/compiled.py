"""What the compiler made of one kernel."""

import hashlib
import re
import tempfile
from dataclasses import dataclass

from ..core.errors import HostError
from ..core.paths import cache_folder
from ..core.results import Rejection, Verdict
from . import hivm

_OVERFLOW = re.compile(r"ub overflow, requires (\d+) bits while (\d+) bits available")
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded")
_MESSAGE_CHARACTERS = 1500


@dataclass(frozen=True)
class Compiled:
    verdict: Verdict
    linalg: str = ""
    """The input of Huawei's compiler."""
    hivm: str = ""
    """Its output after memory planning, where it was saved."""


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def accepted(linalg: str, code: str) -> Compiled:
    module = hivm.parse(code)
    verdict = Verdict(None, module.ub_bytes, module.double_buffered, module.scalar_fallback, digest(code))
    return Compiled(verdict, linalg, code)


def ensure_disk_had_room(message: str) -> None:
    """A full disk is no config's fault, and whatever the compiler did write may be cut short."""
    if found := _NO_ROOM.search(message):
        raise HostError(
            f"the compiler cannot write its files: {found[0]}. Make room in {tempfile.gettempdir()} (TMPDIR) "
            f"and {cache_folder()} (TILETUNE_CACHE_DIR)"
        )


def refused(message: str, linalg: str = "") -> Compiled:
    ensure_disk_had_room(message)
    if overflows := _OVERFLOW.findall(message):
        # The compiler retries with less buffering, so the last figure is the least that would do.
        needed, available = (int(bits) // 8 for bits in overflows[-1])
        detail = f"needs {needed} bytes of the Unified Buffer (UB), which holds {available}"
        return Compiled(Verdict(Rejection("ub_overflow", detail), ub_bytes=needed), linalg)
    lines = [line for line in message.strip().splitlines() if "hivmc" not in line]
    detail = "\n".join(lines)[-_MESSAGE_CHARACTERS:] or "the compiler gave no output"
    return Compiled(Verdict(Rejection("compile_error", detail)), linalg)
