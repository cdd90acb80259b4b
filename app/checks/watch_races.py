"""Which accesses of one launch would race, if its programs did not run one by one.

Each access is stamped with a period. A new period begins with each program, and after each use of a lock.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

import numpy
from numpy.typing import NDArray

Array = NDArray[Any]
Access = Literal["reads", "writes", "updates"]
"""An update is atomic."""

_PAST = {"reads": "read", "writes": "written", "updates": "updated atomically"}
_RIVALS: dict[Access, tuple[Access, ...]] = {
    "reads": ("writes", "updates"),
    "writes": ("writes", "reads", "updates"),
    "updates": ("writes", "reads"),
}
_MOST_WAITING = 1 << 22


class Order:
    """Which periods are sure to be over when the running program is where it is."""

    def __init__(self) -> None:
        self.now = self.start = 0
        self._over = 0  # One bit for each period.
        self._locks: dict[int, int] = {}

    def begin_program(self) -> None:
        self.now = self.start = self.now + 1
        self._over = 0

    def is_lock(self, address: int) -> bool:
        return address in self._locks

    def acquire(self, address: int) -> None:
        self._over |= self._locks.setdefault(address, 0)

    def release(self, address: int) -> None:
        self._over |= 1 << self.now
        self._locks[address] |= self._over
        self.now += 1

    def wait_for(self, period: int) -> None:
        self._over |= 1 << period

    def unordered(self, periods: Array) -> Array:
        """Period 0 stands for no access."""
        found: Array = (periods > 0) & (periods < self.start)
        if self._over and found.any():
            over = numpy.frombuffer(self._over.to_bytes(self.now // 8 + 1, "little"), numpy.uint8)
            found &= (over[periods >> 3] >> (periods & 7)) & 1 == 0
        return found


class History:
    """For each cell of a storage, the periods of its last write, its first read and its first update."""

    def __init__(self, size: int, order: Order) -> None:
        self._size, self._order = size, order
        self._cell = 8  # In bytes: the narrowest access so far.
        self._periods: dict[Access, Array] = {}
        # Most storages are only read, so reads wait here until something is written.
        self._waiting: list[tuple[Array, int, int]] = []
        self._waiting_lanes = 0
        self._spans: dict[Access, tuple[int, int]] = defaultdict(lambda: (size, 0))

    def record(
        self, access: Access, offsets: Array, span: tuple[int, int], width: int, changes: Callable[[], Array]
    ) -> tuple[int, str] | None:
        """Returns the first lane that races, and what another program has done there.

        `offsets` are in bytes, and lie within `span`. `changes` tells which lanes of a write alter memory.
        """
        low, high = self._spans[access]
        rivals = [one for one in _RIVALS[access] if _overlap(self._spans[one], span)]
        self._spans[access] = min(low, span[0]), max(high, span[1])
        if access == "reads" and not rivals:
            self._waiting.append((offsets, width, self._order.now))
            self._waiting_lanes += len(offsets) + 32
            if self._waiting_lanes > _MOST_WAITING:
                self._settle()
            return None
        if "reads" in rivals or access == "reads":
            self._settle()
        cells = self._cells(offsets, width)
        parts = len(cells) // len(offsets)
        race = None
        for rival in rivals:
            racing = self._order.unordered(self._of(rival)[cells])
            if access == rival == "writes" and racing.any():
                racing &= changes().repeat(parts)
            if racing.any():
                race = int(racing.argmax()) // parts, _PAST[rival]
                break
        if access == "writes":
            self._of(access)[cells] = self._order.now
        else:
            if access == "reads" and "writes" in rivals:
                # Programs that store the same value may each read it back.
                cells = cells[self._of("writes")[cells] < self._order.start]
            self._stamp_first(access, cells, self._order.now)
        return race

    def last_write(self, offset: int) -> int:
        return int(self._of("writes")[offset // self._cell])

    def _settle(self) -> None:
        for offsets, width, period in self._waiting:
            self._stamp_first("reads", self._cells(offsets, width), period)
        self._waiting, self._waiting_lanes = [], 0

    def _stamp_first(self, access: Access, cells: Array, period: int) -> None:
        periods = self._of(access)
        periods[cells[periods[cells] == 0]] = period

    def _of(self, access: Access) -> Array:
        if access not in self._periods:
            self._periods[access] = numpy.zeros(self._size // self._cell + 1, numpy.int32)
        return self._periods[access]

    def _cells(self, offsets: Array, width: int) -> Array:
        """A kernel may cast a pointer to a wider or narrower type."""
        if width < self._cell:
            self._periods = {name: old.repeat(self._cell // width) for name, old in self._periods.items()}
            self._cell = width
        cells: Array = offsets >> (self._cell.bit_length() - 1)
        return cells if width == self._cell else (cells[:, None] + numpy.arange(width // self._cell)).ravel()


def _overlap(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] < other[1] and other[0] < one[1]
