"""What each backend needs from this host, found out without importing torch or touching a device."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import HostError
from ..core.target import cann_version, package_version

_SOURCE_CANN = "source /usr/local/Ascend/ascend-toolkit/set_env.sh (or your CANN's own)"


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


def findings(backend: str) -> Iterator[Finding]:
    """The backend's needs, met or not, the most basic first."""
    return _NEEDS[backend]()


def require(backend: str) -> None:
    for finding in findings(backend):
        if not finding.ok:
            raise HostError(
                f"the {backend} backend cannot run: {finding.detail}. To fix it: {finding.fix}. "
                "`tiletune doctor` checks everything else"
            )


def msprof_needs() -> Iterator[Finding]:
    if not has_npu() and find_spec("torch_npu") is None:
        # Nothing more is advised, because torch_npu breaks torch on a host without CANN.
        yield Finding(
            "device",
            "there is no Ascend device (/dev/davinci*) and no torch_npu",
            f"on a host or in a container with an NPU, {_install('ascend')}",
        )
        return
    yield _module("torch_npu", _install("ascend"))
    yield _cann()
    yield _program("msprof", _SOURCE_CANN)
    yield _module("torch", _install("ascend"))
    yield _triton("triton-ascend", "ascend")
    yield _module("pybind11", "pip install pybind11, which triton-ascend imports but does not declare")


def cuda_needs() -> Iterator[Finding]:
    if not has_gpu():
        yield Finding("device", "no NVIDIA driver was found", f"on a host with a GPU, {_install('cuda')}")
        return
    yield _module("torch", _install("cuda"))
    yield _triton("triton", "cuda")


def offline_needs() -> Iterator[Finding]:
    yield _python()
    yield _module("torch", _install("offline"))
    yield _triton("triton-ascend", "offline")
    yield _module("pybind11", "pip install pybind11, which triton-ascend imports but does not declare")
    yield _module("ascendnpuir", _install("offline"), "ascendnpu-ir")
    yield _numpy()
    if find_spec("torch_npu") and not _cann_home() and os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD") != "0":
        yield Finding(
            "torch_npu",
            "torch_npu is installed without CANN, so `import torch` fails",
            f"pip uninstall torch_npu, or {_SOURCE_CANN}",
        )


_NEEDS: dict[str, Callable[[], Iterator[Finding]]] = {
    "msprof": msprof_needs,
    "cuda": cuda_needs,
    "offline": offline_needs,
}


def _install(extra: str) -> str:
    return f"pip install 'tiletune[{extra}]' (in a checkout, '.[{extra}]')"


def _module(module: str, fix: str, distribution: str | None = None) -> Finding:
    name = distribution or module
    if find_spec(module) is None:
        return Finding(name, f"{name} is not installed", fix)
    return Finding(name, f"{name} {package_version(name) or 'is installed'}")


def _program(name: str, fix: str) -> Finding:
    path = shutil.which(name)
    return Finding(name, path) if path else Finding(name, f"{name} is not on PATH", fix)


def _cann_home() -> str | None:
    return os.environ.get("ASCEND_TOOLKIT_HOME") or os.environ.get("ASCEND_HOME_PATH")


def _cann() -> Finding:
    home = _cann_home()
    if not home:
        return Finding("CANN", "CANN's environment is not set", _SOURCE_CANN)
    if version := cann_version():
        return Finding("CANN", f"CANN {version}")
    # Results are stored under the version, so an unknown one would let them outlive an upgrade.
    return Finding("CANN", f"{home} holds no CANN version file", f"install the toolkit and {_SOURCE_CANN}")


def _python() -> Finding:
    version = "{}.{}".format(*sys.version_info[:2])
    if version != "3.11" and package_version("triton-ascend") is None:
        return Finding(
            "python",
            f"triton-ascend 3.2.0 has no wheel for Python {version}",
            f"make a Python 3.11 environment, and in it {_install('offline')}",
        )
    return Finding("python", f"Python {version}")


def _numpy() -> Finding:
    version = package_version("numpy") or "0.0"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 4):
        return Finding(
            "numpy", f"Triton's interpreter fails on loops under NumPy {version}", "pip install 'numpy<2.4'"
        )
    return Finding("numpy", f"numpy {version}")


def _triton(distribution: str, extra: str) -> Finding:
    """Upstream Triton and triton-ascend both install the package `triton`, so the last one in wins."""
    version = package_version(distribution)
    rival = "triton" if distribution == "triton-ascend" else "triton-ascend"
    reinstall = f"pip uninstall -y triton triton-ascend && pip install {distribution}"
    if version is None:
        if package_version(rival):
            return Finding(distribution, f"{rival} is installed in place of {distribution}", reinstall)
        return Finding(distribution, f"{distribution} is not installed", _install(extra))
    if changed := _first_changed_file(distribution):
        cause = f"{rival} has overwritten" if package_version(rival) else "something has changed or removed"
        return Finding(distribution, f"{cause} {distribution}'s {changed}", f"{reinstall}=={version}")
    return Finding(distribution, f"{distribution} {version}")


def _first_changed_file(distribution: str) -> str | None:
    installed = metadata.distribution(distribution)
    sizes = {str(file): file.size for file in installed.files or ()}
    record = installed.read_text("RECORD") or ""
    # Two files that differ between any two builds. Users do patch others on purpose.
    for name in ("triton/_C/libtriton.so", "triton/__init__.py"):
        path = Path(str(installed.locate_file(name)))
        # `files` leaves out what is missing on Python 3.12 and later, and the record does not.
        if f"{name}," in record and (not path.exists() or sizes.get(name) not in (None, path.stat().st_size)):
            return name
    return None
