"""The row counts at which a config of a user's function must be right, to serve a range of them."""

import math
import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from .chips import Chip
from .row_ranges import RowRange
from .workload import Workload

SPECIALISED_MULTIPLE = 16
"""Triton compiles other code for a number that this divides."""
_CANDIDATES = 4096
"""For each property. A count that has it comes within so many, or the property is not looked for."""
_CHEAP_ROWS = 256
_WATCHED_TILES = (8, 18)
"""They give 17 and 37 rows: primes, which leave a tail under any tile and any alignment."""

_Property = Callable[[int], bool]


@dataclass(frozen=True)
class Tiles:
    """The whole numbers that a launcher may divide its rows by, under a config and under the default."""

    ours: Collection[int]
    defaults: Collection[int]


def rows_to_check(workload: Workload, suits: RowRange, tiles: Tiles, chip: Chip) -> list[int]:
    """Multiples of `row_multiple` in the range, in rising order, without the workload's own.

    A check costs in proportion to the rows, and a tail tile is alike at every multiple. So the counts
    around multiples are few and low. The far end shows any cap on the grid.
    """
    step = workload.row_multiple
    first, last = suits[0] + -suits[0] % step, suits[1] - suits[1] % step
    chosen = {workload.rows, first, last}
    draw = random.Random(f"{workload.key} {first} {last}")
    # A launcher may have another path for more rows, so each doubling gets an odd count, which leaves a tail.
    doublings = (workload.rows << bit for bit in range((last // workload.rows).bit_length()))
    for low, high in pairwise(
        [first, *(rows for rows in doublings if rows < last or rows == workload.rows), last]
    ):
        if odd := range(low // step | 1, high // step + 1, 2):
            chosen.add(draw.choice(odd) * step)
    wanted = list(_properties(tiles, chip, step))
    candidates = {rows for size, has in wanted for rows in _lowest(has, size, (first, last), step)}
    missing = [has for _, has in wanted if not any(map(has, chosen)) and any(map(has, candidates))]
    while missing:
        best = max(candidates, key=lambda rows: (sum(has(rows) for has in missing), -rows))
        chosen.add(best)
        missing = [has for has in missing if not has(best)]
    return sorted(chosen - {workload.rows})


def witnesses(rows: int, counts: Collection[int], step: int, tiles: Tiles, chip: Chip) -> list[int]:
    """Two counts that show what a costly one of a range's `counts` would, if they run the same kernels.

    One is low, and lies as it does to every multiple. The other is the next that has no witnesses itself.
    Those are the last, and the highest odd count of each doubling, since a path may be for a band of rows.
    """
    odd = {(one // step).bit_length(): one for one in sorted(counts) if one // step % 2}
    above = min(one for one in (*odd.values(), max(counts)) if one >= rows)
    if rows <= _CHEAP_ROWS * step or rows == above:
        return []
    wanted = list(_properties(tiles, chip, step))
    own = [has for _, has in wanted if has(rows)]
    # Past a whole round of tiles over the cores, unless a tile is so large that it must be one of columns.
    lowest = max(size for size, _ in wanted if size <= max(rows // 8, step * SPECIALISED_MULTIPLE))
    below = range(lowest + step, rows // 2 + 1, step)[:_CANDIDATES]
    low = next((one for one in below if all(has(one) for has in own)), None)
    return [low, above] if low else []


def rows_to_watch(workload: Workload, suits: RowRange, tiles: Tiles) -> list[int]:
    """The lowest in the range with two tiles and a row, which give a tail and programs that can race."""
    step = workload.row_multiple
    first, last = -(-suits[0] // step), suits[1] // step
    lengths = set()
    # A tile that holds all the rows splits none, and is more likely one of columns.
    for tile in (*_WATCHED_TILES, *(one for one in tiles.ours if 1 < one < suits[1])):
        length = max(2 * tile + 1, first + (1 - first) % tile)
        lengths.add(length if length <= last else max(first, last - (last % 2 == 0)))
    return [length * step for length in sorted(lengths)]


def _properties(tiles: Tiles, chip: Chip, step: int) -> Iterator[tuple[int, _Property]]:
    """What some checked count should be like, each with the number near whose multiples to look.

    A kernel may tile all rows together or each batch's rows alone.
    """
    programs = (1, chip.vector_cores, chip.max_grid)
    for scale in {1, step}:
        ours = {scale * size for size in tiles.ours if size > 1}
        rounds = {scale * many * size for many in programs for size in (*tiles.ours, 1)} - {scale}
        for size in sorted({scale * SPECIALISED_MULTIPLE, *rounds}):
            yield from ((size, has) for has in _around(size, step))
        # A launcher may take one alignment for another, and drop a mask. Its tile may be a knob times a few.
        yield from ((size, _bare_multiple(size)) for size in sorted({scale * SPECIALISED_MULTIPLE, *ours}))
        for size in sorted({scale * one for one in (SPECIALISED_MULTIPLE, *tiles.defaults) if one > 1}):
            for tile in sorted(ours):
                yield size, _multiple_of_only(size, tile)
                yield tile, _multiple_of_only(tile, size)


def _around(size: int, step: int) -> list[_Property]:
    gap = math.gcd(size, step)
    return [
        lambda rows: rows % size == 0,
        lambda rows: rows > size and rows % size == gap,
        lambda rows: rows % size == size - gap,
    ]


def _bare_multiple(size: int) -> _Property:
    return lambda rows: rows % size == 0 and math.gcd(rows // size, 2 * 3) == 1


def _multiple_of_only(size: int, other: int) -> _Property:
    return lambda rows: rows % size == 0 and rows % other != 0


def _lowest(has: _Property, size: int, suits: RowRange, step: int) -> Iterator[int]:
    """The lowest count with the property, and some more, of which one may have other properties too."""
    gap, found = math.gcd(size, step), 0
    start = suits[0] // size * size
    for multiple in range(start, suits[1] + size + 1, size)[:_CANDIDATES]:
        for rows in (multiple - gap, multiple, multiple + gap):
            if suits[0] <= rows <= suits[1] and rows % step == 0 and has(rows):
                found += 1
                yield rows
        if found >= SPECIALISED_MULTIPLE:
            return
