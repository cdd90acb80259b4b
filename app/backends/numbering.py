"""Which physical device a process's device number means."""

import os
import re

from ..core.errors import InputError, quoted

VISIBLE_NPUS = "ASCEND_RT_VISIBLE_DEVICES"
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"


def unmasked_npu(index: int) -> int:
    """The number that an NPU has without ASCEND_RT_VISIBLE_DEVICES, which renumbers from 0."""
    mask = os.environ.get(VISIBLE_NPUS)
    if mask is None:
        return index
    # The runtime stops reading at the first space or bad id.
    listed = re.match(r"\d+(,\d+)*", mask)
    visible = listed[0].split(",") if listed else []
    if index >= len(visible):
        raise InputError(f"there is no device {index}: {VISIBLE_NPUS} is {quoted(mask)}")
    return int(visible[index])


def npu_name(index: int) -> str:
    return f"npu-{unmasked_npu(index)}"


def gpu_name(index: int) -> str:
    return f"cuda-{_unmasked_gpu(index)}".replace("/", "-")


def mask_showing(kind: str, index: int) -> dict[str, str]:
    """The environment in which that device is the only one, and so is device 0."""
    return {VISIBLE_NPUS: str(unmasked_npu(index))} if kind == "npu" else {VISIBLE_GPUS: _unmasked_gpu(index)}


def _unmasked_gpu(index: int) -> str:
    visible = [name for name in os.environ.get(VISIBLE_GPUS, "").split(",") if name]
    return visible[index].strip() if visible else str(index)
