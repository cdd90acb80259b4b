"""Tuning with no device: the real compiler, Triton's interpreter, and an estimate in place of a time."""

from collections.abc import Sequence

from ..compiler.screen import Screen
from ..core.chips import Chip
from ..core.config import Config
from ..core.diagnosis import SlowestLaunch
from ..core.errors import HostError
from ..core.results import Measurement, Rejection
from ..core.triton_release import Release, installed
from ..core.workload import Workload
from ..operators import processes
from ..operators.protocol import tunable_of
from .base import Backend, Subject
from .estimating import estimate_of, slowest_launch
from .registry import OFFLINE


class OfflineBackend(Backend, spec=OFFLINE):
    def __init__(self, chip: Chip, time_limit: float = 120, cann: str | None = None) -> None:
        self.chip = chip
        # The limit is for runs: even a good kernel can take seconds to compile.
        self._screen = Screen(chip, time_limit=max(time_limit, 30), cann=cann)
        self.toolchain = self._screen.toolchain
        self._time_limit = time_limit

    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        check = tunable_of(workload.op).check_offline
        return [check(workload, config, self.chip, self._time_limit, deadline) for config in configs]

    def measure(
        self, workload: Workload, subjects: Sequence[Subject], repeats: int, deadline: float | None = None
    ) -> list[Measurement]:
        """One sample each, however many are asked for: an estimate has no spread."""
        configs = [subject for subject in subjects if isinstance(subject, Config)]
        estimates: dict[Subject, Measurement] = dict(
            zip(configs, self.estimate(workload, configs, deadline), strict=True)
        )
        return [estimates.get(subject, Measurement()) for subject in subjects]

    def estimate(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Measurement]:
        builds = self._screen.build(workload, configs, deadline)
        estimates = [estimate_of(build, self.chip) for build in builds]
        if Measurement() in estimates and not self._reads_default(workload, deadline):
            advice = " Of ascendnpu-ir, it reads 1.2.0 best." * (installed() is Release.ASCEND_3_2)
            raise HostError(
                f"there is no estimate to tune by, because tiletune cannot read the code that "
                f"{self.toolchain.compiler} makes of {workload.op} for {self.chip.name}.{advice} "
                "`tiletune check` needs no estimate"
            )
        unread = Measurement(rejection=Rejection("measurement_error", "its compiled code gives no estimate"))
        return [unread if one == Measurement() else one for one in estimates]

    def diagnose(self, workload: Workload, configs: Sequence[Config]) -> list[SlowestLaunch | None]:
        return [slowest_launch(build, self.chip) for build in self._screen.build(workload, configs)]

    def _reads_default(self, workload: Workload, deadline: float | None) -> bool:
        (build,) = self._screen.build(workload, [self.default(workload)], deadline)
        return estimate_of(build, self.chip) != Measurement()

    def close(self) -> None:
        self._screen.close()
        processes.release(self.chip)
