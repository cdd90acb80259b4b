"""Works through a night's steps on one device. Other devices may be drawing from the same night."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any

from ..backends.base import Backend
from ..core.errors import HostError, TiletuneError, describe_error
from ..store import Store
from ..store.champions.records import champion_for
from ..store.db.outage import is_outage
from ..store.pool.nightly import Night
from ..store.pool.nightly_steps import Step, StepEnding, Task
from ..store.pool.workers import Environment
from ..tuner.budget import Budget
from ..tuner.probe import MAX_FAULTS, probe
from ..tuner.tune import tune
from .plan import is_held, regression_task
from .retime import Unusable, retime

_log = logging.getLogger(__name__)
_RETIRED = "its champion was retired for a wrong output"

Outcome = tuple[StepEnding, dict[str, Any] | None, str | None]
"""How a step ended, its result, and its error."""


def environment_of(backend: Backend) -> Environment:
    return Environment(backend.chip.name, backend.name, backend.source, backend.toolchain)


class Shift:
    """One device's part in a night. `report` is called often, and may raise a `BaseException` to stop it."""

    def __init__(
        self,
        night: Night,
        backend: Backend,
        store: Store,
        report: Callable[[Task], object] = lambda task: None,
        job_id: int | None = None,
    ) -> None:
        self._night = night
        self._backend = backend
        self._store = store
        self._report = report
        self._job_id = job_id
        self._faults = 0

    def run(self) -> None:
        """Until the steps or the budget run out. A broken device or database raises `HostError`."""
        steps = self._store.nightly_steps
        while step := steps.claim(self._night.id, self._job_id):
            start = time.monotonic()
            try:
                outcome = self._attempt(step, start + step.seconds)
            except BaseException:
                with contextlib.suppress(TiletuneError):
                    steps.end(step, "waiting", time.monotonic() - start)
                raise
            status, result, error = outcome or ("waiting", None, None)
            steps.end(step, status, time.monotonic() - start, result, error)
            fields = {"nightly": self._night.id, "reason": step.task.reason, "status": status, "error": error}
            _log.info("step ended", extra={**fields, "workload": step.task.workload.key})

    def _attempt(self, step: Step, deadline: float) -> Outcome | None:
        """None if the end of the night's budget cut the step short."""
        self._report(step.task)
        try:
            outcome = (self._retime if step.task.reason == "retime" else self._tune)(step.task, deadline)
        except HostError as error:
            self._faults += 1
            if is_outage(error) or self._faults >= MAX_FAULTS or probe(self._backend):
                raise
            return "failed", None, str(error)
        except Exception as error:
            if time.monotonic() >= deadline and step.seconds < self._night.limits.step_seconds:
                return None
            return "failed", None, describe_error(error)
        self._faults = 0
        return outcome

    def _retime(self, task: Task, deadline: float) -> Outcome:
        backend, store = self._backend, self._store
        target = backend.target(task.workload.op)
        served = store.timings.champions(target.chip, backend.source, task.workload)
        if not served:
            store.nightly_steps.add(self._night.id, Task("regression", task.workload, _RETIRED))
            return "skipped", None, _RETIRED
        stored = champion_for(served, target)
        try:
            retimed = retime(stored, backend, store, deadline, self._night.id)
        except Unusable as error:
            if stored.champion.target != target:
                return "skipped", None, f"under the new target, {error}"
            if not (stored.pinned and store.champions.current(task.workload, target, backend.source)):
                store.nightly_steps.add(self._night.id, Task("regression", task.workload, str(error)))
            return "failed", None, str(error)
        if retimed.regression and not is_held(stored, target):
            store.nightly_steps.add(self._night.id, regression_task(retimed.regression))
        times = {"time_us": retimed.time_us, "baseline_us": retimed.baseline_us}
        return "done", {**times, "method": retimed.method}, None

    def _tune(self, task: Task, deadline: float) -> Outcome:
        result = tune(
            task.workload,
            self._backend,
            self._store,
            Budget(self._night.limits.trials, deadline),
            # The stored times are from before the slowdown.
            fresh=task.reason == "regression",
            on_progress=lambda _: self._report(task),
        )
        return "done", result.to_json(), None
