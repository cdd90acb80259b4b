"""What the service knows about an operator without importing its kernels."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError, unknown
from ..values import FLOAT_DTYPES, Value, dtype_name, parse_like

SAME_AS_DTYPE = "same"
MAX_ATTRIBUTE_VALUE = 2**31 - 1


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
class OperatorSpec:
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
    decorated: "Decorated | None" = None
    """Set for a user's `tunable` or `autotune`, whose calls and not its spec give its attributes."""


@dataclass(frozen=True)
class Decorated:
    """Where a process that has not imported a decorated function finds it."""

    module: str
    """The one whose import decorates it. `__main__` for a script."""
    file: str
    definition: tuple[str, str, str]
    """The function's own module, file and qualified name."""
    source_hash: str | None = None
    """As the program that defined it worked it out. None where that is this process."""
    search_path: tuple[str, ...] = ()
    """What that program had on `sys.path`, besides its installed packages."""
    program_arguments: tuple[str, ...] = ()


def load_class(spec: OperatorSpec) -> Any:
    """Import the operator's class, and with it torch and Triton."""
    module, _, name = spec.implementation.partition(":")
    return getattr(importlib.import_module(module), name)


def builtin(path: str, *fields: Any, **named: Any) -> OperatorSpec:
    """One of our own operators, from `name:Class` inside `kernels/ops` and the spec's other fields."""
    return OperatorSpec(path.partition(":")[0], f"tiletune.kernels.ops.{path}", *fields, **named)


def has(tensor: str, default: bool = False) -> Attribute:
    """The attribute of an optional tensor."""
    return Attribute(f"has_{tensor}", default, f"whether {tensor} is given")
