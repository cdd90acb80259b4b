"""What runs in a child that holds a device, under msprof or not."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from ..core.chips import Chip
from ..core.config import Config
from ..core.results import HostTimes, Rejection
from ..core.workload import Workload
from ..operators.protocol import OnDevice, tunable_of
from .base import PROBE_WORKLOAD
from .worker import Device

# Few enough calls that the launch queue never fills and makes the host wait.
_HOST_BURST = 20
_HOST_ROUNDS = 15


@dataclass(frozen=True)
class Site:
    """A workload on a device."""

    workload: Workload
    chip: Chip
    device: Device


_kept: dict[bool, tuple[Site, OnDevice]] = {}


def at(site: Site) -> OnDevice:
    # The probe runs after each failure, and must not displace the workload that is being tuned.
    is_probe = site.workload == PROBE_WORKLOAD
    if is_probe not in _kept or _kept[is_probe][0] != site:
        _kept.pop(is_probe, None)  # Its memory is freed first.
        _kept[is_probe] = (
            site,
            tunable_of(site.workload.op).on_device(site.workload, site.chip, str(site.device)),
        )
    return _kept[is_probe][1]


def forget() -> None:
    _kept.clear()


def check(site: Site, config: Config) -> Rejection | None:
    rejection = at(site).check(config)
    site.device.api.synchronize()
    return rejection


def host_times(site: Site, config: Config) -> HostTimes:
    calls = {"ours": at(site).model_call(config)}
    _burst_us(calls["ours"], site.device)
    site.device.api.synchronize()
    try:
        if vendor := at(site).vendor_call():
            calls["vendor"] = vendor
    except Exception:
        pass  # The vendor refuses this workload, which `measure` reports. Ours is still wanted.
    rounds = [
        {name: _burst_us(call, site.device) for name, call in calls.items()} for _ in range(_HOST_ROUNDS)
    ]
    cost = {name: median(readings[name] for readings in rounds) for name in calls}
    return HostTimes(cost["ours"], cost.get("vendor"))


def release_memory(device: Device) -> None:
    """msprof needs twice its own process's memory, so an idle worker must hold none on the device."""
    for _, one in _kept.values():
        one.release()
    device.api.empty_cache()


def _burst_us(call: Callable[[], object], device: Device) -> float:
    device.api.synchronize()
    began = time.perf_counter()
    for _ in range(_HOST_BURST):
        call()
    return (time.perf_counter() - began) * 1e6 / _HOST_BURST
