"""The fewest breakpoints that keep nearly all of a family's gain."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ...core.config import Config

BREAKPOINTS = 4
WORTH_MORE = 1.02
"""What further breakpoints must gain, as the geometric mean over the tuned ranges."""

Losses = Mapping[Config | None, float]
"""In one range, the logarithm of each config's time to the champion's. None is the launcher's rule."""


def breakpoints_of(configs: Sequence[Config | None]) -> int:
    """The ranges begin at the first row count, and the launcher's own rule follows the last."""
    return sum(one != other for one, other in pairwise([*configs, None]))


def merged(ranges: Sequence[Losses], tuned: int) -> list[Config | None]:
    """A config for each range. `tuned` of them have a champion, whose own loss is 0."""
    # By the last config and the number of breakpoints: the least loss, and its configs.
    best: dict[tuple[Config | None, int], tuple[float, list[Config | None]]] = {}
    for config, loss in ranges[0].items():
        best[config, 0] = loss, [config]
    beyond: Losses = {None: 0.0}
    for losses in [*ranges[1:], beyond]:
        before, best = best, {}
        for (last, count), (total, configs) in before.items():
            for config, loss in losses.items():
                key = config, count + (config != last)
                if total + loss < best.get(key, (math.inf,))[0]:
                    best[key] = total + loss, [*configs, config]
    allowed = tuned * math.log(WORTH_MORE)
    fitting = [(max(count, BREAKPOINTS), *found) for (_, count), found in best.items() if found[0] <= allowed]
    return min(fitting, key=lambda one: one[:2])[2][:-1]
