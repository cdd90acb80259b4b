"""A call's launches as plain data, which the compile screen and a real call both start from."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from ..core.errors import InputError
from ..core.values import Value
from .tensors import Tensors, TensorSpec


@dataclass(frozen=True)
class Launch:
    """A kernel's parameters are bound by name.

    `NAME_ptr` is the tensor NAME, or None if the call lacks it, and `NAME_stride` the stride of its first
    axis. Any other comes from `values`, or else from the call's run-time scalars, such as eps, or else from
    the parameter's own default.
    """

    kernel: Any
    grid: int
    values: Mapping[str, Value | float]
    options: Mapping[str, Value] = field(default_factory=dict)
    """For the compiler."""

    @property
    def name(self) -> str:
        return str(self.kernel.fn.__name__)

    @property
    def interpreted(self) -> bool:
        return type(self.kernel).__name__ == "InterpretedFunction"

    def bind(self, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> list[Any]:
        arguments: list[Any] = []
        for name in self.kernel.arg_names:
            if name in self.values:
                arguments.append(self.values[name])
            elif name.endswith("_ptr"):
                arguments.append(tensors.get(name[:-4]))
            elif name.endswith("_stride"):
                tensor = tensors.get(name[:-7])
                arguments.append(None if tensor is None else tensor.stride(0))
            else:
                arguments.append(scalars[name] if name in scalars else self._default(name, tensors, scalars))
        return arguments

    def _default(self, name: str, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> Any:
        parameter = inspect.signature(self.kernel.fn).parameters[name]
        if parameter.default is parameter.empty:
            offered = [*(f"{tensor}_ptr" for tensor in tensors), *self.values, *scalars]
            raise InputError(
                f"nothing binds the parameter {name} of {self.name}: it is no tensor's NAME_ptr or "
                f"NAME_stride, no value of the launch and no scalar; the call has {', '.join(offered)}"
            )
        return parameter.default

    def run(self, tensors: Mapping[str, Any], scalars: Mapping[str, float]) -> Any:
        """Returns Triton's compiled kernel, or None from the interpreter."""
        options = {} if self.interpreted else self.options
        return self.kernel[(self.grid,)](*self.bind(tensors, scalars), **options)


@dataclass(frozen=True)
class Plan:
    """Everything that one workload, config and chip come to."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]
    workspaces: Mapping[str, TensorSpec]
    launches: tuple[Launch, ...]
    scalars: Mapping[str, float]

    @property
    def tensors(self) -> dict[str, TensorSpec]:
        return {**self.inputs, **self.outputs, **self.workspaces}

    def allocate(self, device: torch.device | str) -> dict[str, torch.Tensor]:
        """Uninitialised outputs and workspaces."""
        return {name: spec.empty(device) for name, spec in {**self.outputs, **self.workspaces}.items()}

    def run(self, tensors: Tensors, **scalars: float) -> None:
        given = {**self.scalars, **scalars}
        for launch in self.launches:
            launch.run(tensors, given)
