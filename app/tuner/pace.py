"""Takes readings, and learns from their cost how many more there is time for."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.base import Backend, Subject
from ..core.results import Measurement
from ..core.workload import Workload


@dataclass
class Pace:
    """Moments are on the `time.monotonic` clock."""

    deadline: float | None = None
    planned_end: float | None = None
    """Only the heat and the first part of the final may run past this."""
    _seconds: float = 0.0
    """What the latest `_readings` readings took, which fewer would have taken too."""
    _readings: int = 1

    def measure(
        self,
        backend: Backend,
        workload: Workload,
        subjects: Sequence[Subject],
        repeats: int,
        deadline: float | None,
    ) -> list[Measurement]:
        start = time.monotonic()
        measured = backend.measure(workload, subjects, repeats, deadline)
        self._readings = backend.spec.repeats.at_once
        self._seconds = (time.monotonic() - start) / math.ceil(len(subjects) * repeats / self._readings)
        return measured

    def affords(self, until: float | None) -> float:
        """How many readings there is time for."""
        if until is None:
            return math.inf
        left = until - time.monotonic()
        return left // self._seconds * self._readings if self._seconds else math.copysign(math.inf, left)
