"""One job at a time on a device, even if two workers, or a worker and `tiletune nightly`, are given it."""

import contextlib
import os

from ..backends.base import Backend
from ..backends.device_lock import device_lock
from ..backends.worker import unmasked_npu


def device_turn(backend: Backend, device: int) -> contextlib.AbstractContextManager[None]:
    """Apart from the backend's own lock, which it holds only while it measures."""
    if backend.source == "estimate":
        return contextlib.nullcontext()
    if backend.source == "msprof":
        return device_lock(f"turn-npu-{unmasked_npu(device)}", None)
    visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    return device_lock(f"turn-cuda-{visible[device].strip() if visible else device}".replace("/", "-"), None)
