"""The watch on memory accesses: what a kernel does wrong even where its interpreted results are right."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["out_of_bounds", "race", "uninitialised"]
NO_TENSOR = ""
"""For a pointer that leads back to no argument. The element is then its address."""

_SENTENCES = {
    "out_of_bounds": "{kernel} {access} outside {tensor}, at {element}",
    "race": "programs of {kernel} race on {tensor}: one {access} {element}, which another has {earlier}",
    "uninitialised": "{kernel} writes to {tensor}, at {element}, what depends on uninitialised lanes "
    "of a load with no `other` or `padding_option`",
}
# Not one for each thread, since autograd launches a backward pass on a thread of its own.
_lists: dict[object, list["Fault"]] = {}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    kernel: str
    location: str
    """The statement's "file:line". Of the two accesses of a race, the one that was interpreted later."""
    tensor: str
    """The kernel's parameter. For uninitialised lanes, the one that they are stored to."""
    element: int
    """Counted from that argument's pointer."""
    access: str = field(default="accesses", compare=False)
    earlier: str = field(default="used", compare=False)

    @property
    def sentence(self) -> str:
        words = {**vars(self), "element": f"element {self.element}"}
        if self.tensor == NO_TENSOR:
            words.update(tensor="its arguments", element=f"address {self.element:#x}")
        return _SENTENCES[self.kind].format(**words)

    def __str__(self) -> str:
        return f"{self.sentence} ({self.location})"


@contextmanager
def watching() -> Iterator[list[Fault]]:
    """Collects the first fault of each kind, location and tensor, from all launches interpreted inside.

    An access outside a storage is not carried out, and such a read gives zeros.
    """
    key = object()
    _lists[key] = []
    try:
        yield _lists[key]
    finally:
        del _lists[key]


def is_watching() -> bool:
    return bool(_lists)


def report(fault: Fault) -> None:
    key = (fault.kind, fault.location, fault.tensor)
    for faults in list(_lists.values()):
        if all((one.kind, one.location, one.tensor) != key for one in faults):
            faults.append(fault)
