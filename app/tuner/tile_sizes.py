"""The obvious tiles: those that share the rows evenly among the cores, so that none computes padding."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..core.config import Config
from ..core.integers import cdiv
from .row_times import round_size

_NO_TILES = ("num_warps", "num_stages")
_SMALL = 8
_DIGITS = 4
"""A rounded tile is at most an eighth too large."""


def even_tiles(
    bases: Iterable[Config], candidates: Sequence[Config], per_core: int, rounded: bool = False
) -> list[Config]:
    """For each base, the candidates most like it whose tiles are the even ones just above and below its own.

    `rounded` lets a tile be a little larger, so that nearby row counts ask for the same one.
    """
    if (knob := _tile_knob(candidates, per_core)) is None:
        return []
    by_size: dict[int, list[Config]] = defaultdict(list)
    for config in candidates:
        if type(size := config.get(knob)) is int:
            by_size[size].append(config)
    found = []
    for base in bases:
        # The largest choice seldom fits.
        own = size if type(size := base.get(knob)) is int and size > 0 else cdiv(max(*by_size, 1), 2)
        for trips in (max(per_core // own, 1), cdiv(per_core, own)):
            if sizes := sorted(one for one in by_size if one * trips >= per_core):
                most = round_size(sizes[0], _DIGITS) if rounded else sizes[0]
                alike = by_size[max(one for one in sizes if one <= most)]
                found.append(min(alike, key=lambda one: sum(one[key] != base.get(key) for key in one)))
    return list(dict.fromkeys(found))


def _tile_knob(candidates: Sequence[Config], per_core: int) -> str | None:
    """`BT`, or else the knob with the most values that could count the rows of a tile."""
    sizes: dict[str, set[int]] = defaultdict(set)
    for config in candidates:
        if "BT" in config:
            return "BT" if any(type(one.get("BT")) is int for one in candidates) else None
        for name, value in config.items():
            if type(value) is int and name not in _NO_TILES and 0 < value <= max(2 * per_core, _SMALL):
                sizes[name].add(value)
    return max(sizes, key=lambda name: len(sizes[name]), default=None)
