"""What the service knows about an operator without importing its kernels."""

import importlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from ..config import MAX_CONFIG_VALUE
from ..errors import InputError, unknown
from ..values import FLOAT_DTYPES, Value, dtype_name, parse_dtype, parse_like

if TYPE_CHECKING:
    from ..snapshot import Family

SAME_AS_DTYPE = "same"
MAX_ATTRIBUTE_VALUE = 2**31 - 1
_SIZES = ("BT", "BLOCK_N", "grid_multiple", "num_warps", "num_stages")


@dataclass(frozen=True)
class Attribute:
    """Whatever, besides dtype and shape, changes the compiled code or the memory pattern."""

    name: str
    default: Value
    """Also gives the type. `SAME_AS_DTYPE` makes this a dtype that defaults to the workload's."""
    help: str
    choices: tuple[Value, ...] = ()
    minimum: int = 1
    refused: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Values that are known but unsupported, each with its reason."""

    def default_for(self, dtype: str) -> Value:
        return dtype if self.default == SAME_AS_DTYPE else self.default

    def parse(self, typed: object, dtype: str) -> Value:
        value = parse_like(self.default, typed, f"attribute {self.name}")
        if self.default == SAME_AS_DTYPE:
            value = dtype if value == SAME_AS_DTYPE else dtype_name(value)
        if isinstance(value, str) and value in self.refused:
            raise InputError(f"{self.name}={value} is not supported: {self.refused[value]}")
        if self.choices and value not in self.choices:
            raise unknown(self.name, typed, map(str, self.choices))
        if type(value) is int and not self.minimum <= value <= MAX_ATTRIBUTE_VALUE:
            raise InputError(
                f"attribute {self.name} must be between {self.minimum} and {MAX_ATTRIBUTE_VALUE}, not {value}"
            )
        return value


PARAM_DTYPE = Attribute("param_dtype", SAME_AS_DTYPE, "dtype of the parameters", FLOAT_DTYPES)

Constraint = Callable[[str, int, int, Mapping[str, Value]], str | None]
"""Takes dtype, rows, width and every attribute; says what is wrong with the combination, if anything."""


@dataclass(frozen=True)
class Code:
    """Where the source that a kernel hash covers begins."""

    module: str
    qualified_name: str
    file: str | None = None
    """None for a module that is found on the path."""
    with_python: bool = False
    """Whether the Python on the way to the kernels counts too."""
    known_hash: str | None = None
    """As the program that defined it worked it out."""


@dataclass(frozen=True)
class OperatorSpec:
    """Of a built-in operator or a plugin's. `LauncherSpec` gives other answers to the same questions."""

    name: str
    implementation: str
    """`module:Class` of its `tiletune.kernels.operator.Operator`."""
    summary: str
    variants: tuple[str, ...]
    attributes: tuple[Attribute, ...] = ()
    dtypes: tuple[str, ...] = FLOAT_DTYPES
    constraint: Constraint | None = None
    row_multiple: str | None = None
    """An attribute, such as a batch size, that the row count must be a multiple of."""

    tunable_class: ClassVar[str] = "tiletune.kernels.built_in:BuiltIn"
    """Its implementation of `operators.protocol.Tunable`."""
    row_check_share: ClassVar[float] = 0.0
    """The part of a time budget that the search leaves for checking a winner at other row counts."""
    label: ClassVar[str] = ""
    """What pages show beside its name."""

    @property
    def code(self) -> Code:
        module, _, class_name = self.implementation.partition(":")
        return Code(module, class_name)

    @property
    def owner(self) -> str:
        """Tells a second registration of this operator from another operator of its name."""
        return self.implementation

    @property
    def own_queue(self) -> str | None:
        """Set where its jobs must wait for a worker that has loaded it."""
        return None

    def in_place_of(self, registered: "OperatorSpec") -> "OperatorSpec":
        """Which of two registrations stands."""
        return registered

    def for_a_described_call(self) -> "OperatorSpec":
        raise InputError(f"{self.name} is an operator here, so a decorated function needs another name")

    def operator_class(self) -> Any:
        return load_class(self.implementation)

    def range_of_one_check(self, rows: int, fast_enough: tuple[int, int]) -> tuple[int, int]:
        """For a config that was right at `rows`. Here that makes it right at every row count."""
        return fast_enough

    def lack_of_a_runner_up(self) -> str | None:
        """What a device's race leaves unchecked in a config that does not win it."""
        return None

    def attrs_may_mean(self, asked: Mapping[str, Value], other: Mapping[str, Value]) -> bool:
        """An attribute that is left out has its default."""
        return asked == other

    def why_untuned(
        self, called: Collection["Family"], tuned: Callable[[], Collection["Family"]]
    ) -> dict["Family", str]:
        """For those of `called` that have no champion for a cause that the caller may not see."""
        return {}

    def parse_dtype(self, typed: object) -> str:
        return parse_dtype(typed, self.dtypes)

    def parse_attrs(self, dtype: str, rows: int, width: int, typed: Mapping[str, object]) -> dict[str, Value]:
        """Those that are not at their default."""
        known = {attribute.name: attribute for attribute in self.attributes}
        defaults = {key: attribute.default_for(dtype) for key, attribute in known.items()}
        values = dict(defaults)
        for key, value in typed.items():
            if key.lower() not in known:
                raise unknown(f"{self.name} attribute", key, known)
            values[key.lower()] = known[key.lower()].parse(value, dtype)
        if self.constraint and (problem := self.constraint(dtype, rows, width, values)):
            raise InputError(f"{self.name}: {problem}")
        if self.row_multiple and rows % int(values[self.row_multiple]):
            multiple = f"{self.row_multiple}={values[self.row_multiple]}"
            raise InputError(f"{self.name}: the shape's {rows} rows are not a multiple of {multiple}")
        return {key: value for key, value in values.items() if value != defaults[key]}

    def parse_setting(self, key: str, present: Value, typed: object) -> Value:
        """A user's value for a config's key."""
        value = parse_like(present, typed, f"config {key}")
        if type(value) is int and not 1 <= value <= MAX_CONFIG_VALUE:
            raise InputError(f"config {key} must be between 1 and {MAX_CONFIG_VALUE}, not {value}")
        return value

    def is_valid_config(self, config: Mapping[str, Any]) -> bool:
        """For one that came from outside, and whose values are whole numbers, booleans and words."""
        return isinstance(config.get("variant"), str) and all(
            type(value) is int and 1 <= value <= MAX_CONFIG_VALUE
            if key in _SIZES
            else not isinstance(value, int) or 0 <= value <= MAX_CONFIG_VALUE
            for key, value in config.items()
        )


def load_class(path: str) -> Any:
    """Import `module:Class`, and with it torch and Triton."""
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)


def builtin(path: str, *fields: Any, **named: Any) -> OperatorSpec:
    """One of our own operators, from `name:Class` inside `kernels/ops` and the spec's other fields."""
    return OperatorSpec(path.partition(":")[0], f"tiletune.kernels.ops.{path}", *fields, **named)


def has(tensor: str, default: bool = False) -> Attribute:
    """The attribute of an optional tensor."""
    return Attribute(f"has_{tensor}", default, f"whether {tensor} is given")
