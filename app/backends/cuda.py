"""Times kernels on an NVIDIA GPU with device events."""

from collections.abc import Callable, Sequence
from statistics import median

import torch

from ..core.config import Config
from ..core.results import Measurement, Rejection
from ..core.workload import Workload
from . import on_device
from .base import Subject
from .device_backend import DeviceBackend
from .on_device import Site
from .registry import CUDA

_READINGS_PER_SAMPLE = 7
_FIRST_HOLD_CYCLES = 1 << 20
_LONGEST_HOLD_CYCLES = 1 << 28


class CudaBackend(DeviceBackend, spec=CUDA):
    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        samples: list[list[float]] = [[] for _ in subjects]
        ended: dict[int, Rejection | None] = {}
        with self._exclusive(deadline):
            for position, subject in [*enumerate(subjects)] * repeats:
                if position in ended:
                    continue
                result = self._attempt(_sample_us, self._site(workload), deadline, subject)
                if isinstance(result, float):
                    samples[position].append(result)
                    continue
                ended[position] = result
                if result is not None:
                    self.probe(deadline, timed=False)
        return [
            Measurement(rejection=ended[position]) if position in ended else Measurement(tuple(readings))
            for position, readings in enumerate(samples)
        ]


def _sample_us(site: Site, subject: Subject) -> float | Rejection | None:
    """In the worker. None where there is no vendor call."""
    prepared = on_device.at(site).prepare(subject) if isinstance(subject, Config) else None
    call = prepared.run if prepared else on_device.at(site).vendor_call()
    if call is None:
        return None
    # Twice the L2, in four-byte elements.
    ballast = torch.zeros(site.chip.l2_bytes // 2, dtype=torch.float32, device=str(site.device))
    call()
    site.device.api.synchronize()
    readings: list[float] = []
    hold = _FIRST_HOLD_CYCLES
    while len(readings) < _READINGS_PER_SAMPLE:
        if prepared:
            prepared.restore()
        if (reading := _reading_us(site, call, ballast, hold)) is not None:
            readings.append(reading)
        elif (hold := hold * 4) > _LONGEST_HOLD_CYCLES:
            return Rejection(
                "measurement_error", "the call waits for the device, so its time includes the host's"
            )
    return float(median(readings))


def _reading_us(site: Site, call: Callable[[], object], ballast: torch.Tensor, hold: int) -> float | None:
    """One time on a cold L2, or None if the device got to the call before the host had queued all of it."""
    cuda = site.device.api
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    cuda._sleep(hold)
    # Reading leaves clean lines. Writing would leave dirty ones for the kernel to write back.
    ballast.sum()
    start.record()
    call()
    end.record()
    overtaken = start.query()
    cuda.synchronize()
    return None if overtaken else float(start.elapsed_time(end)) * 1000
