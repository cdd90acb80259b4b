"""Other lengths, indexes and offsets than a call's own, as far as the default stays within bounds on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy
import torch

from ..calls.views import views_in
from .effects import Effects, are_identical
from .inputs import Inputs

_DTYPES = (torch.int16, torch.int32, torch.int64)
"""Bytes hold quantised values or masks."""
_SCALARS_TRIED = 4
"""As a bound of one tensor. Each costs a run or two."""

Trial = tuple[Inputs, Effects]
Vet = Callable[[Inputs], Effects | None]
"""The default's effects in the interpreter, if it does no harm."""


@dataclass(frozen=True)
class _Integers:
    """The elements of a storage that a tensor covers. Negative ones mark padding, and stay."""

    place: int
    at: torch.Tensor
    values: torch.Tensor
    most: int | None = None
    longest_gap: int | None = None
    """Like `most`, it is what a scalar of the call promises."""

    @property
    def is_sorted(self) -> bool:
        """A run of consecutive numbers is more likely to be indexes."""
        steps = self.values.diff()
        return bool((steps >= 0).all() and steps.any() and (steps != 1).any())

    def put(self, inputs: Inputs, values: torch.Tensor) -> Inputs:
        elements = inputs.elements(self.place).clone()
        elements[self.at] = values.to(elements.dtype)
        return inputs.holding({self.place: elements})

    def others(self, low: int, top: int, is_extreme: bool) -> torch.Tensor:
        """Up to `top`, which is among them. Offsets stay in order, and distinct indexes distinct."""
        count, top = len(self.values), min(top, self.most or top)
        is_distinct = len(torch.unique(self.values)) == count
        random = numpy.random.default_rng(self.place)
        if self.is_sorted:
            first, gap = int(self.values[0]), int(is_distinct)
            room = top - first - gap * (count - 1)
            drawn = numpy.sort(random.integers(0, 0 if is_extreme else room, count, endpoint=True))
            drawn[0], drawn[-1] = 0, room
            if self.longest_gap:
                drawn[1:] = _levelled(numpy.diff(drawn), self.longest_gap - gap).cumsum()
            return torch.from_numpy(drawn + first + gap * numpy.arange(count))
        if is_distinct:
            low = top - count + 1 if is_extreme else min(low, top - count + 1)
            drawn = low + random.choice(top - low, count - 1, replace=False)
            return torch.from_numpy(numpy.insert(drawn, count // 2, top))
        drawn = random.integers(top if is_extreme else min(low, top), top, count, endpoint=True)
        drawn[0], drawn[-1] = top if is_extreme else min(low, top), top
        return torch.from_numpy(drawn)


def has_integers(inputs: Inputs) -> bool:
    return any(_integers_in(inputs))


def other_integers(own: Trial, vet: Vet) -> list[Trial]:
    """At most two, however many tensors there are: one with the largest values, and one with a spread."""
    tops = [(_bounded(one, own, vet), _top(one, own, vet)) for one in _integers_in(own[0])]
    found = [own]
    for is_extreme in (True, False):
        trial = own
        for integers, top in tops:
            # A length of 0 is often outside the domain.
            for low in (0,) if is_extreme else (0, 1):
                values = integers.others(low, top, is_extreme)
                if torch.equal(values, integers.values):
                    break
                if effects := vet(inputs := integers.put(trial[0], values)):
                    trial = inputs, effects
                    break
        if not any(_are_alike(trial[1], effects) for _, effects in found):
            found.append(trial)
    return found[1:]


def _bounded(integers: _Integers, own: Trial, vet: Vet) -> _Integers:
    gap = _bound(int(integers.values.diff().max()), own, vet) if integers.is_sorted else None
    return replace(integers, most=_bound(int(integers.values.max()), own, vet), longest_gap=gap)


def _bound(largest: int, own: Trial, vet: Vet) -> int | None:
    """The scalar that promises how large they get, as `max_seqlen` does.

    Any other would hide faults at larger values. So the default must do the same under another true promise.
    """
    inputs, before = own

    def is_alike(name: str, value: int) -> bool:
        return (effects := vet(inputs.given(name, value))) is not None and _are_alike(effects, before)

    arguments = inputs.example.call["arguments"].items()
    scalars = sorted((value, name) for name, value in arguments if type(value) is int and value >= largest)
    for value, name in scalars[:_SCALARS_TRIED] if largest else ():
        if value == largest:
            if is_alike(name, value + 1):
                return value
        elif is_alike(name, largest) and not is_alike(name, 0):
            return value
    return None


def _levelled(gaps: Any, longest: int) -> Any:
    """What is cut from the long ones goes to the first that have room, so that the end stays."""
    kept = gaps.clip(max=longest)
    room = longest - kept
    return kept + ((gaps - kept).sum() - (room.cumsum() - room)).clip(0, room)


def _top(integers: _Integers, own: Trial, vet: Vet) -> int:
    """The largest value that the call's sizes suggest, and that still changes what the default does.

    It is tried in the last element, since an earlier row's overrun only reaches the next row.
    """
    inputs, before = own
    top = int(integers.values.max())
    limit = torch.iinfo(inputs.elements(integers.place).dtype).max
    for size in sorted(one for one in _sizes(inputs) if top < one <= limit):
        for value in (one for one in (size, size - 1) if one > top):
            values = torch.cat([integers.values[:-1], torch.tensor([value])])
            if effects := vet(integers.put(inputs, values)):
                if not _are_alike(effects, before):
                    top, before = value, effects
                break
        else:
            return top
        if value < size:
            return top
    return top


def _sizes(inputs: Inputs) -> set[int]:
    arguments = inputs.example.call["arguments"]
    shapes = [view["shape"] for view in views_in(arguments)]
    sizes = {size for shape in shapes for size in (*shape, int(numpy.prod(shape[:-1])))}
    # A larger number is a seed, and as a length it could loop for hours.
    largest = max(int(numpy.prod(shape)) for shape in shapes)
    return sizes | {one for one in arguments.values() if type(one) is int and one <= largest}


def _integers_in(inputs: Inputs) -> Iterator[_Integers]:
    for place, elements in inputs.plain_storages():
        if elements.dtype in _DTYPES:
            covered, every = torch.zeros(len(elements), dtype=torch.bool), torch.arange(len(elements))
            for view in views_in(inputs.example.call["arguments"]):
                if view["storage"] == place:
                    offset = view["offset"] // elements.element_size()
                    covered[every.as_strided(view["shape"], view["strides"], offset)] = True
            if len(at := every[covered & (elements >= 0)]):
                yield _Integers(place, at, elements[at].long())


def _are_alike(first: Effects, second: Effects) -> bool:
    ours, theirs = first.outputs, second.outputs
    return ours.keys() == theirs.keys() and all(are_identical(ours[key], theirs[key]) for key in ours)
