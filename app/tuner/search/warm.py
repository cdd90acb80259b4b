"""What a search knows before its first measurement: stored neighbours, and the estimate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...backends.base import Backend
from ...core.config import Config
from ...core.deadline import OutOfTime
from ...core.results import is_estimate
from ...core.workload import Workload
from ...store.runs.neighbours import Neighbour
from .acquisition import Hint
from .features import Parameter, Point
from .space import Space
from .study import Search

ESTIMATES = 32
"""The most configs estimated for a prior. Each may cost a compile, which the screen then has cached."""
_ESTIMATES_AT_ONCE = 8

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WarmStart:
    neighbours: Sequence[Neighbour] = ()
    estimates: int = 0
    """How many configs were estimated."""
    hints: Sequence[Hint] = ()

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
    if is_estimate(backend.source):
        return WarmStart(neighbours, 0, hints)
    estimates = _estimate_hint(backend, workload, space.configs, hints, deadline, most)
    return WarmStart(neighbours, len(estimates), [*hints, estimates])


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


def _estimate_hint(
    backend: Backend,
    workload: Workload,
    configs: Sequence[Config],
    hints: Sequence[Hint],
    deadline: float | None,
    most: int,
) -> Hint:
    """A short search on estimates alone, from the first of `configs`. Empty if the backend has none."""
    search = Search(configs, first=[0], hints=hints)
    found: list[tuple[Point, float | None]] = []
    asked = search.ask(_ESTIMATES_AT_ONCE)
    while asked:
        try:
            estimates = backend.estimate(workload, [configs[index] for index in asked], deadline)
        except OutOfTime:
            break
        except Exception as error:
            # A host's compiler may write code that the model cannot follow. Measuring does not need it.
            _log.warning("The search of %s goes on without estimates: %r", workload, error)
            break
        if not all(estimate.samples_us or estimate.rejection for estimate in estimates):
            break
        for index, estimate in zip(asked, estimates, strict=True):
            search.tell(index, estimate.time_us)
            found.append((configs[index], estimate.time_us))
        asked = search.ask(min(_ESTIMATES_AT_ONCE, most - len(found)))
    return found
