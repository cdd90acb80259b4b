"""An NPU host on a virtual clock. The backends are the real ones, with simulated child processes."""

import contextlib
import csv
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

import torch

from tiletune.backends import on_device
from tiletune.backends.base import Subject
from tiletune.backends.device_backend import DeviceBackend
from tiletune.backends.estimating import estimate_of
from tiletune.backends.msprof.op import sampling
from tiletune.backends.msprof.op.backend import OpBackend
from tiletune.backends.msprof.op.collection import Collection, Settings
from tiletune.backends.msprof.op.journal import Job, Journal, Launched
from tiletune.backends.msprof.output import Reading
from tiletune.backends.msprof.pipes import PIPE_COLUMNS
from tiletune.backends.msprof.trace import recorder
from tiletune.backends.msprof.trace.backend import TraceBackend
from tiletune.backends.msprof.trace.rows import CONTROL, MARKER
from tiletune.backends.worker import Device, Identity
from tiletune.compiler.screen import Build, Screen, verdict_of
from tiletune.core.chips import Chip
from tiletune.core.config import Config
from tiletune.core.results import HostTimes, Rejection, Verdict
from tiletune.core.target import Toolchain
from tiletune.core.workload import Workload
from tiletune.isolation import Child
from tiletune.kernels.built_in import kept_reference
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tensors import Tensors
from tiletune.operators.plan import Plan

START_SECONDS = 10.0
TRACE_SECONDS = 5.0
OP_LAUNCH_SECONDS = 9.0
COMPILE_SECONDS = 3.0
COMPILE_CORES = 8
LAUNCH_SECONDS = 50e-6
"""What a launch and the wait for it cost the host."""
CONTROL_US = 30.0
_MOST_CHECKED = 1 << 24
"""Elements. The cost of checking a range's larger row counts is extrapolated."""
_OTHER_COLUMNS = 32
"""So that a trace's file costs as much to read as a real one."""


class HostWork(NamedTuple):
    """The seconds that this host takes for one workload's test data."""

    first_check: float
    later_check: float
    inputs: float


class Facts:
    """What is real about a family of workloads: its compiled code, and what checking it costs this host."""

    def __init__(self, group: Sequence[Workload], screen: Screen) -> None:
        self.group, self._screen = group, screen
        self._builds: dict[tuple[Workload, Config], Build | Rejection] = {}
        self.estimate_us = cache(
            lambda *key: estimate_of(self.builds(key[0], key[1:])[0], screen.chip).time_us
        )
        small = [one for one in group if one.rows * one.width <= _MOST_CHECKED] or group
        self._checked = {one.rows: _host_work(one, screen.chip) for one in {small[0], small[-1]}}
        default = load_operator(group[0].op).default(group[0], screen.chip)
        self.request_seconds = _request_seconds(group[0], default, screen.chip)

    def builds(self, workload: Workload, configs: Sequence[Config]) -> list[Build | Rejection]:
        new = [one for one in configs if (workload, one) not in self._builds]
        self._builds.update(
            zip([(workload, one) for one in new], self._screen.build(workload, new), strict=True)
        )
        return [self._builds[workload, one] for one in configs]

    def host_work(self, rows: int) -> HostWork:
        """On the line through the two row counts at which it was measured."""
        low, high = min(self._checked), max(self._checked)
        part = (rows - low) / max(high - low, 1)
        ends = zip(self._checked[low], self._checked[high], strict=True)
        return HostWork(*(first + part * max(last - first, 0) for first, last in ends))


@dataclass(frozen=True)
class Noise:
    """Standard deviations, as fractions."""

    reading: float
    trace: float
    """Of a factor that all readings of one trace share."""
    model: float
    """Of true times about their estimates."""


def _host_work(workload: Workload, chip: Chip) -> HostWork:
    """The real check, of a kernel that copies the right answer."""
    operator, answers = load_operator(workload.op), []
    config, start = operator.default(workload, chip), time.perf_counter()
    operator.make_inputs(workload, 0)
    input_seconds = time.perf_counter() - start
    for seed in (0, 1):
        inputs = {name: one.double() for name, one in operator.make_inputs(workload, seed).items()}
        answers.append(operator.reference(workload, inputs, range(workload.rows)))
    turns = iter(answers * 2)

    def answer(plan: Plan, tensors: Tensors) -> None:
        right = next(turns)
        for name in plan.outputs:
            tensors[name].copy_(right[name].view_as(tensors[name]))

    reference, seconds = kept_reference(workload), []
    with patch.object(Plan, "run", answer), torch.no_grad():
        for _ in range(2):
            start = time.perf_counter()
            if problem := reference.verify(config, chip, "cpu"):
                raise RuntimeError(problem)
            seconds.append(time.perf_counter() - start)
    return HostWork(seconds[0], seconds[1], input_seconds)


