"""Which backend and which compiler this host gets. Importing this loads neither torch nor Triton."""

import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from ..core.chips import OFFLINE_CHIP, chip_name, find_chip
from ..core.errors import HostError, InputError, unknown
from ..core.target import release
from .base import Backend
from .registry import NAMES, OFFLINE, BackendSpec, find_backend, find_method
from .worker import Device, DeviceProcess, Identity

if TYPE_CHECKING:
    from ..compiler.screen import Screen

BACKENDS = ("auto", *NAMES)

_log = logging.getLogger(__name__)


def open_backend(
    name: str, chip: str | None = None, device: int = 0, method: str | None = None, cann: str | None = None
) -> Backend:
    """`auto` takes the first backend that the host supports. One asked for by name or by method never
    falls back."""
    chosen = name.strip().lower()
    if chosen not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    if device < 0:
        raise InputError(f"the device number must be 0 or more, not {device}")
    wanted = None if chip is None else chip_name(chip)
    if chosen == "auto" and method is None:
        spec, worker = _first_worker(wanted, device)
    else:
        spec = find_method(method or "") if chosen == "auto" else find_backend(chosen, method)
        worker = _open_worker(spec, device)
    if worker is None:
        _require_offline(wanted)
        return _implementation(spec)(find_chip(wanted or OFFLINE_CHIP), cann=cann)
    try:
        if wanted not in (None, worker.identity.chip.name):
            raise InputError(
                f"device {device} is {worker.identity.chip.name}, not {wanted}. Leave the chip out, or "
                "use the offline backend to estimate for another Ascend chip"
            )
        _ensure_host_has(cann, worker.identity)
        return _implementation(spec)(worker)
    except BaseException:
        worker.close()
        raise


def with_method(backend: Backend, method: str | None) -> Backend:
    """The same device and child processes, timed by that method. Only `backend` need be closed."""
    from .device_backend import DeviceBackend

    if method in (None, backend.method) or not isinstance(backend, DeviceBackend):
        return backend
    return backend.lend_to(_implementation(find_backend(backend.name, method)))


def open_screen(chip: str | None, cann: str | None = None) -> "Screen":
    """The host's own compiler for the chip that it has, and the packaged one for any other.

    That one judges as the release that `cann` names, or else as every supported release.
    """
    wanted = None if chip is None else chip_name(chip)
    _, worker = _first_worker(wanted, 0)
    if worker is not None:
        worker.close()
        _ensure_host_has(cann, worker.identity)
        from .device_backend import DeviceScreen

        return DeviceScreen(worker.identity)
    _require_offline(wanted)
    from ..compiler.screen import Screen

    return Screen(find_chip(wanted or OFFLINE_CHIP), cann=cann, every_cann=True)


def _ensure_host_has(cann: str | None, device: Identity) -> None:
    if cann is None:
        return
    from ..compiler.cann import cann_release

    if release(cann_release(cann)) != release(device.toolchain.cann or "")[:2]:
        raise InputError(
            f"this host compiles for its {device.chip.name} with {device.toolchain}, so it cannot judge as "
            f"CANN {cann.strip()}. Leave --cann out, or work offline"
        )


def _open_worker(spec: BackendSpec, device: int) -> DeviceProcess | None:
    """None for a backend that uses no device. Raises `HostError` if the host lacks it."""
    if spec.device is None:
        return None
    spec.require()
    return DeviceProcess(Device(spec.device.kind, device))


def _first_worker(wanted: str | None, device: int) -> tuple[BackendSpec, DeviceProcess | None]:
    for spec in map(find_backend, NAMES):
        if spec.device is None or (wanted is not None and not spec.serves(wanted)):
            continue
        try:
            worker = _open_worker(spec, device)
        except HostError as error:
            if spec.device.is_present():
                _log.warning("This host's device is not used: %s", error)
            continue
        assert worker is not None
        if wanted in (None, worker.identity.chip.name):
            return spec, worker
        worker.close()
    return OFFLINE, None


def _implementation(spec: BackendSpec) -> Callable[..., Backend]:
    module, _, name = spec.implementation.partition(":")
    return cast("type[Backend]", getattr(importlib.import_module(f"{__package__}.{module}"), name))


def _require_offline(wanted: str | None) -> None:
    if wanted is not None and not OFFLINE.serves(wanted):
        raise InputError(f"{wanted} needs the cuda backend on that GPU: only Ascend chips work offline")
    OFFLINE.require()
