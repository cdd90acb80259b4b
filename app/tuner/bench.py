"""Times chosen configs and the vendor's call side by side, and stores nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..backends.base import VENDOR, Backend, Subject
from ..core.config import Config
from ..core.diagnosis import SlowestLaunch
from ..core.results import Measurement
from ..core.workload import Workload
from . import evaluate
from .diagnoses import diagnoses


@dataclass(frozen=True)
class Entry:
    name: str
    config: Config | None
    """None for the vendor's call."""
    measurement: Measurement
    diagnosis: SlowestLaunch | None = None


def bench(workload: Workload, backend: Backend, configs: Mapping[str, Config], repeats: int) -> list[Entry]:
    """An entry for each named config, then one for the vendor's call if there is one.

    A config that does not compile or is wrong gets no time, and one with two names is timed once.
    """
    trials = evaluate.screen_and_check(backend, workload, configs.values())
    subjects: list[Subject] = [*(trial.config for trial in evaluate.not_rejected(trials)), VENDOR]
    timed = backend.measure(workload, subjects, repeats)
    readings: dict[Subject, Measurement] = {trial.config: trial.measurement for trial in trials}
    readings.update(zip(subjects, timed, strict=True))
    why = diagnoses(backend, workload, {name: one for name, one in configs.items() if one in subjects})
    entries = [Entry(name, config, readings[config], why.get(name)) for name, config in configs.items()]
    return entries if readings[VENDOR] == Measurement() else [*entries, Entry(VENDOR, None, readings[VENDOR])]
