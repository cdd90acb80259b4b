"""The two gates before a config is timed: the compiler and the output check."""

from collections.abc import Sequence
from dataclasses import replace

from ..backends.base import Backend
from ..core.config import Config
from ..core.errors import InputError
from ..core.results import Measurement, Rejection, Trial, Verdict
from ..core.workload import Workload
from ..kernels.operator import load_operator


def screen(
    backend: Backend, workload: Workload, configs: Sequence[Config], deadline: float | None
) -> list[Trial]:
    """A trial for each config, untimed as yet. One that the operator refuses is not compiled."""
    verdicts: dict[Config, Verdict] = {}
    for config in configs:
        try:
            load_operator(workload.op).plan(workload, config, backend.chip)
        except (InputError, KeyError) as error:
            verdicts[config] = Verdict(Rejection("compile_error", f"the operator refuses it: {error}"))
    if planned := [config for config in configs if config not in verdicts]:
        verdicts.update(zip(planned, backend.screen(workload, planned, deadline), strict=True))
    return [Trial(one, verdicts[one], Measurement(rejection=verdicts[one].rejection)) for one in configs]


def check(
    backend: Backend, workload: Workload, trials: Sequence[Trial], deadline: float | None
) -> list[Trial]:
    """The same trials, with those whose outputs are wrong rejected."""
    configs = [trial.config for trial in standing(trials)]
    faults = dict(zip(configs, backend.check(workload, configs, deadline) if configs else [], strict=True))
    return [rejected(trial, fault) if (fault := faults.get(trial.config)) else trial for trial in trials]


def rejected(trial: Trial, rejection: Rejection) -> Trial:
    return replace(trial, measurement=Measurement(rejection=rejection))


def standing(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.measurement.rejection is None]
