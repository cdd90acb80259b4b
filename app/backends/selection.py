"""Which backend and which compiler this host gets. Importing this loads neither torch nor Triton."""

import logging
from typing import TYPE_CHECKING

from ..core.chips import OFFLINE_CHIP, chip_name, find_chip
from ..core.errors import HostError, InputError, unknown
from . import host
from .base import Backend
from .worker import KINDS, Device, Worker

if TYPE_CHECKING:
    from ..compiler.screen import Screen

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
    worker = _first_worker(wanted, device) if chosen == "auto" else open_worker(chosen, device)
    if worker is None:
        return _open_offline(wanted)
    try:
        if wanted not in (None, worker.identity.chip.name):
            raise InputError(
                f"device {device} is {worker.identity.chip.name}, not {wanted}. Leave the chip out, or "
                "use the offline backend to estimate for another Ascend chip"
            )
        return _device_backend(worker)
    except BaseException:
        worker.close()
        raise


def open_screen(chip: str | None) -> "Screen":
    """The host's own compiler for the chip that it has, and the packaged one for any other."""
    wanted = None if chip is None else chip_name(chip)
    worker = _first_worker(wanted, 0)
    if worker is None:
        _require_offline(wanted)
    else:
        worker.close()
    from ..compiler.screen import Screen

    if worker is None:
        return Screen(find_chip(wanted or OFFLINE_CHIP))
    return Screen(worker.identity.chip, host_compiler=True)


def open_worker(backend: str, device: int = 0) -> Worker:
    """The device of the `msprof` or `cuda` backend. Raises `HostError` if the host lacks it."""
    host.require(backend)
    return Worker(Device(KINDS[backend], device))


def _first_worker(wanted: str | None, device: int) -> Worker | None:
    for name, has_hardware in (("msprof", host.has_npu), ("cuda", host.has_gpu)):
        if wanted is not None and _is_gpu(wanted) != (name == "cuda"):
            continue
        try:
            worker = open_worker(name, device)
        except HostError as error:
            if has_hardware():
                _log.warning("This host's device is not used: %s", error)
            continue
        if wanted in (None, worker.identity.chip.name):
            return worker
        worker.close()
    return None


def _device_backend(worker: Worker) -> Backend:
    if worker.device.kind == "cuda":
        from .cuda import CudaBackend

        return CudaBackend(worker)
    from .msprof.backend import MsprofBackend

    return MsprofBackend(worker)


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
