"""Tuning with no device: the real compiler, Triton's interpreter, and an estimate in place of a time."""

import importlib
from collections.abc import Sequence
from dataclasses import replace

from ..checks.reference import verify
from ..compiler.screen import Screen
from ..core.chips import Chip
from ..core.config import Config
from ..core.deadline import ensure_time_left, seconds_left
from ..core.errors import HostError
from ..core.results import Measurement, Rejection, Verdict
from ..core.workload import Workload
from ..isolation import Child, ChildCrash, ChildFailure, ChildTimeout
from ..kernels.operator import load_operator
from ..launchers import planning
from ..launchers.checking import check_in_interpreter
from ..launchers.operator import is_decorated
from .base import Backend, Subject
from .estimating import estimate_of
from .memory import ensure_host_can_hold
from .registry import OFFLINE

_CHECKED_CORES = 2
"""The interpreter runs programs one by one, so it plays a small chip."""
_DECORATED_RUNS = 2
"""The first check also runs the default config."""


class OfflineBackend(Backend, spec=OFFLINE):
    def __init__(self, chip: Chip, time_limit: float = 120) -> None:
        self.chip = chip
        # The limit is for runs: even a good kernel can take seconds to compile.
        self._screen = Screen(chip, time_limit=max(time_limit, 30))
        self.toolchain = self._screen.toolchain
        self._time_limit = time_limit
        self._interpreter = Child(_import_interpreter, {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"})

    def screen(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Verdict]:
        return self._screen.screen(workload, configs, deadline)

    def check(
        self, workload: Workload, configs: Sequence[Config], deadline: float | None = None
    ) -> list[Rejection | None]:
        return [self._check(workload, config, deadline) for config in configs]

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
        if Measurement() in estimates:
            raise HostError(
                f"there is no estimate to tune by, because tiletune cannot read the code that "
                f"{self.toolchain.compiler} makes of {workload.op} for {self.chip.name}. Of "
                "ascendnpu-ir, it reads 1.2.0 best. `tiletune check` needs no estimate"
            )
        return estimates

    def close(self) -> None:
        self._screen.close()
        self._interpreter.close()
        planning.release(self.chip)

    def _check(self, workload: Workload, config: Config, deadline: float | None) -> Rejection | None:
        if is_decorated(workload):
            return self._check_decorated(workload, config, deadline)
        try:
            limit = seconds_left(deadline, self._time_limit)
            problem = self._interpreter.call(_verify_sample, workload, config, self.chip, timeout=limit)
        except ChildTimeout as error:
            ensure_time_left(deadline)
            return Rejection("timeout", str(error))
        except (ChildCrash, ChildFailure) as error:
            return Rejection("crash", str(error))
        return Rejection("wrong_output", problem) if problem else None

    def _check_decorated(
        self, workload: Workload, config: Config, deadline: float | None
    ) -> Rejection | None:
        """At its real shape, since only the launcher knows how its grid follows the rows."""
        ensure_host_can_hold(workload)
        try:
            limit = seconds_left(deadline, _DECORATED_RUNS * self._time_limit)
            child = planning.stand_in_child(self.chip)
            return child.call(check_in_interpreter, workload, self.chip, config, timeout=limit)
        except (ChildCrash, ChildFailure, ChildTimeout) as error:
            ensure_time_left(deadline)
            return Rejection("unchecked", f"the interpreter cannot run it: {error}")


def _import_interpreter() -> None:
    importlib.import_module("triton.runtime.interpreter")


def _verify_sample(workload: Workload, config: Config, chip: Chip) -> str | None:
    """On rows enough for two programs, of which the first takes a second trip, onto a tail tile."""
    rows = _CHECKED_CORES * config.tile_rows + (config.tile_rows + 1) // 2
    sample = load_operator(workload.op).with_rows(workload, rows)
    ensure_host_can_hold(sample)
    return verify(sample, config.replace(grid_multiple=1), replace(chip, vector_cores=_CHECKED_CORES), "cpu")
