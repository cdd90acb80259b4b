"""What each backend needs from this host, found out without importing torch or touching a device.

CANN, torch, torch_npu and triton-ascend work only as a matched set, which pip cannot put together again.
So no fix given here lets pip choose a version of one of them on a host that has such a set.
"""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import HostError
from ..core.target import cann_home, cann_version, package_version, release
from ..core.triton_release import KNOWN_RELEASE_FIX, Release, ascend_release, installed

_SOURCE_CANN = "source /usr/local/Ascend/ascend-toolkit/set_env.sh (or your CANN's own)"
_MATCHED_SET = "install the matched set for your CANN, which docs/install.md lists"
_PYBIND11 = "pip install pybind11, which triton-ascend imports"
_FIRST_TRITON = "3.2.0"
"""The one triton-ascend that stands alone. Later ones are installed over upstream Triton."""
_LAST_PYTHON = (3, 14)
"""The newest that triton-ascend has a wheel for."""
_TRITON_LIBRARY = "triton/_C/libtriton.so"


@dataclass(frozen=True)
class Finding:
    name: str
    detail: str
    fix: str | None = None
    """Set only where something is wrong."""

    @property
    def ok(self) -> bool:
        return self.fix is None


def has_npu() -> bool:
    return any(Path("/dev").glob("davinci[0-9]*"))


def has_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def msprof_needs() -> Iterator[Finding]:
    if not has_npu() and find_spec("torch_npu") is None:
        # Nothing more is advised, because torch_npu breaks torch on a host without CANN.
        yield Finding(
            "device",
            "there is no Ascend device (/dev/davinci*) and no torch_npu",
            f"on a host or in a container with an NPU, {_MATCHED_SET}, and then {_install('ascend')}",
        )
        return
    yield _module("torch_npu", _MATCHED_SET)
    yield _cann()
    yield _program(["msprof"], _SOURCE_CANN)
    yield _module("torch", _MATCHED_SET)
    yield _unknown_triton() or _hosts_triton()
    yield _module("pybind11", _PYBIND11)
    yield _cann_compiler("bisheng", "ccec")
    yield _bundled_compiler() or _cann_compiler("bishengir-compile", "npuc")
    yield from _launcher_tools(["clang++", "g++"])


def cuda_needs() -> Iterator[Finding]:
    if not has_gpu():
        fix = f"on a host with a GPU, {_apart('cuda') or _install('cuda')}"
        yield Finding("device", "no NVIDIA driver was found", fix)
        return
    yield from _sparing_the_set("cuda", _module("torch", _install("cuda")), _triton("triton", "cuda"))
    yield from _launcher_tools(["gcc", "clang"])


def offline_needs() -> Iterator[Finding]:
    yield from _sparing_the_set("offline", _python(), _module("torch", _install("offline")))
    if unknown := _unknown_triton():
        yield unknown
    else:
        yield from _sparing_the_set("offline", _triton("triton-ascend", "offline"), *_offline_tools())
    yield _module("pybind11", _PYBIND11)
    if find_spec("torch_npu") and not cann_home() and os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD") != "0":
        yield Finding(
            "torch_npu",
            "torch_npu is installed without CANN, so `import torch` fails",
            f"{_SOURCE_CANN}, or export TORCH_DEVICE_BACKEND_AUTOLOAD=0",
        )


def _offline_tools() -> Iterator[Finding]:
    if installed() is Release.ASCEND_3_2:
        yield _module("ascendnpuir", _install("offline"), "ascendnpu-ir")
        yield _numpy()
    elif installed() is Release.ASCEND_3_6:
        name = "bishengir-compile"
        yield _bundled_compiler() or Finding(name, f"triton-ascend has lost its {name}", _reinstall())


def _install(extra: str) -> str:
    return f"pip install 'tiletune[{extra}]' (in a checkout, '.[{extra}]')"


