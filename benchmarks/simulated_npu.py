"""An NPU host on a virtual clock. The backends are the real ones, with simulated child processes."""

import contextlib
import csv
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from host_facts import Facts

from tiletune.backends import in_program, on_device
from tiletune.backends.base import VENDOR, Jobs, Subject
from tiletune.backends.device_backend import DeviceBackend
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
from tiletune.compiler.screen import Build, verdict_of
from tiletune.core.chips import Chip
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.results import HostTimes, Rejection, Verdict
from tiletune.core.target import Toolchain
from tiletune.core.workload import Workload
from tiletune.launchers import operator as launchers
from tiletune.launchers.checking.verdict import watch_in_interpreter
from tiletune.launchers.programs.stopped import StoppedProgram
from tiletune.operators.protocol import tunable_of

START_SECONDS = 10.0
TRACE_SECONDS = 5.0
OP_LAUNCH_SECONDS = 9.0
COMPILE_SECONDS = 3.0
HOST_CORES = 8
SHARED_CORES = 2
"""What the profiler's parser, or an output check, keeps busy. Beside compiles, all share the host's cores."""
PROGRAM_SECONDS = 30.0
"""For a user's program to come to its call, each time that it is started again."""
LAUNCH_SECONDS = 50e-6
"""What a launch and the wait for it cost the host."""
CONTROL_US = 30.0
_OTHER_COLUMNS = 32
"""So that a trace's file costs as much to read as a real one."""


