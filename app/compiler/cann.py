"""The releases of CANN by whose compilers a launch is judged offline.

`open_screen(chip, cann)` judges by the release that is named, and by every supported one if none is. Its
results have a `ub_overflow` rejection if the launch overflows under any of those.
"""

import re

from ..core.errors import InputError, quoted
from ..core.target import Toolchain
from .compiled import Compiled

SUPPORTED_CANN = ("8.5", "9.0", "9.1")
_AS_CANN = " as CANN "


def cann_release(version: str) -> str:
    """The supported release of a version such as 8.5.1."""
    found = re.fullmatch(r"(\d+\.\d+)(\.[\w.-]+)?", version.strip())
    if not found or found[1] not in SUPPORTED_CANN:
        raise InputError(
            f"--cann {quoted(version)} is no supported release of CANN: give {', '.join(SUPPORTED_CANN)} "
            "or a full version such as 8.5.1"
        )
    return found[1]


def compiler_as(compiler: str | None, release: str) -> str:
    """What a toolchain calls an offline compiler that judges as one release."""
    return f"{compiler}{_AS_CANN}{release}"


def named_cann(toolchain: Toolchain) -> str | None:
    """The release that was named when an offline result was made."""
    return (toolchain.compiler or "").partition(_AS_CANN)[2] or None


def overflows_by_cann(compiled: Compiled) -> dict[str, int]:
    """The UB bytes needed under each judged release where the launch overflows. Empty on a device's host."""
    return dict(compiled.overflows)
