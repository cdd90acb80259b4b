"""A small job that any working device can do, which tells a device's fault from a workload's."""

from ..backends.base import Backend
from ..core.errors import TiletuneError
from ..core.workload import Workload
from ..kernels.operator import load_operator
from . import vetting

MAX_FAULTS = 3
"""In a row. A device is not trusted after that, even if it passes the probe."""


def probe(backend: Backend) -> str | None:
    """What is wrong with the backend, or None if it compiles, checks and times the control workload."""
    workload = Workload.create("rms_norm", "fp16", (8, 128))
    config = load_operator(workload.op).default(workload, backend.chip)
    try:
        (trial,) = vetting.check(backend, workload, vetting.screen(backend, workload, [config], None), None)
        rejection = trial.measurement.rejection or backend.measure(workload, [config], 1)[0].rejection
    except (TiletuneError, OSError) as error:
        return str(error)
    return f"even {workload} fails with its default config: {rejection}" if rejection else None


def describe_error(error: BaseException) -> str:
    """An operator from a plugin can raise anything, and then the type is part of the reason."""
    return str(error) if isinstance(error, TiletuneError) else f"{type(error).__name__}: {error}"
