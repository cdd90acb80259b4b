"""A worker's intervals, which all follow from how soon a silent one counts as lost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    lost_seconds: float

    @property
    def beat_seconds(self) -> float:
        return self.lost_seconds / 6

    @property
    def poll_seconds(self) -> float:
        """New jobs are announced at once. This is for those whose pause has ended."""
        return min(self.beat_seconds, 5)

    @property
    def reconnect_seconds(self) -> float:
        return min(self.beat_seconds, 2)