def _reinstall() -> str:
    # pip removes nothing until it has the wheel, which its default index may lack.
    pinned = f"triton-ascend=={package_version('triton-ascend')}"
    return f"pip install --force-reinstall --no-deps {pinned}, from the index that it came from"


def _apart(extra: str) -> str | None:
    """How to get an extra without changing this environment, if it holds any of a matched set."""
    # The offline extra accepts these, so pip would leave them as they are.
    is_kept = package_version("triton-ascend") in (None, _FIRST_TRITON) or installed() is Release.ASCEND_3_6
    if is_kept and find_spec("torch_npu") is None:
        return None
    return f"leave this environment's Ascend packages alone, and in a new one {_install(extra)}"


def _sparing_the_set(extra: str, *found: Finding) -> Iterator[Finding]:
    apart = _apart(extra)
    return (replace(one, fix=apart) if apart and not one.ok else one for one in found)


def _module(module: str, fix: str, distribution: str | None = None) -> Finding:
    name = distribution or module
    if find_spec(module) is None:
        return Finding(name, f"{name} is not installed", fix)
    return Finding(name, f"{name} {package_version(name) or 'is installed'}")


def _program(choices: list[str], fix: str) -> Finding:
    """The first that is there. Each is a name to look for on PATH, or a path."""
    name = Path(choices[0]).name
    if path := next(filter(None, map(shutil.which, choices)), None):
        return Finding(name, path)
    return Finding(name, f"{' or '.join(choices)} is not on PATH", fix)


def _cann_compiler(name: str, other_name: str) -> Finding:
    """Where Triton looks for it."""
    folder = os.environ.get("TRITON_NPU_COMPILER_PATH")
    choices = [name, str(Path(folder, other_name))] if folder else [name]
    return _program(choices, f"{_SOURCE_CANN}; the toolkit has it from CANN 8.5")


def _bundled_compiler() -> Finding | None:
    """From 3.2.1, triton-ascend may bring its own."""
    if package_version("triton-ascend") is None:
        return None
    inside = "triton/backends/ascend/bishengir/bin/bishengir-compile"
    path = shutil.which(str(metadata.distribution("triton-ascend").locate_file(inside)))
    return Finding("bishengir-compile", path) if path else None


def _launcher_tools(compilers: list[str]) -> Iterator[Finding]:
    """Triton builds a Python extension when its driver starts, and a launcher before a first launch."""
    if chosen := os.environ.get("CC"):
        yield _program([chosen], f"set CC to the path of {' or '.join(compilers)}, or unset it")
    else:
        yield _program(compilers, "install one with the system's package manager")
    folders = [sysconfig.get_path("include", "posix_prefix"), *os.environ.get("CPATH", "").split(os.pathsep)]
    headers = (Path(folder, "Python.h") for folder in folders if folder)
    if header := next(filter(Path.exists, headers), None):
        yield Finding("Python.h", str(header))
    else:
        fix = "install this Python's headers: python3-dev on Ubuntu, or python3-devel on openEuler"
        yield Finding("Python.h", f"Python.h is not in {folders[0]}", fix)


def _cann() -> Finding:
    home = cann_home()
    # Triton reads only this one of CANN's variables.
    if not os.environ.get("ASCEND_HOME_PATH"):
        return Finding("CANN", "CANN's environment (ASCEND_HOME_PATH) is not set", _SOURCE_CANN)
    if version := cann_version():
        return Finding("CANN", f"CANN {version}")
    # Results are stored under the version, so an unknown one would let them outlive an upgrade.
    return Finding("CANN", f"{home} holds no CANN version file", f"install the toolkit and {_SOURCE_CANN}")


def _python() -> Finding:
    version = "{}.{}".format(*sys.version_info[:2])
    if sys.version_info[:2] > _LAST_PYTHON and package_version("triton-ascend") is None:
        return Finding(
            "python",
            f"triton-ascend has no wheel for Python {version}",
            f"make a Python 3.13 environment, and in it {_install('offline')}",
        )
    return Finding("python", f"Python {version}")


