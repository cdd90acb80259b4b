"""One kernel to compile, as data that can be sent to a child process and used as a cache key."""

import contextlib
import importlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..core.triton_release import FOLD_GRID
from ..core.values import Value
from .plan import Launch, Plan
from .source import KernelSource
from .source_reading import decorator_arguments
from .source_rebuilding import rebuild, restore

ALLOW_GLOBALS = "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS"
DTYPE_NAMES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float64": "fp64",
    "bool": "int1",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e4m3fnuz": "fp8e4b8",
    "float8_e5m2": "fp8e5",
    "float8_e5m2fnuz": "fp8e5b16",
}
"""Triton's names for torch's dtypes, where they differ."""


@dataclass(frozen=True)
class Pointer:
    """Stands for a tensor."""

    dtype: str
    row_stride: int
    nbytes: int
    aligned: bool = field(default=True, repr=False)
    """To 16 bytes, for which Triton compiles apart."""

    def stride(self, _axis: int) -> int:
        return self.row_stride


Argument = Pointer | Value | float | None
"""A recorded launch may also hold other constants, in the form that `source.carry` gives them."""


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
    source: KernelSource | None = None
    """With this the kernel is rebuilt, and its module is not imported."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Triton's variables that decide whether the launch is accepted, as the user's process had them."""

    @property
    def axes(self) -> tuple[int, int, int]:
        second, third = self.inner_axes
        return self.grid // (second * third), second, third

    def kernel(self) -> Any:
        if self.source:
            return rebuild(self.source)
        return getattr(importlib.import_module(self.module), self.name)

    def values(self) -> dict[str, Any]:
        """The arguments as Triton takes them, with a mock for each tensor."""
        return {name: _live(value) for name, value in self.arguments.items()}

    @contextlib.contextmanager
    def applied_environment(self) -> Iterator[None]:
        """For a compile. `FOLD_GRID` is left alone: it changes the binary, but not Triton's key for it."""
        before = os.environ.get(ALLOW_GLOBALS)
        os.environ[ALLOW_GLOBALS] = self.environment.get(ALLOW_GLOBALS, before or "0")
        try:
            yield
        finally:
            del os.environ[ALLOW_GLOBALS]
            if before is not None:
                os.environ[ALLOW_GLOBALS] = before

    @property
    def uses_atomics(self) -> bool:
        """Known only for a recorded launch."""
        return any(source.uses_atomics for source in self._sources())

    @property
    def functions(self) -> tuple[tuple[str, str], ...]:
        """The file and name of each `triton.jit` function that a recorded launch reaches outside Triton."""
        reached = (one for source in self._sources() for one in source.functions if one.kind == "jit")
        return tuple(dict.fromkeys((one.file, one.name) for one in reached))

    def without_options(self, inert: Collection[str]) -> "KernelRequest":
        """Without options that Ascend's vector mode does not read."""
        if self.options.get("force_simt_only") or self.options.get("compile_mode") == "simt_only":
            return self
        options = {name: value for name, value in self.options.items() if name not in inert}
        if self.options.get("num_stages") == 1:  # After triton-ascend 3.2.0, it cancels double buffering.
            options["num_stages"] = 1
        return replace(self, options={"multibuffer": True, **options})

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
        origin = (self.source, sorted(self.environment.items())) if self.source else self.module
        return repr((origin, self.name, parts, sorted(self.options.items())))

    def _sources(self) -> list[KernelSource]:
        return [one for one in (self.source, *self.arguments.values()) if isinstance(one, KernelSource)]


def are_alike(first: Iterable[KernelRequest], second: Iterable[KernelRequest]) -> bool:
    """Whether they are the same kernels with the same constants, whatever their other numbers and grids."""
    ours, theirs = (
        [replace(one, unspecialised=frozenset(one.arguments)).specialisation() for one in requests]
        for requests in (first, second)
    )
    return ours == theirs


@dataclass(frozen=True)
class _MockTensor:
    dtype: Any
    address: int

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        return 0


def _live(value: Any) -> Any:
    if isinstance(value, Pointer):
        name = next((name for name, ours in DTYPE_NAMES.items() if ours == value.dtype), value.dtype)
        return _MockTensor(getattr(torch, name, name), 0 if value.aligned else 1)
    return tuple(map(_live, value)) if isinstance(value, tuple) else restore(value)


def requests_of(plan: Plan) -> list[KernelRequest]:
    """A launch that was recorded brings its own."""
    return [getattr(launch, "request", None) or _request(launch, plan) for launch in plan.launches]


def _request(launch: Launch, plan: Plan) -> KernelRequest:
    pointers = {name: Pointer(one.dtype, one.row_stride, one.nbytes) for name, one in plan.tensors.items()}
    function = launch.kernel.fn
    return KernelRequest(
        function.__module__,
        launch.name,
        dict(zip(launch.kernel.arg_names, launch.bind(pointers, plan.scalars), strict=True)),
        constexprs_of(launch.kernel),
        unspecialised_of(launch.kernel),
        dict(launch.options),
        launch.grid,
        environment={FOLD_GRID: os.environ[FOLD_GRID]} if FOLD_GRID in os.environ else {},
    )


def constexprs_of(kernel: Any) -> frozenset[str]:
    annotations = kernel.fn.__annotations__
    return frozenset(name for name in kernel.arg_names if "constexpr" in str(annotations.get(name)))


def unspecialised_of(kernel: Any) -> frozenset[str]:
    listed = decorator_arguments(kernel).get("do_not_specialize", ())
    return frozenset(name for i, name in enumerate(kernel.arg_names) if name in listed or i in list(listed))


def triton_type(value: Argument) -> str:
    if isinstance(value, Pointer):
        return "*" + value.dtype.replace("uint", "u").replace("int", "i")
    if isinstance(value, bool):
        return "i1"
    if isinstance(value, int):
        return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"
    return "*i8" if value is None else "fp32"


def _kind(value: Argument, specialised: bool) -> object:
    if type(value) is int and specialised:
        # Triton compiles again for a 1 and for a multiple of 16.
        return triton_type(value), value == 1, value % 16 == 0
    if isinstance(value, Pointer):
        return triton_type(value) if value.aligned or not specialised else (triton_type(value), "unaligned")
    if isinstance(value, tuple):
        return tuple(_kind(one, specialised) for one in value)
    return triton_type(value) if isinstance(value, int | float) else value
