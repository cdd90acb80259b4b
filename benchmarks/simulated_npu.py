"""An NPU host on a virtual clock. The backends are the real ones, with simulated child processes."""

import contextlib
import csv
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch

from tiletune.backends import on_device
from tiletune.backends.base import Subject
from tiletune.backends.device import DeviceBackend
from tiletune.backends.estimating import estimate_of
from tiletune.backends.memory import room_for_reference
from tiletune.backends.msprof.op import survey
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
from tiletune.kernels.checks.verify import Reference
from tiletune.kernels.operator import Plan, load_operator
from tiletune.kernels.tensors import Tensors
from tiletune.tuner.search.space import Space

START_SECONDS = 10.0
TRACE_SECONDS = 5.0
OP_LAUNCH_SECONDS = 9.0
COMPILE_SECONDS = 3.0
COMPILE_CORES = 8
LAUNCH_SECONDS = 50e-6
"""What a launch and the wait for it cost the host."""
CONTROL_US = 30.0
_OTHER_COLUMNS = 32
"""So that a trace's file costs as much to read as a real one."""


@dataclass(frozen=True)
class Facts:
    """What is real about a workload: its compiled code, and what checking it costs this host."""

    workload: Workload
    builds: Mapping[Config, Build | Rejection]
    estimates_us: Mapping[Config, float]
    first_check_seconds: float
    check_seconds: float
    request_seconds: float


@dataclass(frozen=True)
class Noise:
    """Standard deviations, as fractions."""

    reading: float
    trace: float
    """Of a factor that all readings of one trace share."""
    model: float
    """Of true times about their estimates."""


def gather_facts(workload: Workload, screen: Screen) -> Facts:
    configs = Space(workload, screen.chip).configs
    builds = dict(zip(configs, screen.build(workload, configs), strict=True))
    estimates = {one: us for one, build in builds.items() if (us := estimate_of(build, screen.chip).time_us)}
    first, later = _check_seconds(workload, configs[0], screen.chip)
    return Facts(
        workload, builds, estimates, first, later, _request_seconds(workload, configs[0], screen.chip)
    )


def _check_seconds(workload: Workload, config: Config, chip: Chip) -> tuple[float, float]:
    """The real check, of a kernel that copies the right answer."""
    operator, answers = load_operator(workload.op), []
    for seed in (0, 1):
        inputs = {name: one.double() for name, one in operator.make_inputs(workload, seed).items()}
        answers.append(operator.reference(workload, inputs, range(workload.rows)))
    turns = iter(answers * 2)

    def answer(plan: Plan, tensors: Tensors) -> None:
        right = next(turns)
        for name in plan.outputs:
            tensors[name].copy_(right[name].view_as(tensors[name]))

    reference, seconds = Reference(workload, room_for_reference(workload)), []
    with patch.object(Plan, "run", answer), torch.no_grad():
        for _ in range(2):
            start = time.perf_counter()
            if problem := reference.verify(config, chip, "cpu"):
                raise RuntimeError(problem)
            seconds.append(time.perf_counter() - start)
    return seconds[0], seconds[1]


def _request_seconds(workload: Workload, config: Config, chip: Chip) -> float:
    """A round trip to a real child process, with a call's arguments."""
    with contextlib.closing(Child()) as child:
        child.call(len, (workload, chip, config), timeout=60)
        start = time.perf_counter()
        for _ in range(200):
            child.call(len, (workload, chip, config), timeout=60)
        return (time.perf_counter() - start) / 200


class SimulatedNpu:
    """Stands in for the device worker, the compile workers and `msprof op`, for one run on one workload.

    A config's true time is its estimate, off by a random factor that the tuner cannot know.
    """

    is_running = True

    def __init__(self, facts: Facts, chip: Chip, noise: Noise, seed: int) -> None:
        self._facts, self._chip, self._noise = facts, chip, noise
        self._random = random.Random(f"{facts.workload} {seed}")
        errors: dict[str | None, float] = {}
        self.true_us: dict[Subject, float] = {}
        for config, estimate in facts.estimates_us.items():
            code = self._verdict(config).code_hash
            self.true_us[config] = estimate * errors.setdefault(
                code, self._random.lognormvariate(0, noise.model)
            )
        self.spent: Counter[str] = Counter()
        """Virtual seconds, by what they went on."""
        self._compiled: set[str] = set()
        self._rows: list[tuple[str, int, float]] = []
        self._folder = Path()
        self._checks = 0
        self._level = 1.0

    @contextlib.contextmanager
    def backend(self, method: str) -> Iterator[DeviceBackend]:
        device, real = Device("npu", 0), time.monotonic
        identity = Identity(self._chip, Toolchain("3.2.0", "8.5.0"), "simulated")
        worker: Any = SimpleNamespace(device=device, unmasked=device, identity=identity, child=self)
        screen: Any = self
        with (
            patch.object(time, "monotonic", lambda: real() + self.spent.total()),
            patch.object(survey, "collect", self._collect),
        ):
            yield (TraceBackend if method == "trace" else OpBackend)(worker, screen=screen)

    def build(self, _: Workload, configs: Sequence[Config], __: float | None) -> list[Build | Rejection]:
        builds = [self._facts.builds[config] for config in configs]
        kernels = {one.specialisation() for build in builds if isinstance(build, list) for one, _ in build}
        self._spend("compiles", math.ceil(len(kernels - self._compiled) / COMPILE_CORES) * COMPILE_SECONDS)
        self._compiled |= kernels
        return builds

    def screen(self, workload: Workload, configs: Sequence[Config], deadline: float | None) -> list[Verdict]:
        self.build(workload, configs, deadline)
        return [self._verdict(config) for config in configs]

    def output(self) -> str:
        return ""

    def call(self, function: Callable[..., object], _: object, *args: Any, timeout: float) -> object:
        self._spend("launches", self._facts.request_seconds)
        match function:
            case on_device.check:
                self._spend(
                    "checks", self._facts.check_seconds if self._checks else self._facts.first_check_seconds
                )
                self._checks += 1
            case on_device.host_times:
                # 15 bursts of 20, of four kinds of call.
                self._spend("launches", 1200 * max(LAUNCH_SECONDS, self.true_us[args[0]] / 1e6))
                return HostTimes(1.0, 1.0)
            case recorder.rehearse:
                self._launch(*self._kernels(args[0]))
                return True
            case recorder.start:
                self._folder, self._rows = args[0], []
                self._level = self._random.lognormvariate(0, self._noise.trace)
                self._launch(*[self._marker()] * args[1])
            case recorder.control:
                self._launch((CONTROL, 1, CONTROL_US))
            case recorder.call:
                self._launch(*self._kernels(args[0]), self._marker())
            case recorder.stop:
                self._write_trace()
        return None

    def _verdict(self, config: Config) -> Verdict:
        build = self._facts.builds[config]
        return Verdict(build) if isinstance(build, Rejection) else verdict_of(build)

    def _kernels(self, subject: Subject) -> list[tuple[str, int, float]]:
        if not isinstance(subject, Config):
            return [("Vendor", self._chip.vector_cores, next(iter(self.true_us.values())))]
        build = self._facts.builds[subject]
        assert isinstance(build, list)
        return [(one.name, one.grid, self.true_us[subject] / len(build)) for one, _ in build]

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
            for name, grid, time_us in self._read(self._kernels(subject)):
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
