"""A public function's results without its launches, for fake and meta tensors.

A copy of the function runs with stand-ins for its way to the kernels. So its checks and views are the real
ones, the shapes come from the operator's `outputs`, and a real call pays nothing for this.
"""

import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import torch

from ...core.catalogue import find_spec
from ...core.errors import InputError
from ...core.workload import Workload
from .. import calling
from ..arguments import statistics_shape
from ..families.gradients import is_statistic
from ..operator import load_operator

_KERNELS = __name__.rsplit(".", 2)[0]


def without_launches(function: Any) -> Callable[..., Any]:
    copy = FunctionType(
        function.__code__, _Globals(function.__globals__), None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class _Globals(dict[str, Any]):
    """A module's names as a copy sees them. Helpers are copied too, since they may launch."""

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__(__builtins__=real["__builtins__"], __name__=real["__name__"])
        self._real = real

    def __missing__(self, name: str) -> Any:
        value = self._real[name]
        stand_in = next((ours for theirs, ours in _STAND_INS if value is theirs), None)
        if stand_in is None and isinstance(value, FunctionType) and value.__module__.startswith(_KERNELS):
            stand_in = without_launches(value)
        return self.setdefault(name, stand_in or value)


class _SymbolicWorkload(Workload):
    """Some of its sizes are symbols. Comparing one with a limit, or `int`, would tie a graph to one shape."""

    def number(self, name: str) -> Any:
        return self.attr(name)


def _is_symbol(value: object) -> bool:
    return isinstance(value, torch.SymInt | torch.SymBool)


def _workload_of(op: str, dtype: str, rows: int, width: int, **attrs: Any) -> Workload:
    if not any(map(_is_symbol, (rows, width, *attrs.values()))):
        return calling.workload_of(op, dtype, rows, width, **attrs)
    known = {attribute.name: attribute for attribute in find_spec(op).attributes}
    parsed = {name: one if _is_symbol(one) else known[name].parse(one, dtype) for name, one in attrs.items()}
    return _SymbolicWorkload(op, dtype, rows, width, tuple(parsed.items()))


def _outputs(
    workload: Workload, inputs: Mapping[str, torch.Tensor | None], *_: Any, **_scalars: float
) -> dict[str, torch.Tensor]:
    (first, device), *others = ((name, one.device) for name, one in inputs.items() if one is not None)
    for name, other in others:
        if other != device:
            raise InputError(f"{name} is on {other}, but {first} is on {device}")
    return {name: spec.empty(device) for name, spec in load_operator(workload.op).outputs(workload).items()}


def _is_statistic(tensor: torch.Tensor, x: torch.Tensor, reduced_axes: int) -> bool:
    """Without `Size.numel`, which turns symbols into numbers."""
    leading = x.shape[: x.ndim - reduced_axes]
    rows = math.prod(leading)
    return tensor.shape in (statistics_shape(x, reduced_axes), leading, (rows,), (rows, 1))


_STAND_INS: tuple[tuple[object, Callable[..., Any]], ...] = (
    (calling.workload_of, _workload_of),
    (calling.call, _outputs),
    (calling.call_flattened, _outputs),
    (is_statistic, _is_statistic),
)
