"""A workload and its one canonical spelling."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .catalogue import OperatorSpec, checked_name, find_spec, spec_of
from .errors import InputError, quoted
from .values import TORCH_NAMES, Value, parse_shape, spell

MAX_ROWS = 10**9
"""Row indexes are int32, and must not wrap on the stride past the last tile."""
MAX_WIDTH = 2**24
"""Column indexes are compared in fp32, which is exact up to here."""
MAX_KEY_BYTES = 1500
"""An entry of a PostgreSQL index holds 2,704, and the target takes some."""


@dataclass(frozen=True)
class Workload:
    """Build one from outside input with `create`; the constructor trusts its arguments."""

    op: str
    dtype: str
    rows: int
    width: int
    attrs: tuple[tuple[str, Value], ...] = ()
    """Sorted, and without those at their default, so that a new attribute orphans no stored result."""

    @classmethod
    def create(
        cls, op: str, dtype: object, shape: str | Sequence[int], attrs: Mapping[str, object] | None = None
    ) -> "Workload":
        return cls.of(find_spec(op), dtype, shape, attrs)

    @classmethod
    def named(
        cls, op: str, dtype: object, shape: str | Sequence[int], attrs: Mapping[str, object] | None = None
    ) -> "Workload":
        """`create`, for code that only names a workload, and so needs no operator that this process lacks."""
        return cls.of(spec_of(op, import_plugins=True), dtype, shape, attrs)

    @classmethod
    def of(
        cls, spec: OperatorSpec, dtype: object, shape: str | Sequence[int], attrs: Mapping[str, object] | None
    ) -> "Workload":
        name = spec.parse_dtype(dtype)
        rows, width = _checked_shape(parse_shape(shape) if isinstance(shape, str) else shape)
        values = spec.parse_attrs(name, rows, width, attrs or {})
        workload = cls(checked_name(spec.name), name, rows, width, tuple(sorted(values.items())))
        if values and len(workload.key.encode()) > MAX_KEY_BYTES:
            raise InputError(
                f"the attributes of {workload.op} take more than {MAX_KEY_BYTES} bytes; name fewer in `key`"
            )
        return workload

    @property
    def torch_dtype(self) -> Any:
        """For the `inputs` of a `tunable`. It loads torch."""
        return getattr(importlib.import_module("torch"), TORCH_NAMES.get(self.dtype, self.dtype))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.width

    @property
    def key(self) -> str:
        """The canonical spelling, such as `rms_norm bf16 4096x1024 param_dtype=fp32`."""
        return f"{self.op} {self.dtype} {self.rows}x{self.width} {spell(self.attrs)}".rstrip()

    def __str__(self) -> str:
        return self.key

    def attr(self, name: str) -> Value:
        """An attribute's value, be it the default."""
        for key, value in self.attrs:
            if key == name:
                return value
        attributes = {attribute.name: attribute for attribute in find_spec(self.op).attributes}
        return attributes[name].default_for(self.dtype)

    def flag(self, name: str) -> bool:
        return bool(self.attr(name))

    def number(self, name: str) -> int:
        return int(self.attr(name))

    def text(self, name: str) -> str:
        return str(self.attr(name))

    @property
    def row_multiple(self) -> int:
        """What any row count of this workload is a multiple of."""
        return int(dict(self.attrs).get(spec_of(self.op).row_multiple or "", 1))

    def may_mean(self, other: "Workload") -> bool:
        """Whether a person who names this workload may mean the other, at any shape."""
        alike = (self.op, self.dtype) == (other.op, other.dtype)
        return alike and spec_of(self.op).attrs_may_mean(dict(self.attrs), dict(other.attrs))

    def with_rows(self, rows: int) -> "Workload":
        return replace(self, rows=rows)

    def at_rows(self, rows: int) -> "Workload | None":
        """`with_rows`, or None if the operator does not take that row count."""
        try:
            return Workload.create(self.op, self.dtype, (rows, self.width), dict(self.attrs))
        except InputError:
            return None

    def to_json(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "dtype": self.dtype,
            "shape": [self.rows, self.width],
            "attrs": dict(self.attrs),
        }


def _checked_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or any(isinstance(extent, bool) or not isinstance(extent, int) for extent in shape):
        raise InputError(f"shape {quoted(shape)} must be two whole numbers, rows and reduced width")
    rows, width = shape
    if not 1 <= rows <= MAX_ROWS:
        raise InputError(f"shape: rows must be between 1 and {MAX_ROWS}, not {quoted(rows)}")
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"shape: width must be between 1 and {MAX_WIDTH}, not {quoted(width)}")
    return rows, width
