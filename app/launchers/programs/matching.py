"""Which launch of an earlier commit is which of this one.

A launch is known by its kernel and its tensors. Lines, folders and files change between commits, and so may
its tile, with the grid, the scalars and the scratch tensors that follow from it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from .report import Item, Shape

_Tensor = tuple[str | None, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Launch:
    """One shape of an item."""

    index: int
    item: Item
    shape: Shape

    @cached_property
    def tensors(self) -> dict[str, _Tensor]:
        return {name: (self.item.dtypes.get(name), sizes) for name, sizes in self.shape.shapes.items()}

    @cached_property
    def data(self) -> tuple[_Tensor, ...]:
        return tuple(self.tensors.values())

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {**self.item.options, **self.item.config}

    @cached_property
    def origin(self) -> tuple[str, str, str]:
        files = (
            PurePath(place.rpartition(":")[0]).name
            for place in (self.item.definition or "", self.item.location)
        )
        return self.item.source_hash, next(files), next(files)


def launches_of(items: Sequence[Item]) -> list[Launch]:
    """In the order of their lines, which unlike the order of tests is the same in each run."""
    order = sorted(range(len(items)), key=lambda index: _position(items[index].location))
    return [
        Launch(index, items[index], shape)
        for index in order
        for shape in (items[index], *items[index].other_shapes)
    ]


def former_names(old: Sequence[Item], new: Sequence[Item]) -> dict[str, str]:
    """Each kernel's name in the baseline. One that was only renamed has the same text."""
    before, now = {item.kernel for item in old}, {item.kernel for item in new}
    gone = {item.source_hash: item.kernel for item in old if item.kernel not in now}
    return {
        item.kernel: item.kernel if item.kernel in before else gone.get(item.source_hash, item.kernel)
        for item in new
    }


def match(old: Sequence[Launch], new: Sequence[Launch], names: Mapping[str, str]) -> dict[Launch, Launch]:
    """From new to old, one to one. The closest pairs are taken first."""
    keys: list[Callable[[Launch], object]] = [
        lambda one: (one.data, one.shape.grid, repr((one.shape.scalars, one.settings))),
        lambda one: one.data,
        lambda one: None,
    ]
    pairs: dict[Launch, Launch] = {}
    for key in keys:
        groups: dict[object, tuple[list[Launch], list[Launch]]] = defaultdict(lambda: ([], []))
        taken = set(pairs.values())
        for one in old:
            if one not in taken:
                groups[one.item.kernel, key(one)][0].append(one)
        for one in new:
            if one not in pairs:
                groups[names[one.item.kernel], key(one)][1].append(one)
        for group in groups.values():
            for _, before, now in sorted(_candidates(*group), key=lambda found: found[0]):
                if before not in taken and now not in pairs:
                    pairs[now] = before
                    taken.add(before)
    return pairs


def _position(location: str) -> tuple[str, int, str]:
    file, _, line = location.rpartition(":")
    return file, len(line), line


def _candidates(old: list[Launch], new: list[Launch]) -> Iterator[tuple[tuple[int, ...], Launch, Launch]]:
    for first, before in enumerate(old):
        for second, now in enumerate(new):
            if (distance := _distance(before, now)) is not None:
                yield (*distance, abs(first - second)), before, now


def _distance(old: Launch, new: Launch) -> tuple[int, ...] | None:
    """None if they do different work, as when a test has changed its shape."""
    is_edited = old.item.source_hash != new.item.source_hash
    if len(old.data) == len(new.data):
        tensors = list(zip(old.data, new.data, strict=True))
    else:
        tensors = [(one, new.tensors[name]) for name, one in old.tensors.items() if name in new.tensors]
        if not (is_edited and tensors):
            return None
    changed = [pair for pair in tensors if pair[0] != pair[1]]
    if changed and not _are_scratch(changed, tensors, old, new):
        return None
    settings = [(old.settings.get(name), new.settings.get(name)) for name in {*old.settings, *new.settings}]
    settings = [pair for pair in settings if pair[0] != pair[1]]
    scalars = sum(new.shape.scalars.get(name, value) != value for name, value in old.shape.scalars.items())
    is_retiled = is_edited or bool(settings)
    if not is_retiled and (changed or (scalars and old.shape.grid == new.shape.grid)):
        return None
    # A flag picks another path through the kernel, while an integer is most likely a tile.
    flags = sum(type(one) is not int and type(other) is not int for one, other in settings)
    moves = sum(one != other for one, other in zip(old.origin, new.origin, strict=True))
    return len(changed), scalars, flags, len(settings), moves


def _are_scratch(
    changed: list[tuple[_Tensor, _Tensor]], tensors: list[tuple[_Tensor, _Tensor]], old: Launch, new: Launch
) -> bool:
    """Whether each has a part for each program, and the first or the largest tensor is not among them."""
    largest = max(tensors, key=lambda pair: math.prod(pair[0][1]))
    if tensors[0] in changed and largest in changed:
        return False
    grids = [
        *zip(old.shape.grid, new.shape.grid, strict=True),
        (math.prod(old.shape.grid), math.prod(new.shape.grid)),
    ]
    return all(
        one[0] == other[0]
        and any(math.prod(one[1]) * now == math.prod(other[1]) * before for before, now in grids)
        for one, other in changed
    )
