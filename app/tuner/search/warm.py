"""What a search knows before its first measurement: stored neighbours, and the estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...backends.base import Backend
from ...core.config import Config
from ...core.results import is_estimate
from ...core.workload import Workload
from ...store.runs.neighbours import Neighbour
from .acquisition import Hint
from .features import Parameter, Point
from .space import Space

ESTIMATES = 32
"""The most configs estimated for a prior. Each may cost a compile, which the screen then has cached."""


@dataclass(frozen=True)
class WarmStart:
    neighbours: Sequence[Neighbour] = ()
    hints: Sequence[Hint] = ()
    """The neighbours'."""
    most: int = 0
    deadline: float | None = None
    """These two limit the estimates that the first measurement waits for."""
    estimated: dict[Config, float | None] = field(default_factory=dict)
    """Filled by the search, with None for a config that does not compile."""

    @property
    def estimates(self) -> int:
        return len(self.estimated)

    def to_json(self) -> dict[str, Any]:
        neighbours = [
            {**one.workload.to_json(), "target": one.target.to_json(), "source": one.source}
            for one in self.neighbours
        ]
        return {"neighbours": neighbours, "estimates": self.estimates}


def warm_start(
    workload: Workload,
    backend: Backend,
    space: Space,
    neighbours: Sequence[Neighbour],
    deadline: float | None,
    most: int = ESTIMATES,
) -> WarmStart:
    hints = [_neighbour_hint(neighbour, workload, space.default) for neighbour in neighbours]
    return WarmStart(neighbours, hints, 0 if is_estimate(backend.source) else most, deadline)


def _neighbour_hint(neighbour: Neighbour, workload: Workload, default: Config) -> Hint:
    """Its trials, as they would look on this workload. Another release's configs may lack some keys."""
    return [
        (_rescaled({**default, **config}, neighbour.workload.width, workload.width), time_us)
        for config, time_us in neighbour.times_us.items()
    ]


def _rescaled(config: dict[str, Parameter], their_width: int, our_width: int) -> Point:
    """A tile of whole rows keeps its area, which is what the UB limits."""
    rows, columns = config.get("BT"), config.get("BLOCK_N")
    if not (isinstance(rows, int) and isinstance(columns, int) and columns >= their_width):
        return config
    growth = our_width / their_width
    return {**config, "BT": rows / growth, "BLOCK_N": columns * growth}
