"""A Triton driver that does nothing, so that the host's side of a launch runs on CPU tensors.

    driver = null_driver.install()    # before tiletune.nn, and before any kernel is launched

Triton's own `JITFunction.run` binds the arguments, works out the cache key and calls the launcher. Only
compiling, loading and launching are left out, so results hold no values. It serves triton-ascend 3.2.0 and
Triton 3.6.0, with the interpreter off.
"""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import triton
from triton.backends import backends
from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel

from tiletune.core.chips import OFFLINE_CHIP, cuda_chip


@dataclass(frozen=True)
class Launched:
    """What the C launcher would have been given."""

    kernel: Any
    grid: tuple[int, ...]
    stream: int
    arguments: tuple[Any, ...]


class NullDriver:
    def __init__(self, target: GPUTarget) -> None:
        self.target, self.device, self.stream = target, 0, 0
        self.launches: list[Launched] | None = None

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> int:
        return self.device

    def get_current_stream(self, device: int) -> int:
        return self.stream

    @contextmanager
    def watching(self) -> Iterator[list[Launched]]:
        """Collects the launches, and calls Triton's launch hooks as the C launcher does."""
        self.launches = []
        try:
            yield self.launches
        finally:
            self.launches = None

    def compile(self, source: Any, target: Any = None, options: Any = None, **_: Any) -> Any:
        """Triton's own class of compiled kernel, as if it had been loaded."""
        kernel: Any = object.__new__(CompiledKernel)

        def launcher(*given: Any) -> None:
            if self.launches is not None:
                metadata, *hooks = given[6:9]
                self.launches.append(Launched(given[4], given[:3], given[3], given[9:]))
                for hook in hooks:
                    if hook is not None:
                        hook(metadata)

        # Triton 3.6.0 keeps the launcher behind a property.
        vars(kernel).update(run=launcher, _run=launcher, module=object(), function=kernel, packed_metadata={})
        vars(kernel).update(src=source, name=source.name, options=options)
        return kernel


def install() -> NullDriver:
    """For the rest of this process. tiletune then takes CPU tensors for those of a device."""
    assert os.environ.get("TRITON_INTERPRET") != "1", "the interpreter launches nothing"
    devices: Any = importlib.import_module("tiletune.kernels.devices")
    devices.can_run = lambda device: device.type == "cpu"
    if "ascend" in backends:
        driver = NullDriver(GPUTarget("npu", OFFLINE_CHIP, 0))
    else:
        driver = NullDriver(GPUTarget("cuda", 90, 32))
        devices.find_chip = lambda _: cuda_chip("NVIDIA H100", 132, 50 << 20)
    vars(triton.compiler)["compile"] = driver.compile
    triton.runtime.driver.set_active(driver)
    return driver
