"""What the service knows about a user's `tunable` or `autotune`. Its calls give its dtypes and attributes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import HostError, InputError, quoted
from ..key_differences import difference, hint
from ..values import Value, dtype_name, parse_plain
from .spec import Code, OperatorSpec

if TYPE_CHECKING:
    from ..snapshot import Family

ROW_MULTIPLE = "row_multiple"
"""The attribute of a call whose rows are split over axes: the product of those that do not grow."""


@dataclass(frozen=True)
class Origin:
    """Where a process that has not imported a decorated function finds it."""

    module: str
    """The one whose import decorates it. `__main__` for a script."""
    file: str
    code: Code
    """The function itself, which may be in another module."""
    search_path: tuple[str, ...] = ()
    """What its program had on `sys.path`, besides its installed packages."""
    program_arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class LauncherSpec(OperatorSpec):
    implementation: str = ""
    summary: str = ""
    dtypes: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    row_multiple: str | None = ROW_MULTIPLE
    origin: Origin | None = None
    """None where only the name is known, as on a server."""

    tunable_class = "tiletune.launchers.operator:LauncherOperator"
    row_check_share = 0.25
    label = "your kernel"

    @property
    def code(self) -> Code:
        if self.origin is None:
            raise HostError(f"this process has not loaded the function {self.name}")
        return self.origin.code

    @property
    def owner(self) -> str:
        return f"{self.code.file}:{self.code.qualified_name}"

    @property
    def launcher(self) -> str:
        """As `--launcher` names it."""
        module = Path(self.code.file or "").stem if self.code.module == "__main__" else self.code.module
        return f"{module}:{self.code.qualified_name}"

    @property
    def own_queue(self) -> str:
        return self.name

    def in_place_of(self, registered: OperatorSpec) -> OperatorSpec:
        """Its module was imported again, perhaps after an edit."""
        return self

    def for_a_described_call(self) -> OperatorSpec:
        return self

    def imported(self, module: object) -> None:
        """In a child, after the import of its origin, which registers a decorated function by itself."""

    def operator_class(self) -> Any:
        raise InputError(f"{self.name} has no class of `Operator`")

    def range_of_one_check(self, rows: int, fast_enough: tuple[int, int]) -> tuple[int, int]:
        """A user's config may be right at one row count only, as when its grid is capped."""
        return rows, rows

    def lack_of_a_runner_up(self) -> str:
        return "it never won a race, so its memory accesses were never watched"

    def attrs_may_mean(self, asked: Mapping[str, Value], other: Mapping[str, Value]) -> bool:
        """A person may leave out those that the call itself decides."""
        return asked.items() <= other.items()

    def why_untuned(
        self, called: Collection["Family"], tuned: Callable[[], Collection["Family"]]
    ) -> dict["Family", str]:
        known, advice = tuned(), hint(called)
        notes = {one: (difference(one, known), advice) for one in called if one not in known}
        return {one: "; ".join(filter(None, parts)) for one, parts in notes.items() if any(parts)}

    def parse_dtype(self, typed: object) -> str:
        return str(parse_plain(dtype_name(typed), "dtype"))

    def parse_attrs(self, dtype: str, rows: int, width: int, typed: Mapping[str, object]) -> dict[str, Value]:
        values = {
            str(parse_plain(key, "an attribute's name")): parse_plain(value, f"attribute {quoted(key)}")
            for key, value in typed.items()
        }
        if type(multiple := values.get(ROW_MULTIPLE, 1)) is not int or multiple < 1 or rows % multiple:
            raise InputError(f"{self.name}: {rows} rows are not a multiple of {ROW_MULTIPLE}={multiple}")
        return values

    def parse_setting(self, key: str, present: Value, typed: object) -> Value:
        """A knob takes any value, and a word keeps its case."""
        value = parse_plain(typed, f"config {key}")
        return str(typed).strip() if isinstance(value, str) else value

    def is_valid_config(self, config: Mapping[str, Any]) -> bool:
        """Only the function knows its choices."""
        return True
