"""The method `op`: configs timed on an Ascend NPU by `msprof op`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from ....core.config import Config
from ....core.errors import DeviceError
from ....core.results import Measurement
from ....core.workload import Workload
from ...base import Subject
from ...control import control_job
from ...device import TIME_LIMIT, DeviceBackend
from ...device_lock import device_lock
from ...memory import ensure_host_can_hold
from ...registry import OP
from ..tally import Tally
from .survey import Profiler, Survey

COLLECTION_SECONDS = 300.0
"""Huawei's guide advises no longer."""

_log = logging.getLogger(__name__)


class OpBackend(DeviceBackend, spec=OP):
    @cached_property
    def profiler(self) -> Profiler:
        return Profiler(self.chip, self.worker.unmasked, self.time_limit, COLLECTION_SECONDS)

    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        tallies = self._survey(workload, subjects, repeats, "BasicInfo", deadline)
        slow = [tally for tally in tallies if tally.down_clocked and not tally.ended]
        if slow and not any(tally.samples for tally in tallies):
            raise DeviceError(
                f"{slow[0].problem}, even after {self.profiler.warm_up} warm-up launches. "
                "Check its temperature and power limit with `npu-smi info`"
            )
        return [tally.measurement(repeats) for tally in tallies]

    def pipe_utilisation(self, workload: Workload, config: Config) -> Mapping[str, float] | None:
        try:
            (tally,) = self._survey(workload, [config], 1, "PipeUtilization", None)
        except DeviceError as error:
            # A race that was already won is worth more than this detail of it.
            _log.warning("The pipe utilisation of %s was not measured: %s", workload, error)
            return None
        return tally.pipes

    def _survey(
        self,
        workload: Workload,
        subjects: Sequence[Subject],
        repeats: int,
        metrics: str,
        deadline: float | None,
    ) -> list[Tally]:
        ensure_host_can_hold(workload)
        ensure_host_works = partial(self._ensure_msprof_works, deadline)
        survey = Survey(self.profiler, workload, metrics, deadline, ensure_host_works, self.keep_in)
        with device_lock(self.worker.identity.serial, deadline):
            return survey.run(subjects, repeats)

    def _ensure_msprof_works(self, deadline: float | None) -> None:
        workload, config = control_job(self.chip)
        # A copy, so that this collection does not set the size of real ones.
        profiler = replace(self.profiler, call_seconds=TIME_LIMIT, collection_seconds=COLLECTION_SECONDS)
        (tally,) = Survey(profiler, workload, "BasicInfo", deadline, lambda: None, self.keep_in).run(
            [config], 1, attempts=1
        )
        if not tally.samples and not tally.down_clocked:
            raise DeviceError(
                f"msprof cannot time even {workload} with its default config on {self.device}: "
                f"{tally.rejection or tally.problem}"
            )
