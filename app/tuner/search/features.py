"""Candidates as vectors, so that those which should run alike lie close together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Parameter = bool | int | float | str | None
"""None stands for a parameter that a candidate lacks."""
Point = Mapping[str, Parameter]
Floats = NDArray[np.floating]
Integers = NDArray[np.intp]

# How much each kind of feature is expected to matter, as the squared distance between its extremes.
ORDER = 0.4
CHOICE = 0.5
POWER_OF_TWO = 0.2
ALIGNMENT = 0.2
VOLUME = 0.3
MODE = 0.3
QUIRK = 0.06
"""What one size has of its own, which the sizes beside it do not share."""
_MOST_MODES = 8
_MOST_QUIRKS = 64


@dataclass(frozen=True)
class _Feature:
    axis: int
    table: Floats
    """A row for each of the feature's coordinates, and a column for each value of the parameter."""
    weight: float


class Axis:
    """One parameter, with the values that it takes."""

    def __init__(self, name: str, values: Sequence[Parameter]) -> None:
        self.name = name
        self.levels = list(dict.fromkeys(values))
        self.numbers: Floats | None = None
        numbers: list[Any] = [one for one in self.levels if type(one) in (int, float)]
        words = [one for one in self.levels if isinstance(one, str)]
        if len(numbers) + len(words) == len(self.levels) and (
            not words or len(words) == 1 < len(numbers) - 1
        ):
            # One word among numbers, such as `default`, stands for some number. The others keep their order.
            numbers.sort()
            middle = len(numbers) // 2
            self.levels = [*numbers[:middle], *words, *numbers[middle:]]
            numbers[middle:middle] = numbers[middle : middle + len(words)]
            self.numbers = np.array(numbers, dtype=float)
        self._position = {level: position for position, level in enumerate(self.levels)}
        self.sizes: Integers | None = None
        """The values, if all are positive whole numbers."""
        if self.numbers is not None and all(type(one) is int and 0 < one < 2**62 for one in numbers):
            self.sizes = np.array(numbers)

    def position(self, value: Parameter) -> int | None:
        """Of that value, or for a number, of the nearest one."""
        if value in self._position or self.numbers is None or not isinstance(value, int | float):
            return self._position.get(value)
        by_ratio = self.sizes is not None and value > 0
        return int(np.abs(np.log(self.numbers / value) if by_ratio else self.numbers - value).argmin())

    def not_power_of_two(self) -> Floats:
        return (
            np.zeros(len(self.levels)) if self.sizes is None else 1.0 * (self.sizes & (self.sizes - 1) != 0)
        )

    def tables(self) -> list[tuple[Floats, float]]:
        """The features of each value, with their weights."""
        count = len(self.levels)
        order = np.linspace(0, 1, count)[None]
        if count == 2:
            return [(order, CHOICE)]
        if self.numbers is None:
            return [(_identity(count), CHOICE)]
        if self.sizes is None and count <= _MOST_MODES:
            # A few numbers that include 0 may well name modes, whose order means nothing.
            return [(order, MODE), (_identity(count), MODE)]
        tables: list[tuple[Floats, float]] = [(order, ORDER)]
        if count <= _MOST_QUIRKS:
            tables.append((_identity(count), QUIRK))
        if self.sizes is not None and (odd := self.not_power_of_two()).any():
            alignment = np.log2(self.sizes & -self.sizes)
            tables += [(odd[None], POWER_OF_TWO), (_unit(alignment, alignment)[None], ALIGNMENT)]
        return tables


class Features:
    """Each parameter gives the rank of its value, or its identity if values have no order. A size also
    gives its alignment and its identity. The product of all sizes stands for what a config needs of
    registers or memory.
    """

    def __init__(self, candidates: Sequence[Point]) -> None:
        names = dict.fromkeys(name for candidate in candidates for name in candidate)
        self.axes = [Axis(name, [candidate.get(name) for candidate in candidates]) for name in names]
        self.positions = np.array(
            [[axis.position(candidate.get(axis.name)) for candidate in candidates] for axis in self.axes],
            dtype=np.intp,
        ).reshape(len(self.axes), len(candidates))
        """A row for each axis, and a column for each candidate."""
        self._features = [
            _Feature(index, table, weight)
            for index, axis in enumerate(self.axes)
            if len(axis.levels) > 1
            for table, weight in axis.tables()
        ]
        self._volumes = self._log_volume(self.positions)
        self.weights = np.array([*(feature.weight for feature in self._features), VOLUME])
        heights = [*(len(feature.table) for feature in self._features), 1]
        self.membership = np.repeat(np.eye(len(heights)), heights, axis=1)
        """Which coordinates (columns) make up each feature (rows)."""

    def coordinates(self, positions: Integers) -> Floats:
        """A column for each column of `positions`."""
        rows = [feature.table[:, positions[feature.axis]] for feature in self._features]
        return np.vstack([*rows, _unit(self._log_volume(positions), self._volumes)])

    def odd_sizes(self, positions: Integers) -> Floats:
        """How many of each point's sizes are not powers of two."""
        counts = (axis.not_power_of_two()[row] for axis, row in zip(self.axes, positions, strict=True))
        return sum(counts, np.zeros(positions.shape[1]))

    def locate(self, point: Point) -> tuple[int, ...] | None:
        """The positions of any point's nearest values, or None if it has a choice that no candidate has."""
        found = [axis.position(point.get(axis.name)) if len(axis.levels) > 1 else 0 for axis in self.axes]
        return None if None in found else tuple(position or 0 for position in found)

    def _log_volume(self, positions: Integers) -> Floats:
        pairs = zip(self.axes, positions, strict=True)
        logs = (np.log(axis.sizes)[row] for axis, row in pairs if axis.sizes is not None)
        return sum(logs, np.zeros(positions.shape[1]))


def _identity(count: int) -> Floats:
    """Puts every value at distance 1 from every other."""
    identity: Floats = np.eye(count) * 0.5**0.5
    return identity


def _unit(values: Floats, extent: Floats) -> Floats:
    """`values` on the scale that takes `extent` to the range from 0 to 1."""
    low, high = (float(extent.min()), float(extent.max())) if extent.size else (0.0, 0.0)
    scaled: Floats = (values - low) / (high - low if high - low > 1e-6 else 1.0)
    return scaled
