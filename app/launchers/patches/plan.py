"""What a patch is to hold for one launcher, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import TiletuneError
from ...core.row_ranges import RowRange

CHIP_NAME = "_chip_name"
WITHOUT_HEURISTICS = "_without_heuristics"
SAVED = "saved_tensors"


class Unwritable(TiletuneError):
    """The argument says what plain Python cannot express, or what the source does not confirm."""


class Term(NamedTuple):
    subject: str
    """Terms about one value share a line."""
    text: str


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
