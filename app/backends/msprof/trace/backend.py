"""Gets each subject its readings, in as few traces as it can."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVarTuple

from ....core.config import Config
from ....core.results import Measurement, Rejection
from ....core.workload import Workload
from ...base import Subject
from ...device import DeviceBackend
from ...on_device import Site
from ...registry import TRACE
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

_log = logging.getLogger(__name__)


class _Lost(Exception):
    """The trace gave no readings."""


class TraceBackend(DeviceBackend, spec=TRACE):
    parse_seconds = 300.0
    """The limit for starting the profiler, and for writing its files."""
    calls_per_trace = TRACE.repeats.at_once
    warm_up = WARM_UPS[0]
    _pipes: Mapping[tuple[Workload, Subject], Mapping[str, float] | None] = {}

    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        site = self._site(workload)
        tallies = {subject: start_tally(subject, workload, self.chip) for subject in subjects}
        with self._exclusive(deadline):
            self._fill(site, list(tallies.values()), max(repeats, MIN_REPEATS), deadline)
        self._pipes = {key: pipes for key, pipes in self._pipes.items() if key[0] == workload} | {
            (workload, subject): tally.pipes for subject, tally in tallies.items()
        }
        return [tallies[subject].measurement(repeats) for subject in subjects]

    def pipe_utilisation(self, workload: Workload, config: Config) -> Mapping[str, float] | None:
        """From the trace that last timed the config."""
        if (workload, config) not in self._pipes:
            self.measure(workload, [config], 1)
        return self._pipes[workload, config]

    def _fill(self, site: Site, tallies: list[Tally], repeats: int, deadline: float | None) -> None:
        profiler_works = False
        attempts = 0
        while attempts < (1 if self._probing else ATTEMPTS) and (
            short := [one for one in tallies if not one.ended and len(one.samples) < ENOUGH * repeats]
        ):
            queue = [one for turn in range(repeats) for one in short if len(one.samples) <= turn]
            before = sum(len(one.samples) for one in short)
            calls, limit = queue[: self.calls_per_trace], self.calls_per_trace
            self._take_trace(site, calls, deadline)
            gained = sum(len(one.samples) for one in short) - before
            if any(one.ended for one in short):
                continue
            if not gained and not profiler_works:
                self.probe(deadline)
                profiler_works = True
            # A trace that was too long, or too short for all the calls, is no failed attempt.
            attempts += gained < ENOUGH * len(calls) and self.calls_per_trace >= limit

    def _take_trace(self, site: Site, calls: list[Tally], deadline: float | None) -> None:
        try:
            with scratch_folder(self.keep_in, "trace") as folder:
                try:
                    blocks = self._record(site, calls, folder, deadline)
                finally:
                    (folder / "worker.log").write_text(self.worker.child.output())
        except _Lost as error:
            for tally in calls:
                tally.problem = str(error)
            return
        except BaseException:
            # A profiler that was left running would spoil the next trace.
            self.worker.close()
            raise
        tallies = {tally.subject: tally for tally in calls}
        for tally in calls:
            tally.problem = "the profiler lost the markers around the call"
        drift = slowdowns([block.control_us for block in blocks]) if blocks else []
        for block, slowdown in zip(blocks, drift, strict=True):
            for subject, call in block.calls:
                if slowdown:
                    tallies[subject].problem = f"the chip ran {slowdown:.0%} slower in that part of the trace"
                else:
                    tallies[subject].add(call)
        if any(drift):
            _log.warning("The speed of %s drifted by %.0f%% within a trace", self.device, 100 * max(drift))
            self.warm_up = next((count for count in WARM_UPS if count > self.warm_up), self.warm_up)

    def _record(self, site: Site, calls: list[Tally], folder: Path, deadline: float | None) -> list[Block]:
        step = partial(self._profiler_step, site, deadline)
        step(recorder.begin)
        for tally in dict.fromkeys(calls):
            result = self._attempt(recorder.rehearse, site, deadline, tally.subject)
            if result is not True:
                self._end(tally, result if isinstance(result, Rejection) else None, deadline)
        if not (calls := [tally for tally in calls if not tally.ended]):
            step(recorder.stop)
            return []
        edges = [math.ceil(block * len(calls) / BLOCKS) for block in range(BLOCKS + 1)]
        journal = [calls[edges[block] : edges[block + 1]] for block in range(BLOCKS)]
        step(recorder.start, folder, self.warm_up)
        for block in journal:
            step(recorder.control)
            for tally in block:
                if rejection := self._attempt(recorder.call, site, deadline, tally.subject):
                    self.worker.close()
                    self._end(tally, rejection, deadline)
        step(recorder.control)
        try:
            step(recorder.stop)
        except _Lost:
            # The profiler's parser may have choked on the size, so long traces are halved.
            if len(calls) > SHORT_TRACE:
                self.calls_per_trace = len(calls) // 2
            raise
        self.calls_per_trace = min(math.ceil(REGROWTH * self.calls_per_trace), TRACE.repeats.at_once)
        try:
            subjects = [[tally.subject for tally in block] for block in journal]
            return attribute(
                subjects, read_trace(folder), {one.subject: one.launches for one in calls}, self.chip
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
