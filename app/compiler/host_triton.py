"""Compiling with the Triton of a host that has the device. All of it runs in a compile worker."""

import contextlib
import importlib
import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from ..core.chips import Chip
from ..core.errors import HostError
from ..core.results import Verdict
from .bishengir import plan_memory
from .compiled import Compiled, digest, failed
from .request import KernelRequest


def prepare_host(chip: Chip, device: int) -> None:
    """Start Triton's driver now, since within a compile its failure would pass for the config's."""
    try:
        if chip.is_ascend:
            importlib.import_module("torch_npu")
        if not (chip.is_ascend and _start_without_device(chip, device)):
            torch.get_device_module("npu" if chip.is_ascend else "cuda").set_device(device)
            _driver().get_current_target()
    except Exception as error:
        raise HostError(
            f"Triton's driver cannot start: {type(error).__name__}: {str(error)[-1500:]}\n"
            "`tiletune doctor` checks the versions and the tools that it needs"
        ) from error


def compile_on_host(request: KernelRequest, chip: Chip) -> Compiled:
    """As a launch on this host would, which also leaves the binary in Triton's cache."""
    try:
        kernel = _compile(request)
    except Exception as error:
        return failed(error, request.source)
    verdict = Verdict(code_hash=digest(kernel.kernel))
    linalg = kernel.asm.get("ttadapter")
    if linalg and (executable := _tritons_compiler()):
        # Triton discards what the compiler says about buffers, so ask the same compiler again.
        # The kernel did compile, so a failure here costs only those figures.
        with contextlib.suppress(HostError):
            planned = plan_memory(executable, linalg, chip, request.options)
            if planned.verdict.fits:
                return replace(planned, verdict=replace(planned.verdict, code_hash=verdict.code_hash))
    return Compiled(verdict, linalg or "")


def build_launcher(request: KernelRequest) -> None:
    """Put the kernel's C++ launcher in Triton's cache, or its first launch would build it on device time."""
    kernel, folder = _compile(request), Path(os.environ["TRITON_CACHE_DIR"])
    # The first build also precompiles a header for all others, which triton-ascend 3.2.0 does with no lock.
    header_is_built = folder / "launcher-header-built"
    # A kernel's configs mostly share one launcher, so one worker builds it and the others then find it.
    with FileLock(folder / f"launcher-{request.name}.lock"):
        with FileLock(folder / "launcher-header.lock"):
            if not header_is_built.exists():
                _driver().launcher_cls(kernel.src, kernel.metadata)
                header_is_built.touch()
                return
        _driver().launcher_cls(kernel.src, kernel.metadata)


def _driver() -> Any:
    return importlib.import_module("triton.runtime").driver.active


def _start_without_device(chip: Chip, device: int) -> bool:
    """A process that opens an NPU holds some of its memory, and one of its few process slots.

    A compile needs only the chip's name and core count. False if CANN does not give those unopened.
    """
    driver = _driver()
    utils = driver.utils
    try:
        if utils.npu_utils_mod.get_arch() != chip.name or not utils.npu_utils_mod.get_aicore_num():
            return False
    except Exception:
        return False
    # Triton asks for both before it compiles, and torch_npu opens the device to answer.
    driver.get_current_device = lambda: device
    driver.get_current_stream = lambda device=None: 0
    return True


def _compile(request: KernelRequest) -> Any:
    with request.applied_environment():
        arguments = request.values().values()
        return request.kernel().run(*arguments, grid=request.axes, warmup=True, **request.options)


def _tritons_compiler() -> Path | None:
    """From 3.2.1, triton-ascend prefers a compiler of its own to PATH's, and gives an environment with it."""
    utils = importlib.import_module("triton.backends.ascend.utils")
    found = getattr(utils, "_get_npucompiler_path", lambda: "bishengir-compile")()
    path = shutil.which(found[0] if isinstance(found, tuple) else found)
    return Path(path).absolute() if path else None
