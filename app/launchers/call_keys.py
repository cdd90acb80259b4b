"""A cheap key that is equal for calls with equal shapes, dtypes and scalars."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

from .decorated import is_tensor, word

Key = tuple[object, ...]
Picker = Callable[[tuple[Any, ...]], tuple[Any, ...]]

_BY_VALUE = frozenset({bool, int, float, str})
_MAX_LAYOUTS = 1024
_shape_and_dtype = attrgetter("shape", "dtype")


class CallKeys:
    """Calls with the same keywords and types share a layout, so that no Python runs for each argument."""

    def __init__(self, positional: Sequence[str]) -> None:
        self._positional = positional
        self._ignored: set[str] = set()
        self._layouts: dict[Key, Callable[[tuple[Any, ...]], Key]] = {}

    def ignore(self, names: set[str]) -> None:
        """These do not tell workloads apart, and may differ in every call."""
        if not names <= self._ignored:
            self._ignored |= names
            self._layouts = {}

    def of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Key:
        values = (*args, *kwargs.values()) if kwargs else args
        layout = (*map(type, values), *kwargs)
        if (key_of := self._layouts.get(layout)) is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts = {}
            names = [*self._positional, *[""] * len(args)][: len(args)]
            key_of = self._layouts[layout] = self._reader([*names, *kwargs], values)
        return key_of(values)

    def _reader(self, names: list[str], example: tuple[Any, ...]) -> Callable[[tuple[Any, ...]], Key]:
        places: list[list[int]] = [[], [], []]
        tensors, scalars, others = places
        for place, (name, value) in enumerate(zip(names, example, strict=True)):
            if is_tensor(value):
                tensors.append(place)
            elif value is not None and name not in self._ignored:
                (scalars if type(value) in _BY_VALUE else others).append(place)
        pick_tensors, pick_scalars, pick_others = map(_picker, places)

        def key_of(values: tuple[Any, ...]) -> Key:
            return (
                key_of,  # It stands for the layout, and is cheaper to hash.
                values[tensors[0]].device if tensors else None,
                pick_scalars(values),
                tuple(map(word, pick_others(values))) if others else None,
                *map(_shape_and_dtype, pick_tensors(values)),
            )

        return key_of


def tensor_picker(example: tuple[Any, ...]) -> Picker:
    """Of calls with this one's key, it takes the arguments that are tensors or may hold some."""
    return _picker([place for place, value in enumerate(example) if _may_hold_tensors(value)])


def _may_hold_tensors(value: Any) -> bool:
    """Numbers, as in a grid or a shape, will be numbers in the next call too. An empty list may fill."""
    if isinstance(value, tuple | list):
        return not value or not _BY_VALUE.issuperset(map(type, value))
    return is_tensor(value) or isinstance(value, dict)


def _picker(places: list[int]) -> Picker:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
