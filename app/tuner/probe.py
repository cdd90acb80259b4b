"""Tells a device's fault from a workload's."""

from ..backends.base import Backend
from ..backends.control import control_job
from ..core.errors import TiletuneError
from . import evaluate

MAX_FAULTS = 3
"""In a row. A device is not trusted after that, even if it passes the probe."""


def probe(backend: Backend) -> str | None:
    """What is wrong with the backend, or None if it compiles, checks and times the control workload."""
    workload, config = control_job(backend.chip)
    try:
        (trial,) = evaluate.check(backend, workload, evaluate.screen(backend, workload, [config], None), None)
        rejection = trial.measurement.rejection or backend.measure(workload, [config], 1)[0].rejection
    except (TiletuneError, OSError) as error:
        return str(error)
    return f"even {workload} fails with its default config: {rejection}" if rejection else None
