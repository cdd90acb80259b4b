"""Tells a device's fault from a workload's."""

from ..backends.base import Backend
from ..core.errors import TiletuneError

MAX_FAULTS = 3
"""In a row. A device is not trusted after that, even if it passes the probe."""


def probe(backend: Backend) -> str | None:
    """What is wrong with the backend, or None if it passes its probe."""
    try:
        backend.probe()
    except (TiletuneError, OSError) as error:
        return str(error)
    return None
