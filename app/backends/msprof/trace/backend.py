"""The backend of the `trace` method, which times many configs in one profiler trace."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVarTuple

from ....compiler.screen import Screen
from ....core.config import Config
from ....core.results import Measurement, Rejection
from ....core.workload import Workload
from ....operators.protocol import tunable_of
from ...base import Jobs, Request, Subject, jobs_ahead, last_deadline
from ...device_backend import TIME_LIMIT, DeviceBackend
from ...on_device import Site
from ...registry import TRACE
from ...worker import DeviceProcess
from ..attribution import Mismatch
from ..scratch import complaints, scratch_folder
from ..tally import ATTEMPTS, Tally, start_tally
from . import recorder
from .drift import slowdowns
from .rows import Block, attribute, read_trace

Arguments = TypeVarTuple("Arguments")

WARM_UPS = (200, 1000, 5000)
"""Launches of the kernel that clears L2, which reads some hundred megabytes each time."""
BLOCKS = 64
"""A control comes before each."""
SHORT_TRACE = 150
"""Calls. The size of a trace this short is not why its parser failed."""
REGROWTH = 1.05
"""After each trace that was written, a limit that was halved grows by this factor."""
MIN_REPEATS = 3
"""With fewer, a row that the profiler lost from the vendor's call could pass for the call's usual form."""
ENOUGH = 0.9
"""Of the readings asked for. The last few are not worth another trace."""
ROUNDS_BESIDE_PARSER = 2
"""Of compiles, which then take about as long as it does. The device's lock is held until they end."""
SHARED_BYTES = 2 << 30
"""The most that the tensors of several workloads may take on the device together."""

_log = logging.getLogger(__name__)


class _Lost(Exception):
    """The trace gave no readings."""


@dataclass(frozen=True, eq=False)
class _Task:
    """A subject that is to be read so many times at a site."""

    site: Site
    tally: Tally
    repeats: int


