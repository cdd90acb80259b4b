"""What a patch is to hold for one launcher, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import TiletuneError, quoted
from ...core.row_ranges import RowRange

CHIP_NAME = "_chip_name"
LOOK_UP = "_look_up"
WITHOUT_HEURISTICS = "_without_heuristics"
SAVED = "saved_tensors"


class Unwritable(TiletuneError):
    """The argument says what plain Python cannot express, or what the source does not confirm."""


def number(name: str, value: object) -> int:
    """A knob's value, which may come from the database."""
    if not isinstance(value, int):
        raise Unwritable(f"a champion gives {name} the value {quoted(value)}, and a patch holds only numbers")
    return value


class Term(NamedTuple):
    subject: str
    """Terms about one value share a line."""
    text: str
    is_guard: bool = False
    """It only keeps the next terms from raising, which would hide a case with another kind of value."""


@dataclass(frozen=True)
class Condition:
    """A family's key in Python. Its terms may raise on a call of another kind."""

    inputs: tuple[str, ...]
    """The launcher's parameters and closure variables that it reads."""
    main: str
    rows: str
    width: str
    """With `rows`, the variables that hold the shape of the tensor `main`."""
    terms: tuple[Term, ...]
    unpacks: tuple[str, str] | None = None
    """A `ctx`, and the variable for its saved tensors, which may be unpacked only once."""


@dataclass(frozen=True)
class Route:
    """How a config reaches one launch of the source."""

    settings: Mapping[str, int]
    parameters: tuple[str, ...]
    """The kernel's."""
    target: str = "{0}"
    """What is launched, where `{0}` is the kernel."""
    grid_is_function: bool = False


@dataclass(frozen=True)
class Choice:
    """A config, at the places in the source that it sets."""

    rows: RowRange
    variables: Mapping[str, int]
    routes: Mapping[int, Route]
    """By position in `sites.launches_in`."""


@dataclass(frozen=True)
class Case:
    """One family on one chip."""

    chip: str
    comment: str
    condition: Condition
    choices: Sequence[Choice]
