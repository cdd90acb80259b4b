"""What the compiler made of one kernel."""

import hashlib
import re
from dataclasses import dataclass

from ..core.results import Rejection, Verdict
from . import hivm

_OVERFLOW = re.compile(r"ub overflow, requires (\d+) bits while (\d+) bits available")
_MESSAGE_CHARACTERS = 1500


@dataclass(frozen=True)
class Compiled:
    verdict: Verdict
    linalg: str = ""
    """The input of Huawei's compiler."""
    hivm: str = ""
    """Its output after memory planning, where it was saved."""
    parameters: tuple[str, ...] = ()
    """The kernel's parameters that are still arguments of the compiled function."""


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def accepted(linalg: str, code: str) -> Compiled:
    module = hivm.parse(code)
    verdict = Verdict(None, module.ub_bytes, module.double_buffered, module.scalar_fallback, digest(code))
    return Compiled(verdict, linalg, code)


def refused(message: str, linalg: str = "") -> Compiled:
    if overflows := _OVERFLOW.findall(message):
        # The compiler retries with less buffering, so the last figure is the least that would do.
        needed, available = (int(bits) // 8 for bits in overflows[-1])
        detail = f"needs {needed} bytes of the Unified Buffer (UB), which holds {available}"
        return Compiled(Verdict(Rejection("ub_overflow", detail), ub_bytes=needed), linalg)
    lines = [line for line in message.strip().splitlines() if "hivmc" not in line]
    detail = "\n".join(lines)[-_MESSAGE_CHARACTERS:] or "the compiler gave no output"
    return Compiled(Verdict(Rejection("compile_error", detail)), linalg)
