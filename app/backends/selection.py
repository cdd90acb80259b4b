"""Which backend and which compiler this host gets. Importing this loads neither torch nor Triton."""

import logging
from typing import TYPE_CHECKING

from ..core.chips import OFFLINE_CHIP, chip_name, find_chip
from ..core.errors import HostError, InputError, unknown
from . import host
from .base import Backend

if TYPE_CHECKING:
    from ..compiler.screen import Screen
    from .device import DeviceBackend

BACKENDS = ("auto", "msprof", "cuda", "offline")

_log = logging.getLogger(__name__)


def open_backend(name: str, chip: str | None = None, device: int = 0) -> Backend:
    """`auto` takes the first backend that the host supports. One asked for by name never falls back."""
    chosen = name.strip().lower()
    if chosen not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    if device < 0:
        raise InputError(f"the device number must be 0 or more, not {device}")
    wanted = None if chip is None else chip_name(chip)
    if chosen == "offline":
        return _open_offline(wanted)
    if chosen == "auto":
        return _first_device(wanted, device) or _open_offline(wanted)
    backend = _open_device(chosen, device)
    if wanted not in (None, backend.chip.name):
        backend.close()
        raise InputError(
            f"device {device} is {backend.chip.name}, not {wanted}. Leave the chip out, or "
            "use the offline backend to estimate for another Ascend chip"
        )
    return backend


def open_screen(chip: str | None) -> "Screen":
    """The host's own compiler for the chip that it has, and the packaged one for any other."""
    wanted = None if chip is None else chip_name(chip)
    backend = _first_device(wanted, 0)
    if backend is None:
        _require_offline(wanted)
    else:
        backend.close()
    from ..compiler.screen import Screen

    if backend is None:
        return Screen(find_chip(wanted or OFFLINE_CHIP))
    return Screen(backend.chip, host_compiler=True)


def _first_device(wanted: str | None, device: int) -> "DeviceBackend | None":
    for name, has_hardware in (("msprof", host.has_npu), ("cuda", host.has_gpu)):
        if wanted is not None and _is_gpu(wanted) != (name == "cuda"):
            continue
        try:
            backend = _open_device(name, device)
        except HostError as error:
            if has_hardware():
                _log.warning("This host has a device, but %s", error)
            continue
        if wanted in (None, backend.chip.name):
            return backend
        backend.close()
    return None


def _open_device(name: str, device: int) -> "DeviceBackend":
    host.require(name)
    if name == "cuda":
        from .cuda import CudaBackend

        return CudaBackend(device)
    from .msprof import MsprofBackend

    return MsprofBackend(device)


def _open_offline(wanted: str | None) -> Backend:
    _require_offline(wanted)
    from .offline import OfflineBackend

    return OfflineBackend(find_chip(wanted or OFFLINE_CHIP))


def _require_offline(wanted: str | None) -> None:
    if wanted is not None and _is_gpu(wanted):
        raise InputError(f"{wanted} needs the cuda backend on that GPU: only Ascend chips work offline")
    host.require("offline")


def _is_gpu(chip: str) -> bool:
    return chip.startswith("NVIDIA")