class TraceBackend(DeviceBackend, spec=TRACE):
    shares_traces = True
    parse_seconds = 300.0
    """The limit for starting the profiler, and for writing its files."""
    calls_per_trace = TRACE.repeats.at_once
    warm_up = WARM_UPS[0]
    _pipes: Mapping[tuple[Workload, Subject], Mapping[str, float] | None] = {}

    def __init__(
        self, worker: DeviceProcess, time_limit: float = TIME_LIMIT, screen: Screen | None = None
    ) -> None:
        super().__init__(worker, time_limit, screen)
        worker.allow_traces()

    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        return self.measure_rows([Request(workload, subjects, repeats, deadline)])[0]

    def measure_rows(self, requests: Sequence[Request]) -> list[list[Measurement]]:
        tasks = [
            {
                one: _Task(
                    site, start_tally(one, site.workload, self.chip), max(request.repeats, MIN_REPEATS)
                )
                for one in request.subjects
            }
            for request in requests
            for site in [self._site(request.workload)]
        ]
        ahead, deadline = jobs_ahead(requests), last_deadline(requests)
        with self._exclusive(deadline):
            for batch in _batches([list(some.values()) for some in tasks if some]):
                self._fill(batch, ahead, deadline)
        families = {request.workload.with_rows(1) for request in requests}
        self._pipes = {
            key: pipes for key, pipes in self._pipes.items() if key[0].with_rows(1) in families
        } | {
            (task.site.workload, subject): task.tally.pipes
            for some in tasks
            for subject, task in some.items()
        }
        return [
            [some[subject].tally.measurement(request.repeats) for subject in request.subjects]
            for request, some in zip(requests, tasks, strict=True)
        ]

    def pipe_utilisation(self, workload: Workload, config: Config) -> Mapping[str, float] | None:
        """From the trace that last timed the config."""
        if (workload, config) not in self._pipes:
            self.measure(workload, [config], 1)
        return self._pipes[workload, config]

    def _fill(self, tasks: list[_Task], ahead: Jobs, deadline: float | None) -> None:
        profiler_works = False
        attempts = 0
        while attempts < (1 if self._probing else ATTEMPTS) and (
            short := [
                one for one in tasks if not one.tally.ended and len(one.tally.samples) < ENOUGH * one.repeats
            ]
        ):
            before = sum(len(one.tally.samples) for one in short)
            calls, limit = _next_calls(short, self.calls_per_trace), self.calls_per_trace
            self._take_trace(calls, ahead, deadline)
            gained = sum(len(one.tally.samples) for one in short) - before
            if any(one.tally.ended for one in short):
                continue
            if not gained and not profiler_works:
                self.probe(deadline)
                profiler_works = True
            # A trace that was too long, or too short for all the calls, is no failed attempt.
            attempts += gained < ENOUGH * len(calls) and self.calls_per_trace >= limit

    def _take_trace(self, calls: list[_Task], ahead: Jobs, deadline: float | None) -> None:
        try:
            with scratch_folder(self.keep_in, "trace") as folder:
                try:
                    blocks = self._record(calls, folder, ahead, deadline)
                finally:
                    (folder / "worker.log").write_text(self.worker.child.output())
        except _Lost as error:
            for task in calls:
                task.tally.problem = str(error)
            return
        except BaseException:
            # A profiler that was left running would spoil the next trace.
            self.worker.child.close()
            raise
        for task in calls:
            task.tally.problem = "the profiler lost the markers around the call"
        drift = slowdowns([block.control_us for block in blocks]) if blocks else []
        for block, slowdown in zip(blocks, drift, strict=True):
            for task, call in block.calls:
                if slowdown:
                    task.tally.problem = f"the chip ran {slowdown:.0%} slower in that part of the trace"
                else:
                    task.tally.add(call)
        if any(drift):
            _log.warning("The speed of %s drifted by %.0f%% within a trace", self.device, 100 * max(drift))
            self.warm_up = next((count for count in WARM_UPS if count > self.warm_up), self.warm_up)

    def _record(
        self, calls: list[_Task], folder: Path, ahead: Jobs, deadline: float | None
    ) -> list[Block[_Task]]:
        # Site by site, since the worker keeps the inputs of one at a time.
        tasks = sorted(dict.fromkeys(calls), key=lambda task: task.site.workload.rows)
        step = partial(self._profiler_step, tasks[0].site, deadline)
        step(recorder.begin)
        for task in tasks:
            result = self._attempt(recorder.rehearse, task.site, deadline, task.tally.subject)
            if result is not True:
                self._end(task.tally, result if isinstance(result, Rejection) else None, deadline)
        if not (calls := [task for task in calls if not task.tally.ended]):
            step(recorder.stop)
            return []
        edges = [math.ceil(block * len(calls) / BLOCKS) for block in range(BLOCKS + 1)]
        journal = [calls[edges[block] : edges[block + 1]] for block in range(BLOCKS)]
        step(recorder.start, folder, self.warm_up)
        for block in journal:
            step(recorder.control)
            for task in block:
                if rejection := self._attempt(recorder.call, task.site, deadline, task.tally.subject):
                    self.worker.child.close()
                    self._end(task.tally, rejection, deadline)
        step(recorder.control)
        try:
            # Every call has ended, and only the parser is left. Earlier, a busy host would lengthen the gaps
            # between launches, in which the chip may lower its clock.
            with self._screen.meanwhile(ahead, deadline, ROUNDS_BESIDE_PARSER):
                step(recorder.stop)
        except _Lost:
            # The profiler's parser may have choked on the size, so long traces are halved.
            if len(calls) > SHORT_TRACE:
                self.calls_per_trace = len(calls) // 2
            raise
        self.calls_per_trace = min(math.ceil(REGROWTH * self.calls_per_trace), TRACE.repeats.at_once)
        try:
            return attribute(
                journal, read_trace(folder), {one: one.tally.launches for one in tasks}, self.chip
            )
        except Mismatch as error:
            raise _Lost(f"{error}: {complaints(self.worker.child.output())}") from error

    def _profiler_step(
        self,
        site: Site,
        deadline: float | None,
        function: Callable[[Site, *Arguments], None],
        *args: *Arguments,
    ) -> None:
        if failure := self._attempt(function, site, deadline, *args, limit=self.parse_seconds):
            raise _Lost(f"the trace failed at its {function.__name__}: {failure}")

    def _end(self, tally: Tally, rejection: Rejection | None, deadline: float | None) -> None:
        tally.end(rejection)
        if not self.worker.child.is_running:
            self.probe(deadline, timed=False)
            raise _Lost("another call ended the trace")


def _batches(by_site: Sequence[list[_Task]]) -> Iterator[list[_Task]]:
    batch: list[_Task] = []
    held = 0
    for tasks in by_site:
        workload = tasks[0].site.workload
        size = tunable_of(workload.op).min_bytes(workload)
        if batch and held + size > SHARED_BYTES:
            yield batch
            batch, held = [], 0
        batch, held = batch + tasks, held + size
    yield batch


def _next_calls(tasks: Sequence[_Task], most: int) -> list[_Task]:
    """Interleaved. A site's calls stay together where they can, since each trace makes its inputs anew."""
    turns = [(turn, task) for task in tasks for turn in range(len(task.tally.samples), task.repeats)]
    turns.sort(key=lambda pair: (pair[1].site.workload.rows, pair[0]))
    return [task for _, task in sorted(turns[:most], key=lambda pair: pair[0])]
