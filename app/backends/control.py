"""A small job that any working host can do, which tells a config's fault from the host's."""

from ..core.chips import Chip
from ..core.config import Config
from ..core.workload import Workload
from ..kernels.operator import load_operator

CONTROL_WORKLOAD = Workload.create("rms_norm", "fp16", (8, 128))


def control_job(chip: Chip) -> tuple[Workload, Config]:
    return CONTROL_WORKLOAD, load_operator(CONTROL_WORKLOAD.op).default(CONTROL_WORKLOAD, chip)