def _request_seconds(workload: Workload, config: Config, chip: Chip) -> float:
    """A round trip to a real child process, with a call's arguments."""
    with contextlib.closing(Child()) as child:
        child.call(len, (workload, chip, config), timeout=60)
        start = time.perf_counter()
        for _ in range(200):
            child.call(len, (workload, chip, config), timeout=60)
        return (time.perf_counter() - start) / 200


class SimulatedNpu:
    """Stands in for the device worker, the compile workers and `msprof op`, for one run on one family.

    A config's true time is its estimate, off by a random factor of its code, which the tuner cannot know.
    """

    is_running = True

    def __init__(self, facts: Facts, chip: Chip, noise: Noise, seed: int) -> None:
        self._facts, self._chip, self._noise = facts, chip, noise
        self._seed = f"{facts.group[0]} {seed}"
        self._random = random.Random(self._seed)
        self.spent: Counter[str] = Counter()
        """Virtual seconds, by what they went on."""
        self._compiled: set[str] = set()
        self._rows: list[tuple[str, int, float]] = []
        self._calls: dict[tuple[Workload, Subject], list[tuple[str, int, float]]] = {}
        self._folder = Path()
        self._kept: Workload | None = None
        """Whose inputs the worker holds."""
        self._has_reference = False
        self._paused = 0.0
        self._level = 1.0

    @contextlib.contextmanager
    def backend(self, method: str) -> Iterator[DeviceBackend]:
        device, real = Device("npu", 0), time.monotonic
        identity = Identity(self._chip, Toolchain("3.2.0", "8.5.0"), "simulated")
        worker: Any = SimpleNamespace(
            device=device, unmasked=device, identity=identity, child=self, untraced=self
        )
        untraced = SimpleNamespace(is_running=True, call=self._call_untraced)
        worker.allow_traces = lambda: setattr(worker, "untraced", untraced)
        screen: Any = self
        with (
            patch.object(time, "monotonic", lambda: real() - self._paused + self.spent.total()),
            patch.object(sampling, "collect", self._collect),
        ):
            yield (TraceBackend if method == "trace" else OpBackend)(worker, screen=screen)

    def true_us(self, workload: Workload, config: Config) -> float:
        """Infinite for a config that does not compile."""
        with self._off_the_clock():
            build, estimate = (
                self._facts.builds(workload, [config])[0],
                self._facts.estimate_us(workload, config),
            )
        if isinstance(build, Rejection) or not estimate:
            return math.inf
        code = [
            (one.verdict.code_hash, math.ceil(call.grid / self._chip.vector_cores)) for call, one in build
        ]
        return float(estimate * random.Random(f"{self._seed} {code}").lognormvariate(0, self._noise.model))

    def build(
        self, workload: Workload, configs: Sequence[Config], _: float | None
    ) -> list[Build | Rejection]:
        with self._off_the_clock():
            builds = self._facts.builds(workload, configs)
        kernels = {one.specialisation() for build in builds if isinstance(build, list) for one, _ in build}
        self._spend("compiles", math.ceil(len(kernels - self._compiled) / COMPILE_CORES) * COMPILE_SECONDS)
        self._compiled |= kernels
        return builds

    def screen(self, workload: Workload, configs: Sequence[Config], deadline: float | None) -> list[Verdict]:
        builds = self.build(workload, configs, deadline)
        return [Verdict(build) if isinstance(build, Rejection) else verdict_of(build) for build in builds]

    def output(self) -> str:
        return ""

    def call(self, function: Callable[..., object], site: Any, *args: Any, timeout: float) -> object:
        self._spend("launches", self._facts.request_seconds)
        match function:
            case on_device.check:
                work = self._facts.host_work(site.workload.rows)
                again = self._kept == site.workload and self._has_reference
                self._spend("checks", work.later_check if again else work.first_check)
                self._kept, self._has_reference = site.workload, True
            case on_device.host_times:
                self._make_inputs(site.workload)
                return self._host_times(site.workload, args[0])
            case recorder.rehearse:
                self._make_inputs(site.workload)
                self._launch(*self._kernels(site.workload, args[0]))
                return True
            case recorder.start:
                self._folder, self._rows = args[0], []
                self._level = self._random.lognormvariate(0, self._noise.trace)
                self._launch(*[self._marker()] * args[1])
            case recorder.control:
                self._launch((CONTROL, 1, CONTROL_US))
            case recorder.call:
                self._launch(*self._kernels(site.workload, args[0]), self._marker())
            case recorder.stop:
                self._write_trace()
        return None

    def _call_untraced(
        self, function: Callable[..., object], site: Any, *args: Any, timeout: float
    ) -> object:
        """The process for host times starts beside the compile workers, and makes inputs of its own."""
        self._spend("launches", self._facts.request_seconds)
        if function is not on_device.host_times:
            return None
        self._spend("checks", self._facts.host_work(site.workload.rows).inputs)
        return self._host_times(site.workload, args[0])

    def _host_times(self, workload: Workload, config: Config) -> HostTimes:
        # 15 bursts of 20, of four kinds of call.
        self._spend("launches", 1200 * max(LAUNCH_SECONDS, self.true_us(workload, config) / 1e6))
        return HostTimes(1.0, 1.0)

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """For the simulation's own work, such as the real compiles behind the simulated ones."""
        start = time.perf_counter()
        yield
        self._paused += time.perf_counter() - start

    def _make_inputs(self, workload: Workload) -> None:
        if self._kept != workload:
            self._spend("checks", self._facts.host_work(workload.rows).inputs)
            self._kept, self._has_reference = workload, False

    def _kernels(self, workload: Workload, subject: Subject) -> list[tuple[str, int, float]]:
        if (workload, subject) not in self._calls:
            default = load_operator(workload.op).default(workload, self._chip)
            kernels = [("Vendor", self._chip.vector_cores, self.true_us(workload, default))]
            if isinstance(subject, Config):
                [build] = self.build(workload, [subject], None)
                assert isinstance(build, list)
                kernels = [
                    (one.name, one.grid, self.true_us(workload, subject) / len(build)) for one, _ in build
                ]
            self._calls[workload, subject] = kernels
        return self._calls[workload, subject]

    def _marker(self) -> tuple[str, int, float]:
        return MARKER, self._chip.vector_cores, 2e6 * self._chip.l2_bytes / (self._chip.bandwidth or 1e12)

    def _launch(self, *kernels: tuple[str, int, float]) -> None:
        self._rows += self._read(kernels)
        self._spend("launches", sum(LAUNCH_SECONDS + time_us / 1e6 for _, _, time_us in kernels))

    def _read(self, kernels: Sequence[tuple[str, int, float]]) -> list[tuple[str, int, float]]:
        """One draw for all of a call's kernels, so that their sum is as noisy as a single one."""
        factor = self._level * self._random.lognormvariate(0, self._noise.reading)
        return [(name, grid, time_us * factor) for name, grid, time_us in kernels]

    def _write_trace(self) -> None:
        self._spend("profiler", TRACE_SECONDS)
        folder = self._folder / "simulated_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
        folder.mkdir(parents=True)
        with (folder / "kernel_details.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(
                [
                    "Start Time(us)",
                    "Name",
                    "Block Dim",
                    "Duration(us)",
                    *PIPE_COLUMNS,
                    *map(str, range(_OTHER_COLUMNS)),
                ]
            )
            writer.writerows(
                (index, *row, *[0.125] * (len(PIPE_COLUMNS) + _OTHER_COLUMNS))
                for index, row in enumerate(self._rows)
            )

    @contextlib.contextmanager
    def _collect(self, job: Job, settings: Settings, deadline: float | None) -> Iterator[Collection]:
        journal, readings, counts = Journal(done=True), [], Counter[str]()
        for call, subject in enumerate(job.calls):
            for name, grid, time_us in self._read(self._kernels(job.workload, subject)):
                readings.append(Reading(name, counts[name], 0, time_us, block_dim=grid, pipes={"mte2": 0.9}))
                counts[name] += 1
                if isinstance(subject, Config):
                    journal.launches.append(Launched(call, name, grid, subject.key))
            journal.completed.append(call)
        seconds = START_SECONDS + OP_LAUNCH_SECONDS * len(readings)
        self._spend("profiler", seconds)
        yield Collection(journal, readings, "", seconds, None)

    def _spend(self, purpose: str, seconds: float) -> None:
        self.spent.update({purpose: seconds})