@dataclass(frozen=True)
class Noise:
    """Standard deviations, as fractions."""

    reading: float
    trace: float
    """Of a factor that all readings of one trace share."""
    model: float
    """Of true times about their estimates."""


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
        self._rounds: list[tuple[int, float]] = []
        """Of the compiles under way: how many run together, and the seconds that they still need."""
        self._is_paused = False

    @contextlib.contextmanager
    def backend(self, method: str) -> Iterator[DeviceBackend]:
        device, identity = Device("npu", 0), Identity(self._chip, Toolchain("3.2.0", "8.5.0"), "simulated")
        worker: Any = SimpleNamespace(device=device, unmasked=device, seen=device, identity=identity)
        worker.child, worker.untraced, worker.close = self, self, self.close
        untraced = SimpleNamespace(is_running=True, call=self.call)
        worker.allow_traces = lambda: setattr(worker, "untraced", untraced)
        screen: Any = self
        self._method = method
        launchers._known.cache_clear()
        with (
            patch.object(time, "monotonic", lambda: time.process_time() - self._paused + self.spent.total()),
            patch.object(sampling, "collect", self._collect),
            patch.object(in_program, "ProgramChild", self._program),
            (TraceBackend if method == "trace" else OpBackend)(worker, screen=screen) as backend,
            contextlib.ExitStack() as stack,
        ):
            if self._facts.is_launcher:
                program = StoppedProgram("", {}, PROGRAM_SECONDS, None, lambda _: None)
                stack.enter_context(in_program.in_program(backend, program))
            yield backend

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
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Build | Rejection]:
        self._begin_compiles([(workload, config) for config in configs])
        self._end_compiles()
        with self._off_the_clock():
            return self._facts.builds(workload, configs)

    @contextlib.contextmanager
    def meanwhile(self, jobs: Jobs, deadline: float | None, rounds: int | None = None) -> Iterator[None]:
        self._begin_compiles(jobs, rounds and rounds * HOST_CORES)
        yield
        self._end_compiles()

    def close(self) -> None:
        pass

    def screen(self, workload: Workload, configs: Sequence[Config], deadline: float | None) -> list[Verdict]:
        builds = self.build(workload, configs, deadline)
        return [Verdict(build) if isinstance(build, Rejection) else verdict_of(build) for build in builds]

    def output(self) -> str:
        return ""

    def call(self, function: Callable[..., object], site: Any, *args: Any, timeout: float) -> object:
        self._spend("launches", self._facts.request_seconds)
        if self._rounds and function not in (on_device.check, on_device.release_memory, recorder.stop):
            raise RuntimeError(f"{function.__name__} ran beside a compile")
        match function:
            case _ if function.__module__.startswith("tiletune.launchers"):
                with self._off_the_clock():
                    answer, seconds = self._facts.answer(function, site, *args)
                self._spend("watch" if function is watch_in_interpreter else "planning", seconds)
                return answer
            case on_device.check:
                if not self._rounds:  # The worker compiles what nobody has.
                    self.build(site.workload, args[:1])
                work = self._facts.host_work(site.workload.rows)
                again = self._kept == site.workload and self._has_reference
                self._spend("checks", work.later_check if again else work.first_check)
                self._kept, self._has_reference = site.workload, True
            case on_device.host_times if self._method == "trace":
                # Its process starts beside the compile workers, and makes inputs of its own.
                self._spend("checks", self._facts.host_work(site.workload.rows).inputs)
                return self._host_times(site.workload, args[0])
            case on_device.host_times:
                self._make_inputs(site.workload)
                return self._host_times(site.workload, args[0])
            case recorder.rehearse if args[0] == VENDOR and self._facts.is_launcher:
                return False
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

    def _program(self, *_: object) -> SimpleNamespace:
        """A copy of the user's program, which starts when it is first asked for something."""

        def call(*args: Any, timeout: float) -> object:
            if not (copy.is_running or self._is_paused):
                self._spend("restarts", PROGRAM_SECONDS)
                copy.is_running = True
            return self.call(*args, timeout=timeout)

        copy = SimpleNamespace(is_running=False, call=call, output=self.output)
        copy.close = lambda: setattr(copy, "is_running", False)
        return copy

    def _begin_compiles(self, jobs: Jobs, most: int | None = None) -> None:
        kernels: dict[str, None] = {}
        for workload, config in jobs:
            with contextlib.suppress(InputError):
                requests = tunable_of(workload.op).requests(workload, config, self._chip)
                kernels |= dict.fromkeys(one.specialisation() for one in requests)
        new = [one for one in kernels if one not in self._compiled][:most]
        self._compiled.update(new)
        self._rounds += [(min(left, HOST_CORES), COMPILE_SECONDS) for left in range(len(new), 0, -HOST_CORES)]

    def _end_compiles(self) -> None:
        waited, self._rounds = sum(seconds for _, seconds in self._rounds), []
        self._spend("compiles", waited)

    def _host_times(self, workload: Workload, config: Config) -> HostTimes:
        # 15 bursts of 20, of four kinds of call.
        self._spend("launches", 1200 * max(LAUNCH_SECONDS, self.true_us(workload, config) / 1e6))
        return HostTimes(1.0, 1.0)

    @contextlib.contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """For the simulation's own work, such as the real compiles behind the simulated ones."""
        if self._is_paused:
            yield
            return
        start, self._is_paused = time.process_time(), True
        try:
            yield
        finally:
            self._paused, self._is_paused = self._paused + time.process_time() - start, False

    def _make_inputs(self, workload: Workload) -> None:
        if self._kept != workload:
            self._spend("checks", self._facts.host_work(workload.rows).inputs)
            self._kept, self._has_reference = workload, False

    def _kernels(self, workload: Workload, subject: Subject) -> list[tuple[str, int, float]]:
        if (workload, subject) not in self._calls:
            default = tunable_of(workload.op).default(workload, self._chip)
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
        """Compiles under way advance with it. Both are slower where the cores do not suffice."""
        while self._rounds and seconds > 0:
            compiles, left = self._rounds.pop(0)
            both = min(seconds, left)
            self.spent.update({purpose: both * max(1, (compiles + SHARED_CORES) / HOST_CORES)})
            seconds -= both
            if left > both:
                self._rounds.insert(0, (compiles, left - both))
        if not self._is_paused:
            self.spent.update({purpose: seconds})
