"""A Triton driver that does nothing, so that the host's side of a launch runs on CPU tensors.

    driver = null_driver.install()    # before tiletune.nn, and before any kernel is launched

Triton's own `JITFunction.run` binds the arguments, works out the cache key and calls the launcher. Only
compiling, loading and launching are left out, so results hold no values. It serves triton-ascend 3.2.0 and
3.6, and upstream Triton 3.6.0, with the interpreter off.
"""

import importlib
import os
from importlib import metadata
from typing import Any

import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel

from tiletune.core.chips import OFFLINE_CHIP, Chip, cuda_chip, find_chip
from tiletune.core.triton_release import installed

CHIP = find_chip(OFFLINE_CHIP) if "ascend" in backends else cuda_chip("NVIDIA H100", 132, 50 << 20)
SOURCE = "msprof" if CHIP.is_ascend else "cuda"
"""Of the champions that a benchmark makes up."""


class NullDriver:
    def __init__(self, target: GPUTarget) -> None:
        self.target, self.launches = target, 0

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int) -> int:
        return 0

    def launch(self, *_: Any) -> None:
        self.launches += 1

    def compile(self, source: Any, *_: Any, **__: Any) -> Any:
        """Triton's own class of compiled kernel, as if it had been loaded."""
        kernel: Any = object.__new__(CompiledKernel)
        vars(kernel).update(src=source, name=source.name, module=object(), function=0, packed_metadata={})
        # From 3.6 the launcher is behind a property.
        vars(kernel).update(run=self.launch, _run=self.launch, _initialization_complete=True)
        return kernel


def install() -> NullDriver:
    """For the rest of this process."""
    assert os.environ.get("TRITON_INTERPRET") != "1", "the interpreter launches nothing"
    take_cpu_tensors(CHIP)
    driver = NullDriver(GPUTarget("npu", CHIP.name, 0) if CHIP.is_ascend else GPUTarget("cuda", 90, 32))
    vars(triton.compiler)["compile"] = driver.compile
    triton.runtime.driver.set_active(driver)
    return driver


def take_cpu_tensors(chip: Chip) -> None:
    """tiletune then takes CPU tensors for those of a device with this chip."""
    if not chip.is_ascend:
        _hide_triton_ascend()
    devices: Any = importlib.import_module("tiletune.kernels.devices")
    devices.can_run = lambda device: device.type == "cpu"
    devices.find_chip = lambda _: chip


def _hide_triton_ascend() -> None:
    """Upstream Triton comes from a folder on PYTHONPATH, behind which triton-ascend is still installed."""
    version = metadata.version

    def visible(name: str) -> str:
        if name == "triton-ascend":
            raise metadata.PackageNotFoundError(name)
        return version(name)

    vars(metadata)["version"] = visible
    installed.cache_clear()
