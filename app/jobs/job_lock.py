"""One job at a time on a device, even if two workers, or a worker and `tiletune nightly`, are given it."""

import contextlib

from ..backends.base import Backend
from ..backends.device_lock import device_lock


def job_lock(backend: Backend, device: int) -> contextlib.AbstractContextManager[None]:
    """Apart from the backend's own lock, which it holds only while it measures."""
    spec = backend.spec.device
    return device_lock(f"job-{spec.lock(device)}", None) if spec else contextlib.nullcontext()
