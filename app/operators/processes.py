"""The child processes in which operators' code runs, so that it never runs in the tuner's own."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from ..core.chips import Chip
from ..isolation import Child

INTERPRETING = {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1", "TILETUNE_URL": "", "TILETUNE_SNAPSHOT": ""}


class LentDevice(NamedTuple):
    name: str
    call: Callable[..., Any]
    """Like `Child.call`, for the process that holds the device."""


devices: dict[Chip, LentDevice] = {}
"""Set by a backend for as long as it is open."""
lent_interpreters: list[Child] = []
"""In a user's program that holds a device: the way to its copy under the stand-in, which has its state."""
_children: dict[tuple[Chip, object], Child] = {}


def new_interpreter(chip: Chip, setup: Callable[[str], object]) -> Child:
    """`setup` takes the chip's name."""
    return lent_interpreters[0] if lent_interpreters else Child(partial(setup, chip.name), INTERPRETING)


def interpreter(chip: Chip, setup: Callable[[str], object]) -> Child:
    """One for each chip and `setup`, until `release`."""
    if (chip, setup) not in _children:
        _children[chip, setup] = new_interpreter(chip, setup)
    return _children[chip, setup]


@contextlib.contextmanager
def interpreting_in(child: Child, chip: Chip, setup: Callable[[str], object]) -> Iterator[None]:
    """Within it, `interpreter` gives this child, which is closed afterwards."""
    interpreter(chip, setup).close()
    _children[chip, setup] = child
    try:
        yield
    finally:
        _children.pop((chip, setup), None)
        child.close()


def release(chip: Chip) -> None:
    devices.pop(chip, None)
    for key in [key for key in _children if key[0] == chip]:
        _children.pop(key).close()
