"""Recognises a known call at a row count that it has not had yet, from its key alone.

A key is nested tuples. Two keys that differ only in multiples of one length, such as the tokens of a
prefill, make a pattern. A function's checks and `Key` compare a call's numbers with one another. So they come
out alike for two lengths, unless one makes a growing number equal to a fixed one, or puts it on the other
side. A pattern leaves out the first kind of length, and a stretch of it ends before the second.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from ..core.integers import cdiv
from ..core.row_ranges import RowRange
from .answers import between_cuts

Item = TypeVar("Item")

MAX_PATTERNS = 32
MAX_STRETCHES = 64
"""Of one pattern, between two powers of two."""
_MAX_SAMPLES = 32
_MAX_RECENT = 256
"""To keep each row count for long would set off full garbage collections, which stop the model."""


class Sample(NamedTuple):
    """A call that went the ordinary way."""

    key: tuple[Any, ...]
    kind: Hashable
    """All that was concluded from the key and must not follow the length, such as the call's family."""
    sizes: tuple[Any, ...]
    """What was concluded and may follow it. The row count comes first."""


@dataclass(eq=False)
class Pattern(Generic[Item]):
    kind: Hashable
    length_in: Callable[[tuple[Any, ...]], int]
    """0 for a key that is not of this pattern."""
    sizes_at: Callable[[Any], tuple[Any, ...]]
    multiple: int
    """The rows for each unit of length."""
    cuts: set[int]
    product: int
    """Of its fixed numbers. Only a length that divides it can make a growing number equal to one of them."""
    stretches: dict[int, list[tuple[int, int, int, Item]]]
    """By a length's bits: the first length, the last, a multiple of those that are left out, and the item."""

    def has_room(self, length: int) -> bool:
        return len(self.stretches.get(length.bit_length(), ())) < MAX_STRETCHES

    def add(self, length: int, rows: RowRange, item: Item, numbers: Iterable[int] = ()) -> None:
        """For the lengths around this one that give such `rows`. `numbers` count as fixed ones too."""
        within = cdiv(rows[0], self.multiple), rows[1] // self.multiple
        first, last = between_cuts(length, self.cuts, within)
        product = self.product * math.prod(filter(None, numbers))
        if first < last and product % length and self.has_room(length):
            bits = length.bit_length()
            self.stretches[bits] = [*self.stretches.get(bits, ()), (first, last, product, item)]


class Patterns(Generic[Item]):
    """Its lists are replaced and never changed, so threads share it without a lock."""

    def __init__(self) -> None:
        self._patterns: list[Pattern[Item]] = []
        self._samples: deque[Sample] = deque(maxlen=_MAX_SAMPLES)
        self._recent: deque[object] = deque()

    def keep(self, cache: dict[Any, Any], key: object, found: object) -> None:
        """For a while, since each of a model's layers makes the same call."""
        cache[key] = found
        self._recent.append(key)
        if len(self._recent) > _MAX_RECENT:
            cache.pop(self._recent.popleft(), None)

    def find(self, key: tuple[Any, ...], take: Callable[[Item, int, int], Any]) -> Any:
        """The first result of `take(item, length, rows)` that is not None, for the stretches of a key."""
        for pattern in self._patterns:
            if length := pattern.length_in(key):
                for first, last, product, item in pattern.stretches.get(length.bit_length(), ()):
                    if first <= length <= last and product % length:
                        taken = take(item, length, length * pattern.multiple)
                        if taken is not None:
                            return taken
        return None

    def learn(self, sample: Sample) -> tuple[Pattern[Item], int] | None:
        """The sample's pattern and length, if a stretch may begin from it."""
        known = (one for one in self._patterns if one.kind == sample.kind)
        found = next((one for one in known if _is_of(one, sample)), None)
        if found is None:
            earlier = (one for one in reversed(self._samples.copy()) if one.kind == sample.kind)
            found = next(filter(None, (_pattern_of(one, sample) for one in earlier)), None)
            if found is None:
                self._samples.append(sample)
                return None
            self._patterns = [found, *self._patterns][:MAX_PATTERNS]
        length = found.length_in(sample.key)
        return (found, length) if found.product % length and found.has_room(length) else None

    def drop(self, is_outdated: Callable[[Item], bool]) -> None:
        for pattern in self._patterns:
            pattern.stretches = {
                bits: [one for one in stretches if not is_outdated(one[-1])]
                for bits, stretches in pattern.stretches.copy().items()
            }


def _is_of(pattern: Pattern[Any], sample: Sample) -> bool:
    length = pattern.length_in(sample.key)
    return length > 0 and pattern.sizes_at(length) == sample.sizes


def _pattern_of(one: Sample, other: Sample) -> Pattern[Any] | None:
    pairs = list(_pairs(one.key, other.key, "key"))
    growing = [(a, b, path) for a, b, path in pairs if a != b]
    if not growing or not all(type(a) is type(b) is int and min(a, b) > 1 for a, b, _ in growing):
        return None
    length, other_length, path = min(growing)
    sizes = [*growing, *(pair for pair in _pairs(one.sizes, other.sizes, "") if pair[0] != pair[1])]
    if one.sizes[0] == other.sizes[0] or not all(
        type(a) is type(b) is int and a % length == 0 and a // length * other_length == b for a, b, _ in sizes
    ):
        return None
    names: dict[str, Any] = {}

    def spelled(a: Any, b: Any) -> str:
        if a == b:
            names[name := f"part{len(names)}"] = a
            return name
        if isinstance(a, tuple):
            return f"({''.join(f'{spelled(*pair)}, ' for pair in zip(a, b, strict=True))})"
        return "length" if a == length else f"{a // length} * length"

    source = f"""
def length_in(key):
    try:
        length = {path}
    except (LookupError, TypeError):
        return 0
    return length if type(length) is int and length > 1 and key == {spelled(one.key, other.key)} else 0

def sizes_at(length):
    return {spelled(one.sizes, other.sizes)}
"""
    exec(compile(source, "<pattern of a call>", "exec"), names)
    fixed = [abs(a) for a, b, _ in pairs if type(a) is int and a == b != 0]
    factors = {a // length for a, _, _ in sizes}
    cuts = {number // factor + 1 for number in fixed for factor in factors}
    product, multiple = math.prod([*fixed, *factors]), one.sizes[0] // length
    return Pattern(one.kind, names["length_in"], names["sizes_at"], multiple, cuts, product, {})


def _pairs(one: Any, other: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        for at, pair in enumerate(zip(one, other, strict=True)):
            yield from _pairs(*pair, f"{path}[{at}]")
    else:
        yield one, other, path
