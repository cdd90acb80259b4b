"""A knob that was found in a launcher, and the values that are worth trying."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from ...core.chips import Chip
from ...core.config import Config
from ...core.integers import cdiv, next_power_of_two, powers_of_two
from ...core.values import Value

MAX_CANDIDATES = 256
"""Each is planned at every row count, by running the launcher."""
_FLOAT_BYTES = 4
_ALIGNED = 16
_LEAST_COLUMNS = 32
"""A smaller tile size is taken to count rows."""

Role = Literal["tile", "programs", "option", "given"]


@dataclass(frozen=True)
class Knob:
    name: str
    role: Role
    place: str
    """In words, such as "a local variable"."""
    own: int = 0
    """What the launcher gave it in the call that was looked at. For programs, the grid's other axes."""
    values: tuple[Value, ...] = ()
    """Unless they follow from the shape."""
    parameter: str = ""
    """The kernel's name for it."""
    least: int = 1
    most: float = math.inf
    powers_of_two_only: bool = False

    def values_for(self, rows: int, width: int, chip: Chip) -> list[Value]:
        if self.values:
            return list(self.values)
        if self.role == "programs":
            cores = cdiv(chip.vector_cores, self.own)
            return sorted({max(cores // 2, 1), cores, 2 * cores})
        sizes = (
            {self.own // 2, 2 * self.own}
            | self._of_rows(rows, width, chip)
            | self._of_columns(rows, width, chip)
        )
        any_size = chip.is_ascend and not self.powers_of_two_only
        return sorted(
            one for one in sizes if self.least <= one <= self.most and (any_size or is_power_of_two(one))
        )

    def _of_rows(self, rows: int, width: int, chip: Chip) -> set[int]:
        if self.own >= _LEAST_COLUMNS and self.own * width > _FLOAT_BYTES * chip.ub_bytes:
            return set()
        per_core = cdiv(rows, chip.vector_cores)
        most = min(2 * per_core, max(chip.ub_bytes // (_FLOAT_BYTES * width), 4 * self.own))
        powers = powers_of_two(1, most)
        return {
            one for one in (*powers, *(3 * one for one in powers), per_core, cdiv(per_core, 2)) if one <= most
        }

    def _of_columns(self, rows: int, width: int, chip: Chip) -> set[int]:
        if self.own < _LEAST_COLUMNS:
            return set()
        # A tile that is longer than a row runs over all elements.
        whole = width if self.own <= next_power_of_two(width) else rows * width
        least, most = max(self.own // 8, _ALIGNED), chip.ub_bytes // (2 * _FLOAT_BYTES)
        parts = (whole // count for count in (1, 2, 3, 4) if whole % (count * _ALIGNED) == 0)
        sizes = (*powers_of_two(least, next_power_of_two(whole)), *parts)
        return {one for one in sizes if least <= one <= most}


def is_power_of_two(size: int) -> bool:
    return size == next_power_of_two(size)


def combinations(default: Config, axes: Sequence[Sequence[dict[str, Value]]], limit: int) -> list[Config]:
    """Each axis lists changes, and may be left alone. Of too many, the single ones and a seeded sample."""
    options = [[{}, *axis] for axis in axes]
    if math.prod(map(len, options)) <= limit:
        chosen = list(product(*options))
    else:
        draw = random.Random(0).choice
        chosen = [(one,) for axis in axes for one in axis]
        chosen += [tuple(map(draw, options)) for _ in range(limit - len(chosen))]
    merged = ({name: value for change in changes for name, value in change.items()} for changes in chosen)
    return list(dict.fromkeys([default, *(default.replace(**one) for one in merged)]))
