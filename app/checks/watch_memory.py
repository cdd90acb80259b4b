"""Stands between the interpreter and memory for one launch, and judges each access.

A pointer holds the number of its argument in its top bits, so that it keeps it through any arithmetic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy
from triton._C.libtriton import interpreter as native

from .interpreter_syntax import running_statement
from .watch import NO_TENSOR, Fault, Kind, report
from .watch_races import Access, Array, History, Order

_TAG = 52
_HALF = 1 << (_TAG - 1)
_load, _store, _atomic_rmw, _atomic_cas = native.load, native.store, native.atomic_rmw, native.atomic_cas


@dataclass(frozen=True)
class _Argument:
    name: str
    pointer: int
    element_size: int
    start: int
    """Of its storage, as is the size."""
    size: int


def untagged(pointers: Array) -> Array:
    signed = pointers.view(numpy.int64)
    addresses: Array = signed - ((signed + _HALF) >> _TAG << _TAG)
    return addresses.view(numpy.uint64)


class Memory:
    """`load`, `store` and the two atomics take the place of Triton's native functions."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self._arguments: dict[int, _Argument] = {}
        self.is_atomic = self.is_volatile = False
        self.sees_races = True
        self.last_mask: Array | None = None
        """That of the last access, if it left out any lane."""
        self.forget_accesses()

    def forget_accesses(self) -> None:
        self.order = Order()
        self._histories: dict[int, History] = {}

    def tagged(self, name: str, pointer: int, element_size: int, storage: Any) -> int:
        tag = len(self._arguments) + 1
        self._arguments[tag] = _Argument(name, pointer, element_size, storage.data_ptr(), storage.nbytes())
        return pointer + (tag << _TAG)

    def load(self, pointers: Array, mask: Array, other: Array, dtype: Any) -> Any:
        mask = numpy.asarray(mask)  # A block pointer's comes as a memoryview.
        addresses, allowed = self._judge("reads", pointers, mask, dtype.itemsize)
        if allowed is not mask:
            other = numpy.where(mask, numpy.zeros_like(other), other)
        return _load(addresses, allowed, other, dtype)

    def store(self, pointers: Array, values: Array, mask: Array) -> None:
        addresses, allowed = self._judge("writes", pointers, numpy.asarray(mask), values.itemsize, values)
        _store(addresses, values, allowed)

    def atomic_rmw(self, operation: Any, pointers: Array, values: Array, mask: Array, order: Any) -> Any:
        addresses, allowed = self._judge("updates", pointers, mask, values.itemsize, values)
        old = _atomic_rmw(operation, addresses, values, allowed, order)
        return old if allowed is mask else numpy.where(allowed, old, numpy.zeros_like(old))

    def atomic_cas(self, pointers: Array, expected: Array, values: Array, order: Any) -> Any:
        mask = numpy.ones(pointers.shape, bool)
        addresses, allowed = self._judge("updates", pointers, mask, values.itemsize, values)
        # It takes no mask, so a stray lane gets a cell to itself.
        spare = numpy.zeros(pointers.shape, numpy.uint64)
        cells = (spare.ctypes.data + 8 * numpy.arange(spare.size)).astype(numpy.uint64).reshape(spare.shape)
        return _atomic_cas(numpy.where(allowed, addresses, cells), expected, values, order)

    def report(self, kind: Kind, pointer: int, *words: str) -> None:
        tag = (pointer + _HALF) >> _TAG
        name, element = NO_TENSOR, pointer % (1 << 64)
        if argument := self._arguments.get(tag):
            name = argument.name
            element = (pointer - (tag << _TAG) - argument.pointer) // argument.element_size
        report(Fault(kind, self._kernel, running_statement(), name, element, *words))

    def _judge(
        self, access: Access, pointers: Array, mask: Array, width: int, values: Array | None = None
    ) -> tuple[Array, Array]:
        """Returns the real addresses, and the mask less its stray lanes: the same array if it has none."""
        access = "updates" if self.is_atomic else access
        live, lanes = pointers.view(numpy.int64).ravel(), None
        if numpy.count_nonzero(mask) < mask.size:
            lanes = mask.astype(bool, copy=False).ravel()
            live = live[lanes]
        self.last_mask = lanes
        if not live.size:
            return pointers, mask
        # These are several times faster than `min` and `max` on a short row.
        low, high = live.item(live.argmin()), live.item(live.argmax()) + width
        tag = (low + _HALF) >> _TAG
        if argument := self._arguments.get(tag):
            start = argument.start + (tag << _TAG)
            if start <= low and high <= start + argument.size:
                self._record(access, tag, live - start, (low - start, high - start), width, values, lanes)
                return pointers - numpy.uint64(tag << _TAG), mask
        return untagged(pointers), self._judge_lanes(access, pointers, mask, width, values)

    def _judge_lanes(
        self, access: Access, pointers: Array, mask: Array, width: int, values: Array | None
    ) -> Array:
        """For an access that strays, spans several arguments, or comes from an integer."""
        signed, live = pointers.view(numpy.int64).ravel(), mask.astype(bool).ravel()
        tags, addresses = (signed + _HALF) >> _TAG, untagged(signed).view(numpy.int64)
        stray = live.copy()
        for tag, argument in self._arguments.items():
            offsets = addresses - argument.start
            lanes = (
                stray & ((tags == tag) | (tags == 0)) & (offsets >= 0) & (offsets <= argument.size - width)
            )
            if (inside := offsets[lanes]).size:
                span = int(inside.min()), int(inside.max()) + width
                self._record(access, tag, inside, span, width, values, lanes)
                stray &= ~lanes
        # A table of addresses may lead to tensors that are not arguments.
        if (foreign := stray & (tags == 0)).any():
            low, high = addresses[foreign].min(), addresses[foreign].max()
            for start, end in self._mapped:
                if start <= high and low < end:
                    stray &= ~(foreign & (addresses >= start) & (addresses <= end - width))
        if not stray.any():
            return mask
        for first in numpy.unique(tags[stray], return_index=True)[1]:
            self.report("out_of_bounds", int(signed[stray][first]), access)
        allowed: Array = live & ~stray
        return allowed.reshape(pointers.shape)

    def _record(
        self,
        access: Access,
        tag: int,
        offsets: Array,
        span: tuple[int, int],
        width: int,
        values: Array | None,
        lanes: Array | None,
    ) -> None:
        if not self.sees_races:
            return
        argument, order = self._arguments[tag], self.order
        if (history := self._histories.get(argument.start)) is None:
            history = self._histories[argument.start] = History(argument.size, order)
        address, is_single = argument.start + span[0], span[1] - span[0] == width
        if self.is_volatile and is_single:  # It polls a flag.
            order.acquire(address)
            order.wait_for(history.last_write(span[0]))
            return
        # An atomic on one integer may be a lock, or a count of the programs that are done.
        locks = is_single and access == "updates" and not self.is_atomic and _are_integers(values)
        if locks:
            order.acquire(address)
        changes = partial(_changes, argument.start, offsets, values, lanes)
        race = history.record(access, offsets, span, width, changes)
        if race:
            self.report("race", argument.start + (tag << _TAG) + int(offsets[race[0]]), access, race[1])
        if locks or (is_single and access == "writes" and order.is_lock(address)):
            order.release(address)

    @cached_property
    def _mapped(self) -> list[tuple[int, int]]:
        return list(_writable_ranges())


def _are_integers(values: Array | None) -> bool:
    return values is not None and values.dtype.kind in "iu"


def _changes(start: int, offsets: Array, values: Any, lanes: Array | None) -> Array:
    new = values.ravel().view(f"u{values.itemsize}")[... if lanes is None else lanes]
    old = _load((offsets + start).view(numpy.uint64), numpy.ones(len(new), bool), new, new.dtype)
    return numpy.asarray(old != new)


def _writable_ranges() -> Iterator[tuple[int, int]]:
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, rights, *_ = line.split()
        if rights.startswith("rw"):
            start, end = span.split("-")
            yield int(start, 16), int(end, 16)
