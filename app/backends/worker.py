"""The child process that holds a device, so that a kernel's fault never reaches the tuner."""

import importlib
import os
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.chips import Chip, cuda_chip, npu_chip
from ..core.errors import DeviceError, HostError, InputError
from ..core.target import Toolchain
from ..isolation import START_SECONDS, Child, ChildCrash, ChildFailure, ChildTimeout
from .numbering import VISIBLE_NPUS, npu_name, unmasked_npu
from .registry import Kind

CHILD_FAULTS = (ChildCrash, ChildFailure, ChildTimeout)
# A shell that was set up for the offline backend must not make a device run interpreted.
# Nor may its calls be served tuned configs, or be counted as demand.
CHILD_ENVIRONMENT = {
    "TRITON_INTERPRET": "0",
    "TILETUNE_URL": "",
    "TILETUNE_SNAPSHOT": "",
    "TILETUNE_CHIP": "",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True)
class Device:
    kind: Kind
    index: int

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}"

    @property
    def api(self) -> Any:
        """`torch.npu` or `torch.cuda`. For children only."""
        return getattr(importlib.import_module("torch"), self.kind)


@dataclass(frozen=True)
class Identity:
    chip: Chip
    toolchain: Toolchain
    serial: str
    """The same in every process of the host, however each numbers its devices."""


class DeviceProcess:
    """Opening one proves that the device answers. This process loads neither torch nor Triton for it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.unmasked = Device("npu", unmasked_npu(device.index)) if device.kind == "npu" else device
        """What children call the device. Profiling is listed as unsupported under the NPUs' mask."""
        self.seen = self.unmasked
        """What `child` and `untraced` call it. A user's program may have a mask."""
        self.child = self._new_child()
        self.untraced = self.child
        """A process in which no trace has run, or ever will."""
        try:
            self.identity = self.child.call(identify, self.unmasked, timeout=START_SECONDS)
        except BaseException as error:
            self.close()
            if isinstance(error, CHILD_FAULTS):
                raise DeviceError(f"{device} does not answer: {error}") from error
            raise

    def allow_traces(self) -> None:
        """After one trace, Triton's launchers report to the profiler for good, which slows only our calls.

        So host times get a second process. It starts now, so that it is ready by the end of a search.
        """
        if self.untraced is self.child:
            self.untraced = self._new_child()
            self.untraced.start()

    def close(self) -> None:
        self.child.close()
        self.untraced.close()

    def _new_child(self) -> Child:
        return Child(partial(attach, self.unmasked), CHILD_ENVIRONMENT)


def attach(device: Device) -> None:
    """In a child: do the slow imports and make `device` the current one."""
    os.environ.pop(VISIBLE_NPUS, None)
    select(device)


def select(device: Device) -> None:
    """`attach`, for a process that keeps its mask."""
    try:
        for module in ("torch", "torch_npu", "triton") if device.kind == "npu" else ("torch", "triton"):
            importlib.import_module(module)
    except Exception as error:
        raise HostError(f"{module} cannot be imported: {type(error).__name__}: {error}") from error
    count = device.api.device_count() if device.api.is_available() else 0
    if count == 0:
        raise DeviceError(
            f"torch finds no {device.kind} device. Check the driver, that this build of torch supports it, "
            "and in a container that the device nodes are passed in"
        )
    if device.index >= count:
        raise InputError(f"there is no device {device.index}: this host has {count}, numbered from 0")
    device.api.set_device(device.index)
    from ..compiler.screen import host_toolchain, triton_cache_env

    # The compile screen's cache, so that no device time goes on compiling.
    os.environ.update(triton_cache_env(host_toolchain(device.kind == "npu")))


def identify(device: Device) -> Identity:
    from ..compiler.screen import host_toolchain

    toolchain = host_toolchain(device.kind == "npu")
    found = device.api.get_device_properties(device.index)
    if device.kind == "cuda":
        # Kilohertz, bits, and two transfers a cycle. Older releases of torch report neither.
        clock, bus = getattr(found, "memory_clock_rate", 0), getattr(found, "memory_bus_width", 0)
        chip = cuda_chip(
            found.name, found.multi_processor_count, found.L2_cache_size, clock * bus * 250 or None
        )
        return Identity(chip, toolchain, f"cuda-{found.uuid}")
    try:
        chip = npu_chip(found.name, found)
    except InputError as error:
        raise HostError(f"{device} is not a chip that tiletune supports: {error}") from error
    return Identity(chip, toolchain, npu_name(device.index))
