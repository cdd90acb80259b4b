"""What the device worker does in a trace. Each step is one request, so a fault is known to be that step's."""

import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ....core.config import Config
from ....core.errors import DeviceError
from ....core.results import Rejection
from ... import on_device
from ...base import Subject
from ...on_device import Site
from ...worker import Device
from .kernels import trace_plan


class _Recorder:
    def __init__(self, site: Site) -> None:
        plan = trace_plan(site.chip)
        buffers = plan.allocate(str(site.device))
        self.clear_l2, self.control = (partial(launch.run, buffers, {}) for launch in plan.launches)
        self.calls: dict[tuple[Site, Subject], Callable[[], object]] = {}
        self.restorers: dict[tuple[Site, Subject], Callable[[], object]] = {}
        self.profiler: Any = None


_recorders: dict[Device, _Recorder] = {}


def begin(site: Site) -> None:
    """Everything that a trace needs apart from its subjects, which may be at several sites."""
    _recorders.clear()
    on_device.at(site).load_inputs()
    try:
        recorder = _recorders[site.device] = _Recorder(site)
        recorder.clear_l2()
        recorder.control()
        site.device.api.synchronize()
    except Exception as error:
        raise DeviceError(f"{site.device} cannot run the kernel that clears L2: {error}") from error


def rehearse(site: Site, subject: Subject) -> bool | Rejection:
    """A first call, outside the trace, takes the loading and set-up. False if there is no such call."""
    call: Callable[[], object] | None
    if isinstance(subject, Config):
        prepared = on_device.at(site).prepare(subject)
        call = prepared.run
        _recorders[site.device].restorers[site, subject] = prepared.restore
        call()
        prepared.restore()
    else:
        try:
            call = on_device.at(site).vendor_call()
        except Exception as error:
            # A refusal leaves the device whole, and so is not worth a new process.
            site.device.api.synchronize()
            return Rejection("crash", f"{type(error).__name__}: {error}")
    site.device.api.synchronize()
    if call is not None:
        _recorders[site.device].calls[site, subject] = call
    return call is not None


def start(site: Site, folder: Path, warm_up: int) -> None:
    recorder, api = _recorders[site.device], importlib.import_module("torch_npu").profiler
    recorder.profiler = api.profile(
        activities=[api.ProfilerActivity.NPU],
        # Making the handler is what sets the folder, so each trace needs a new one. Without a name, the
        # path would hold the host's, whose characters the profiler may refuse.
        on_trace_ready=api.tensorboard_trace_handler(str(folder), worker_name="tiletune"),
        experimental_config=api._ExperimentalConfig(
            profiler_level=api.ProfilerLevel.Level1, aic_metrics=api.AiCMetrics.PipeUtilization
        ),
    )
    recorder.profiler.start()
    # Inside the trace, because the chip idles while the profiler starts.
    for _ in range(warm_up):
        recorder.clear_l2()
    site.device.api.synchronize()


def control(site: Site) -> None:
    _recorders[site.device].control()
    site.device.api.synchronize()


def call(site: Site, subject: Subject) -> None:
    recorder = _recorders[site.device]
    recorder.calls[site, subject]()
    # A vendor's call may use other streams, whose kernels must not start after the marker.
    site.device.api.synchronize()
    if restore := recorder.restorers.get((site, subject)):
        restore()
    recorder.clear_l2()
    site.device.api.synchronize()


def stop(site: Site) -> None:
    """Returns when the files are written. The profiler prints its errors, and raises none."""
    if profiler := _recorders.pop(site.device).profiler:
        profiler.stop()
