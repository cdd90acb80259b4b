"""One kernel to compile, as data that can be sent to a child process and used as a cache key."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..core.values import Value
from ..kernels.launch import Launch
from ..kernels.operator import Plan


@dataclass(frozen=True)
class Pointer:
    """Stands for a contiguous tensor."""

    dtype: str
    row_stride: int
    nbytes: int

    def stride(self, _axis: int) -> int:
        return self.row_stride


Argument = Pointer | Value | float | None


@dataclass(frozen=True)
class KernelRequest:
    module: str
    name: str
    arguments: Mapping[str, Argument]
    constexprs: frozenset[str]
    unspecialised: frozenset[str]
    options: Mapping[str, Value]
    grid: int
    """The number of programs."""
    inner_axes: tuple[int, int] = (1, 1)
    """The grid's second and third axes."""

    @property
    def axes(self) -> tuple[int, int, int]:
        second, third = self.inner_axes
        return self.grid // (second * third), second, third

    def kernel(self) -> Any:
        return getattr(importlib.import_module(self.module), self.name)

    @property
    def tensor_bytes(self) -> int:
        return sum(value.nbytes for value in self.arguments.values() if isinstance(value, Pointer))

    def parameters(self) -> tuple[str, ...]:
        """Those that stay arguments of the compiled function. Triton folds in a None, and a specialised 1."""
        return tuple(
            name
            for name, value in self.arguments.items()
            if name not in self.constexprs
            and value is not None
            and not (type(value) is int and value == 1 and name not in self.unspecialised)
        )

    def specialisation(self) -> str:
        """All that the compiled code can depend on. Other run-time values and the grid share one compile."""
        parts = [
            value if name in self.constexprs else _kind(value, name not in self.unspecialised)
            for name, value in self.arguments.items()
        ]
        return repr((self.module, self.name, parts, sorted(self.options.items())))


def requests_of(plan: Plan) -> list[KernelRequest]:
    pointers = {name: Pointer(one.dtype, one.row_stride, one.nbytes) for name, one in plan.tensors.items()}
    return [_request(launch, launch.bind(pointers, plan.scalars)) for launch in plan.launches]


def _request(launch: Launch, arguments: list[Argument]) -> KernelRequest:
    function = launch.kernel.fn
    parameters = inspect.signature(function).parameters
    constexprs = frozenset(name for name, item in parameters.items() if "constexpr" in str(item.annotation))
    decorator = launch.kernel.rewriter.kwargs if launch.interpreted else vars(launch.kernel)
    return KernelRequest(
        function.__module__,
        launch.name,
        dict(zip(parameters, arguments, strict=True)),
        constexprs,
        frozenset(decorator.get("do_not_specialize") or ()),
        dict(launch.options),
        launch.grid,
    )


def triton_type(value: Argument) -> str:
    if isinstance(value, Pointer):
        return "*" + value.dtype.replace("uint", "u").replace("int", "i")
    if isinstance(value, bool):
        return "i1"
    if isinstance(value, int):
        return "i32" if -(2**31) <= value < 2**31 else "i64"
    return "*i8" if value is None else "fp32"


def _kind(value: Argument, specialised: bool) -> object:
    if type(value) is int and specialised:
        # Triton compiles again for a 1 and for a multiple of 16.
        return triton_type(value), value == 1, value % 16 == 0
    return None if value is None else triton_type(value)
