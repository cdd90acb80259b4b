"""What a tuning tells its caller, as it goes and at its end."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.results import Champion, SpaceCounts
from ..core.workload import Workload
from .range_summary import RangeSummary
from .search.explore import Stop
from .search.warm import WarmStart


@dataclass(frozen=True)
class Progress:
    stage: Literal["search", "race"]
    counts: SpaceCounts
    best_time_us: float | None
    workload: Workload | None = None


@dataclass(frozen=True)
class TuneResult:
    run_id: int
    champion: Champion
    """What is served now."""
    previous: Champion | None
    """The incumbent on the same target when the run began."""
    counts: SpaceCounts
    """Over this run and the earlier ones that it took up."""
    reused: int
    """How many of the measured configs came from earlier runs."""
    stopped_by: Stop
    raced: bool
    notes: tuple[str, ...]
    seconds: float
    """Row counts that were tuned together each get an equal part of the whole."""
    warm_start: WarmStart = field(default_factory=WarmStart)
    whole_range: RangeSummary | None = None
    """Shared by the row counts that were tuned together."""

    def to_json(self) -> dict[str, Any]:
        return {
            **self.champion.to_json(),
            "default_config": dict(self.champion.default_config),
            "previous_config": dict(self.previous.config) if self.previous else None,
            "pipe_utilisation": self.champion.pipe_utilisation and dict(self.champion.pipe_utilisation),
            "run_id": self.run_id,
            "counts": self.counts.to_json(),
            "reused": self.reused,
            "warm_start": self.warm_start.to_json(),
            "stopped_by": self.stopped_by,
            "raced": self.raced,
            "notes": list(self.notes),
            "seconds": round(self.seconds, 3),
        }
