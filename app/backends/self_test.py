"""Tries a backend on this host, from its needs to a timed kernel and a launch of each operator."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, pstdev
from typing import Any

from ..core.catalogue import BUILTIN_SPECS
from ..core.config import Config
from ..core.errors import HostError, InputError, TiletuneError, describe_error
from ..core.results import Rejection, timed_by
from ..core.workload import Workload
from .base import PROBE_WORKLOAD, Backend
from .host import Finding
from .registry import SPECS, BackendSpec
from .selection import open_backend, with_method

AGREEMENT = 0.15
"""How far the methods may differ, beyond what the scatter of their readings explains."""
_STANDARD_ERRORS = 3
_SECONDS = 600.0
_OPERATOR_FIX = (
    "the other operators can be tuned and called. To report this one, attach the file that "
    "`tiletune doctor --bundle report.zip` writes"
)


@dataclass(frozen=True)
class Comparison:
    """The same configs, timed by each method of a backend."""

    workload: Workload
    configs: Sequence[Config]
    samples_us: Mapping[str, Sequence[Sequence[float]]]
    """By method, then by config."""
    errors: Mapping[str, str]

    @property
    def times_us(self) -> dict[str, list[float]]:
        return {method: [*map(median, samples)] for method, samples in self.samples_us.items()}

    @property
    def limit(self) -> float:
        series = [[*map(math.log, one)] for samples in self.samples_us.values() for one in samples]
        noise = median(map(pstdev, series))
        return AGREEMENT + _STANDARD_ERRORS * noise / math.sqrt(min(map(len, series)))

    @property
    def gap(self) -> float | None:
        """The most by which two methods differ on a config, as a fraction."""
        if self.errors:
            return None
        return float(max(max(times) / min(times) for times in zip(*self.times_us.values(), strict=True))) - 1

    def to_json(self) -> dict[str, Any]:
        agree = None if self.gap is None else self.gap <= self.limit
        verdict = "The methods were not compared"
        if self.gap is not None:
            verdict = f"The methods {'agree' if agree else 'disagree'}: they differ by up to {self.gap:.0%}"
        details = [
            f"{name}: {', '.join(f'{us:.2f}' for us in times)} us" for name, times in self.times_us.items()
        ]
        details += [f"{name} failed: {error}" for name, error in self.errors.items()]
        return {
            "workload": self.workload.key,
            "configs": [dict(config) for config in self.configs],
            "times_us": self.times_us,
            "errors": self.errors,
            "agree": agree,
            "summary": f"{verdict} on {len(self.configs)} configs of {self.workload} ({'; '.join(details)}).",
        }


@dataclass
class Examination:
    spec: BackendSpec
    findings: list[Finding]
    chip: str | None = None
    comparison: Comparison | None = None
    operators: list[Finding] = field(default_factory=list)
    """One for each built-in operator that was tried. The backend is usable even where some fail."""


def examine(spec: BackendSpec, device: int, keep_in: Path | None) -> Examination:
    """With `keep_in`, the profiler's files are kept there, and the backend's methods are compared."""
    result = Examination(spec, list(spec.needs()))
    if not all(finding.ok for finding in result.findings):
        return result
    try:
        with open_backend(spec.name, device=device, method=spec.method) as backend:
            result.chip, backend.keep_in = backend.chip.name, keep_in
            if backend.chip.assumed:
                result.findings.append(Finding("chip", backend.chip.assumed))
            try:
                result.findings.append(Finding("trial", _trial(backend)))
                if spec.device:
                    result.operators.extend(_launch_operators(backend))
            finally:
                # Most of all after a failure, since the other method may work.
                if keep_in and spec.method:
                    result.comparison = _compare_methods(backend)
    except InputError as error:
        result.findings.append(Finding("trial", str(error), "choose another --device"))
    except Exception as error:  # A broken installation fails in any way it likes.
        result.findings.append(Finding("trial", describe_error(error), spec.fix))
    return result


def _trial(backend: Backend) -> str:
    ((time_us,),) = _samples(backend, PROBE_WORKLOAD, [backend.default(PROBE_WORKLOAD)], 1)
    return (
        f"{PROBE_WORKLOAD} compiled for {backend.chip.name}, matched its reference and took "
        f"{time_us:.2f} us (source: {timed_by(backend.source, backend.method)})"
    )


def _launch_operators(backend: Backend) -> Iterator[Finding]:
    for spec in BUILTIN_SPECS:
        workload = Workload.create(spec.name, spec.dtypes[0], PROBE_WORKLOAD.shape)
        if fault := _fault_of(backend, workload):
            yield Finding(spec.name, f"{workload} fails: {fault}", _OPERATOR_FIX)
        else:
            yield Finding(spec.name, f"{workload} compiled, ran and matched its reference")


def _fault_of(backend: Backend, workload: Workload) -> Rejection | None:
    configs, deadline = [backend.default(workload)], time.monotonic() + _SECONDS
    (verdict,) = backend.screen(workload, configs, deadline)
    return verdict.rejection or backend.check(workload, configs, deadline)[0]


def _compare_methods(backend: Backend) -> Comparison:
    workload = Workload.create("rms_norm", "fp16", (256, 4096))
    default = backend.default(workload)
    # Far enough apart in time that a reading given to the wrong config would show.
    narrow = default.replace(variant="column_loop", BT=8, BLOCK_N=128)
    configs = [default, narrow.replace(BT=4, BLOCK_N=1024), narrow]
    times, errors = {}, {}
    for method in (spec.method for spec in SPECS if spec.name == backend.name and spec.method):
        timer = with_method(backend, method)
        timer.keep_in = backend.keep_in
        try:
            times[str(method)] = _samples(timer, workload, configs, timer.spec.repeats.heat)
        except TiletuneError as error:
            errors[str(method)] = str(error)
    return Comparison(workload, configs, times, errors)


def _samples(
    backend: Backend, workload: Workload, configs: Sequence[Config], repeats: int
) -> list[tuple[float, ...]]:
    deadline = time.monotonic() + _SECONDS
    for config, verdict in zip(configs, backend.screen(workload, configs, deadline), strict=True):
        if verdict.rejection:
            raise HostError(f"{workload} does not compile with {config.key}: {verdict.rejection}")
    return [one.samples_us for one in backend.run_or_raise(workload, configs, repeats, deadline)]
