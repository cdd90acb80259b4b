"""The method `op`: configs timed on an Ascend NPU by `msprof op`."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from ....core.config import Config
from ....core.errors import DeviceError
from ....core.results import Measurement
from ....core.workload import Workload
from ...base import Subject
from ...device_backend import TIME_LIMIT, DeviceBackend
from ...registry import OP
from ..tally import ATTEMPTS, Tally
from .sampling import WARM_UPS, Profiler, Sampling

COLLECTION_SECONDS = 300.0
"""Huawei's guide advises no longer."""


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
                f"{slow[0].problem}, even after {WARM_UPS[-1]} warm-up launches. "
                "Check its temperature and power limit with `npu-smi info`"
            )
        return [tally.measurement(repeats) for tally in tallies]

    def pipe_utilisation(self, workload: Workload, config: Config) -> Mapping[str, float] | None:
        return self._survey(workload, [config], 1, "PipeUtilization", None)[0].pipes

    def _survey(
        self,
        workload: Workload,
        subjects: Sequence[Subject],
        repeats: int,
        metrics: str,
        deadline: float | None,
    ) -> list[Tally]:
        self._site(workload)  # It raises if this host cannot hold the workload.
        profiler, attempts = self.profiler, ATTEMPTS
        if self._probing:
            # One try, with the widest limits, that does not set the size of real collections.
            profiler = Profiler(
                self.chip, profiler.device, TIME_LIMIT, COLLECTION_SECONDS, warm_up=WARM_UPS[-1]
            )
            attempts = 1
        sampling = Sampling(
            profiler, workload, metrics, deadline, partial(self.probe, deadline), self.keep_in
        )
        with self._exclusive(deadline):
            return sampling.run(subjects, repeats, attempts)
