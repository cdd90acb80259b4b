"""The conditions under which a result holds."""

import os
import re
from dataclasses import asdict, dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any

_CANN_VERSION_FILES = (
    "*-linux/ascend_toolkit_install.info",
    "ascend_toolkit_install.info",
    "*-linux/ascend_all_cann_install.info",
    "ascend_all_cann_install.info",
    "*/version.info",
)
_AS_CANN = " as CANN "


@dataclass(frozen=True)
class Toolchain:
    triton: str
    """The version of triton-ascend, or of upstream Triton on a GPU."""
    cann: str | None = None
    """Set only where CANN compiled and ran the kernel."""
    compiler: str | None = None
    """What compiled it otherwise, such as `ascendnpu-ir 1.2.0` or `cuda 12.8`."""

    def judging_as(self, cann: str) -> "Toolchain":
        """An offline toolchain that gave the verdicts of one release of CANN."""
        return replace(self, compiler=f"{self.compiler}{_AS_CANN}{cann}")

    @property
    def named_cann(self) -> str | None:
        """The release that it judged as, if one was named."""
        return (self.compiler or "").partition(_AS_CANN)[2] or None

    @property
    def installed_compiler(self) -> str | None:
        return self.compiler and self.compiler.partition(_AS_CANN)[0]

    def __str__(self) -> str:
        parts = [f"triton {self.triton}", self.cann and f"CANN {self.cann}", self.compiler]
        return ", ".join(part for part in parts if part)


@dataclass(frozen=True)
class Target:
    chip: str
    toolchain: Toolchain
    kernel_hash: str

    def to_json(self) -> dict[str, Any]:
        return {"chip": self.chip, **asdict(self.toolchain), "kernel_hash": self.kernel_hash}


def package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def triton_version() -> str | None:
    return package_version("triton-ascend") or package_version("triton")


def release(version: str) -> tuple[int, ...]:
    """The leading numbers, to compare by: (3, 2, 0) of `3.2.0rc4`, and (8, 3) of `8.3.RC1`."""
    numbers = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def cann_home() -> str | None:
    return os.environ.get("ASCEND_TOOLKIT_HOME") or os.environ.get("ASCEND_HOME_PATH")


def cann_version() -> str | None:
    """The version of the CANN toolkit whose `set_env.sh` was sourced, if one was."""
    home = cann_home()
    if not home:
        return None
    for pattern in _CANN_VERSION_FILES:
        for path in sorted(Path(home).glob(pattern)):
            if match := re.search(r"^version=(\S+)", path.read_text(errors="replace"), re.I | re.M):
                return match[1]
    return None
