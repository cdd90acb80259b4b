"""What the rules for the vendor's operator types share."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.workload import Workload
from .tensors import Tensor, Tensors


@dataclass(frozen=True)
class Mapped:
    workload: Workload
    assumption: str | None = None
    """What the profile does not record and had to be taken for granted."""


Rule = Callable[[Tensors, Tensors], Mapped]
"""Takes a launch's inputs and outputs. Raises `InputError` with the reason if it is no workload of ours."""


def over(op: str, x: Tensor, reduced: tuple[int, ...], **attrs: object) -> Workload:
    """The workload that reduces `x` over its last dimensions, which must be `reduced`."""
    if not reduced or x.shape[-len(reduced) :] != reduced:
        raise InputError("its parameters' shape is not the end of its input's")
    width = math.prod(reduced)
    return Workload.create(op, x.dtype, (x.size // width, width), attrs)


def last_axis(op: str, x: Tensor, **attrs: object) -> Workload:
    width = x.shape[-1] if x.shape else 1
    return Workload.create(op, x.dtype, (x.size // width, width), attrs)


def _normalised(x: Tensor, parameter: Tensor) -> tuple[int, ...]:
    """A parameter's shape, without the leading ones that some callers give it."""
    shape = parameter.shape
    while len(shape) > 1 and shape[0] == 1 and x.shape[-len(shape) :] != shape:
        shape = shape[1:]
    return shape


def weighted(op: str, x: Tensor, gamma: Tensor, **attrs: object) -> Workload:
    return over(op, x, _normalised(x, gamma), param_dtype=gamma.dtype, **attrs)
