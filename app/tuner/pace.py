"""Takes readings, and learns from their cost how many more there is time for."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.base import Backend, Request, Subject
from ..backends.registry import Repeats
from ..core.config import Config
from ..core.results import Measurement
from ..core.workload import Workload
from .lockstep import Steps


@dataclass
class Pace:
    """Moments are on the `time.monotonic` clock."""

    deadline: float | None = None
    planned_end: float | None = None
    """Only the heat and the first part of the final may run past this."""
    repeats: Repeats | None = None
    """In place of the backend's own."""
    _seconds: float = 0.0
    """What the latest `_readings` readings took, which fewer would have taken too."""
    _readings: int = 1

    def repeats_of(self, backend: Backend) -> Repeats:
        return self.repeats or backend.spec.repeats

    def read(
        self,
        backend: Backend,
        workload: Workload,
        subjects: Sequence[Subject],
        repeats: int,
        deadline: float | None,
        ahead: Sequence[Config] = (),
    ) -> Steps[list[Measurement]]:
        start = time.monotonic()
        measured = yield Request(workload, subjects, repeats, deadline, ahead)
        self._readings = self.repeats_of(backend).at_once
        self._seconds = (time.monotonic() - start) / math.ceil(len(subjects) * repeats / self._readings)
        return measured

    def affords(self, until: float | None) -> float:
        """How many readings there is time for."""
        if until is None:
            return math.inf
        left = until - time.monotonic()
        return left // self._seconds * self._readings if self._seconds else math.copysign(math.inf, left)