def _numpy() -> Finding:
    version = package_version("numpy") or "0.0"
    if release(version) >= (2, 4):
        return Finding(
            "numpy", f"Triton's interpreter fails on loops under NumPy {version}", "pip install 'numpy<2.4'"
        )
    return Finding("numpy", f"numpy {version}")


def _unknown_triton() -> Finding | None:
    if package_version("triton-ascend") is not None:
        try:
            ascend_release()
        except HostError as error:
            return Finding(
                "triton-ascend", str(error).removesuffix(f". {KNOWN_RELEASE_FIX}"), KNOWN_RELEASE_FIX
            )
    return None


def _hosts_triton() -> Finding:
    version, cann = package_version("triton-ascend"), cann_version()
    if version is None:
        fix = f"{_MATCHED_SET}. Name the version, or pip takes the newest whatever your CANN"
        return Finding("triton-ascend", "triton-ascend is not installed", fix)
    # A development build can be later than the release of its number, so it is left to the trial.
    if release(version) <= release(_FIRST_TRITON) and "dev" not in version and release(cann or "") >= (9,):
        return Finding(
            "triton-ascend",
            f"triton-ascend {version} cannot start on CANN {cann}: its driver does not build there",
            f"{_MATCHED_SET}: CANN 9.0 takes triton-ascend 3.2.1, and 9.1 takes 3.2.2",
        )
    return _triton("triton-ascend", "ascend")


def _triton(distribution: str, extra: str) -> Finding:
    """Upstream Triton and triton-ascend both install the package `triton`, so the last one in wins."""
    version = package_version(distribution)
    rival = "triton" if distribution == "triton-ascend" else "triton-ascend"
    remove_both = "pip uninstall -y triton triton-ascend"
    if version is None:
        if package_version(rival):
            fix = f"{remove_both} && {_install(extra)}"
            return Finding(distribution, f"{rival} is installed in place of {distribution}", fix)
        return Finding(distribution, f"{distribution} is not installed", _install(extra))
    if distribution == "triton-ascend" and version != _FIRST_TRITON:
        return _later_triton(version)
    # Two files that differ between any two builds. Users do patch others on purpose.
    for name in (_TRITON_LIBRARY, "triton/__init__.py"):
        if _recorded_size(distribution, name) not in (None, _size(distribution, name)):
            cause = (
                f"{rival} has overwritten" if package_version(rival) else "something has changed or removed"
            )
            fix = f"{remove_both} && pip install {distribution}=={version}"
            return Finding(distribution, f"{cause} {distribution}'s {name}", fix)
    return Finding(distribution, f"{distribution} {version}")


def _later_triton(version: str) -> Finding:
    """From 3.2.1 it is installed over upstream Triton by design, so only whose library remains counts."""
    size = _size("triton-ascend", _TRITON_LIBRARY)
    ours, theirs = (_recorded_size(one, _TRITON_LIBRARY) for one in ("triton-ascend", "triton"))
    if ours in (None, size) or size not in (None, theirs):
        return Finding("triton-ascend", f"triton-ascend {version}")
    cause = "something has removed" if size is None else "triton has overwritten"
    return Finding("triton-ascend", f"{cause} triton-ascend's {_TRITON_LIBRARY}", _reinstall())


def _size(distribution: str, name: str) -> int | None:
    path = Path(str(metadata.distribution(distribution).locate_file(name)))
    return path.stat().st_size if path.exists() else None


def _recorded_size(distribution: str, name: str) -> int | None:
    """From the record itself, since `files` leaves out what is missing on Python 3.12 and later."""
    if package_version(distribution) is None:
        return None
    record = metadata.distribution(distribution).read_text("RECORD") or ""
    found = re.search(rf"^{re.escape(name)},.*,(\d+)\s*$", record, re.M)
    return int(found[1]) if found else None
