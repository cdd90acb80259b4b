"""Speedup by operator and shape."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from ...core.workload import MAX_ROWS, MAX_WIDTH
from ...store.champions.served import Served
from .figures import Mean

MAX_SHAPES = 12
"""With more, the columns are bands of shapes."""
ROW_BANDS = (128, 4096, MAX_ROWS)
WIDTH_BANDS = (512, 2048, 16384, MAX_WIDTH)
LEVEL_EDGES = (0.8, 0.98, 1.02, 1.1, 1.25, 1.5, 2.0)
"""Between the colours. They are fixed, so that two chips can be compared by eye."""


class Band(NamedTuple):
    least: int
    most: int
    label: str

    @property
    def parameter(self) -> str:
        return str(self.most) if self.least == self.most else f"{self.least}-{self.most}"


class Column(NamedTuple):
    width: Band
    rows: Band


@dataclass(frozen=True)
class Cell:
    mean: Mean
    workloads: int
    champion_id: int
    """Of the first, which is all there is to open where there is one workload."""

    @property
    def level(self) -> int:
        return bisect_right(LEVEL_EDGES, round(self.mean.value or 1, 2))


@dataclass(frozen=True)
class Line:
    op: str
    cells: dict[Column, Cell]
    overall: Cell


@dataclass(frozen=True)
class HeatMap:
    columns: list[Column]
    lines: list[Line]

    @property
    def widths(self) -> list[tuple[str, int]]:
        """Each width's label, and the number of columns under it."""
        labels = (column.width.label for column in self.columns)
        return [(label, len(list(same))) for label, same in groupby(labels)]


def heat_map(scores: Sequence[Served], speedup_of: Callable[[Served], float | None]) -> HeatMap:
    shapes = {(score.width, score.rows) for score in scores}
    exact = len(shapes) <= MAX_SHAPES
    columns = {
        (width, rows): Column(_band(width, WIDTH_BANDS, exact), _band(rows, ROW_BANDS, exact))
        for width, rows in shapes
    }
    grouped: dict[str, dict[Column, list[Served]]] = defaultdict(lambda: defaultdict(list))
    for score in scores:
        grouped[score.op][columns[score.width, score.rows]].append(score)

    def cell(members: list[Served]) -> Cell:
        return Cell(Mean.of(map(speedup_of, members)), len(members), members[0].id)

    lines = [
        Line(
            op,
            {column: cell(members) for column, members in groups.items()},
            cell([score for members in groups.values() for score in members]),
        )
        for op, groups in sorted(grouped.items())
    ]
    return HeatMap(sorted(set(columns.values())), lines)


def _band(extent: int, edges: Sequence[int], exact: bool) -> Band:
    if exact:
        return Band(extent, extent, str(extent))
    index = bisect_left(edges, extent, hi=len(edges) - 1)
    if index == 0:
        return Band(1, edges[0], f"\N{LESS-THAN OR EQUAL TO} {edges[0]}")
    below, most = edges[index - 1], edges[index]
    return Band(below + 1, most, f"> {below}" if most == edges[-1] else f"{below + 1}\N{EN DASH}{most}")
