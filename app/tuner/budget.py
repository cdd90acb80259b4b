"""How much one tuning run may spend."""

from dataclasses import dataclass

from ..core.errors import InputError, quoted

DEFAULT_TRIALS = 30
MAX_TRIALS = 10_000


@dataclass(frozen=True)
class Budget:
    trials: int = DEFAULT_TRIALS
    """Distinct configs measured. Rejections and duplicates are free."""
    deadline: float | None = None
    """On the `time.monotonic` clock, for the search and the race together."""
    share: float = 1.0
    """The part of the time left that the run should plan for, where other workloads follow it."""

    def __post_init__(self) -> None:
        if not 1 <= self.trials <= MAX_TRIALS:
            raise InputError(f"trials must be between 1 and {MAX_TRIALS}, not {quoted(self.trials)}")

    def moment(self, fraction: float, start: float) -> float | None:
        """When a run that began at `start` will have used that fraction of its share."""
        return None if self.deadline is None else start + (self.deadline - start) * self.share * fraction
