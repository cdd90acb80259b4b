"""What is done to a config: it is compiled, checked and timed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.errors import InputError
from ..core.results import Measurement, Rejection, Trial, Verdict
from ..core.workload import Workload
from ..operators.protocol import tunable_of


def screen(
    backend: Backend, workload: Workload, configs: Sequence[Config], deadline: float | None
) -> list[Trial]:
    """A trial for each config, untimed as yet. One that the operator refuses is not compiled."""
    verdicts: dict[Config, Verdict] = {}
    for config in configs:
        try:
            tunable_of(workload.op).requests(workload, config, backend.chip)
        except (InputError, KeyError) as error:
            verdicts[config] = Verdict(Rejection("compile_error", f"the operator refuses it: {error}"))
    if planned := [config for config in configs if config not in verdicts]:
        verdicts.update(zip(planned, backend.screen(workload, planned, deadline), strict=True))
    return [Trial(one, verdicts[one], Measurement(rejection=verdicts[one].rejection)) for one in configs]


def check(
    backend: Backend, workload: Workload, trials: Sequence[Trial], deadline: float | None
) -> list[Trial]:
    """The same trials, with those whose outputs are wrong rejected."""
    configs = [trial.config for trial in not_rejected(trials)]
    faults = dict(zip(configs, backend.check(workload, configs, deadline) if configs else [], strict=True))
    return [rejected(trial, fault) if (fault := faults.get(trial.config)) else trial for trial in trials]


def screen_and_check(
    backend: Backend, workload: Workload, configs: Iterable[Config], deadline: float | None = None
) -> list[Trial]:
    """A config that is given twice gets one trial."""
    return check(
        backend, workload, screen(backend, workload, list(dict.fromkeys(configs)), deadline), deadline
    )


def champion_times(
    readings: Mapping[Subject, Measurement], config: Config, default: Config
) -> dict[str, Any]:
    """The fields of a `Champion` that come from one set of readings."""
    roles: dict[str, Subject] = {"champion": config, "default": default, "vendor": VENDOR}
    timed = {role: readings.get(subject, Measurement()) for role, subject in roles.items()}
    return {
        "time_us": timed["champion"].time_us,
        "default_config": default,
        "default_time_us": timed["default"].time_us,
        "vendor_time_us": timed["vendor"].time_us,
        "samples_us": {role: one.samples_us for role, one in timed.items() if one.samples_us},
    }


def rejected(trial: Trial, rejection: Rejection) -> Trial:
    return replace(trial, measurement=Measurement(rejection=rejection))


def not_rejected(trials: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.measurement.rejection is None]
