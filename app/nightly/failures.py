"""Which steps fail night after night. They go last, so that they cost only what the night has left."""

from collections import defaultdict

from ..core.snapshot import Family, family_of
from ..core.workload import Workload
from ..store import Store
from ..store.pool.nightly_steps import Step
from ..store.pool.workers import Environment

REMEMBERED_NIGHTS = 14
"""So a step that a full night never reaches gets another try."""
NIGHTS = 2
ROW_COUNTS = 3
"""Once this many have failed, so will the family's next, and varying batches bring new ones every day."""


class Failures:
    """Timings and tunings are counted apart. A success, or another toolchain, starts the count anew."""

    def __init__(self, store: Store, environment: Environment) -> None:
        self._nights: dict[tuple[bool, Workload], set[int]] = defaultdict(set)
        self._steps: dict[tuple[bool, Family], list[Step]] = defaultdict(list)
        for step in store.planning.troubled_steps(environment, REMEMBERED_NIGHTS):
            is_timing = step.task.reason == "retime"
            family, done = self._steps[is_timing, family_of(step.task.workload)], step.results()
            family[:] = [] if done else [*family, step]
            for workload in step.task.workloads:
                nights = self._nights[is_timing, workload]
                self._nights[is_timing, workload] = set() if workload in done else nights | {step.nightly_id}

    def keeps_failing(self, workload: Workload, is_timing: bool = False) -> bool:
        steps = self._steps.get((is_timing, family_of(workload)), ())
        return len(self._nights.get((is_timing, workload), ())) >= NIGHTS or (
            len({step.nightly_id for step in steps}) >= NIGHTS
            and len({step.task.workload for step in steps}) >= ROW_COUNTS
        )
