"""What each number of breakpoints loses at best, and with which configs. Tuning and patches both ask here."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..core.config import Config

Losses = Mapping[Config | None, float]
"""What each config that may serve a range of rows would lose there. None is the default rule."""


class Choice(NamedTuple):
    """A config for each range, as a chain from the last."""

    loss: float
    config: Config | None
    before: "Choice | None"

    @property
    def configs(self) -> list[Config | None]:
        return [one.config for one in self._chain()][::-1]

    def _chain(self) -> Iterator["Choice"]:
        link: Choice | None = self
        while link:
            yield link
            link = link.before


def by_breakpoints(ranges: Sequence[Losses]) -> dict[int, Choice]:
    """The ranges are in order, and each has a config. A breakpoint is a change from one config to another."""
    best = {0: {config: Choice(loss, config, None) for config, loss in ranges[0].items()}}
    for losses in ranges[1:]:
        before, best = best, {}
        for count, ends in before.items():
            leaders = sorted(ends.values(), key=lambda one: one.loss)[:2]
            for config, loss in losses.items():
                other = next((one for one in leaders if one.config != config), None)
                for changes, last in ((count, ends.get(config)), (count + 1, other)):
                    held = best.get(changes, {}).get(config)
                    if last and last.loss + loss < (held.loss if held else math.inf):
                        best.setdefault(changes, {})[config] = Choice(last.loss + loss, config, last)
    return {count: min(ends.values(), key=lambda one: one.loss) for count, ends in best.items()}
