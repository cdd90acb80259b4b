"""The fewest breakpoints that keep nearly all of a family's gain."""

import math
from collections.abc import Sequence
from itertools import pairwise

from ...core.config import Config
from ..few_configs import Losses, by_breakpoints

BREAKPOINTS = 4
WORTH_MORE = 1.02
"""What further breakpoints must gain, as the geometric mean over the tuned ranges."""


def breakpoints_of(configs: Sequence[Config | None]) -> int:
    """The ranges begin at the first row count, and the launcher's own rule follows the last."""
    return sum(one != other for one, other in pairwise([*configs, None]))


def merged(ranges: Sequence[Losses], tuned: int) -> list[Config | None]:
    """A config for each range. `tuned` of them have a champion.

    A loss is the logarithm of a config's time to the champion's.
    """
    choices, allowed = by_breakpoints([*ranges, {None: 0.0}]), tuned * math.log(WORTH_MORE)
    fitting = (count for count, one in choices.items() if one.loss <= allowed)
    return choices[min(fitting, key=lambda count: (max(count, BREAKPOINTS), choices[count].loss))].configs[
        :-1
    ]
