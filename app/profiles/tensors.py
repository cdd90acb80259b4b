"""The tensors of one profiled launch, from its shape, dtype and format cells."""

import math
import re
from dataclasses import dataclass

from ..core.errors import InputError, quoted
from ..core.values import dtype_name

NO_SHAPES = "the profile has no shapes for it"

_ABSENT = ("", "undefined", "null", "n/a")
_SHAPE = re.compile(r"(-?[0-9]{1,18}(,-?[0-9]{1,18})*)?")
_BLOCKED_FORMAT = re.compile(r"FRACTAL|C0", re.IGNORECASE)


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Tensors:
    """The inputs or the outputs. An optional one that was not given is None, or missing from the end."""

    kind: str
    items: tuple[Tensor | None, ...]

    def __getitem__(self, index: int) -> Tensor:
        if tensor := self.get(index):
            return tensor
        raise InputError(f"its {self.kind} number {index + 1} is missing")

    def get(self, index: int) -> Tensor | None:
        return self.items[index] if index < len(self.items) else None


def is_recorded(shapes: str) -> bool:
    return _bare(shapes).lower() not in ("", "n/a")


def parse_tensors(kind: str, shapes: str, dtypes: str, formats: str = "") -> Tensors:
    if _bare(shapes).lower() == "n/a" or _bare(dtypes).lower() in ("", "n/a"):
        return Tensors(kind, ())
    if _BLOCKED_FORMAT.search(formats):
        raise InputError("its tensors are in a blocked format, whose shapes are not the model's")
    extents, names = _bare(shapes).split(";"), _bare(dtypes).lower().split(";")
    if len(extents) != len(names):
        raise InputError(f"its {kind} shapes and data types differ in number")
    return Tensors(kind, tuple(map(_tensor, extents, names)))


def _tensor(extents: str, name: str) -> Tensor | None:
    name = name.removeprefix("dt_")
    if name in _ABSENT:
        return None
    if not _SHAPE.fullmatch(extents):
        raise InputError(f"{quoted(extents)} is not a shape")
    shape = tuple(map(int, extents.split(","))) if extents else ()
    if any(extent < 0 for extent in shape):
        raise InputError("its shapes were recorded as dynamic, with no extents")
    # Graph mode passes an empty tensor for one that is left out.
    return None if 0 in shape else Tensor(shape, dtype_name(name))


def _bare(cell: str) -> str:
    """The profiler quotes shapes twice, and a spreadsheet may drop the inner pair."""
    return "".join(cell.replace('"', "").split())
