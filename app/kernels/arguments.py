"""Checks of a public function's arguments. Each error names the argument."""

import math
from collections.abc import Collection, Sequence

import torch

from ..core.errors import InputError, quoted
from ..core.values import FLOAT_DTYPES
from ..operators.tensors import TORCH_DTYPES

_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}
_MAX_STRIDE_BYTES = 2**32 - 1
"""The gap between rows that one Ascend transfer can skip."""


def dtype_of(name: str, tensor: torch.Tensor, allowed: Collection[str] = FLOAT_DTYPES) -> str:
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{name} must be a tensor, not {type(tensor).__name__}")
    dtype = _NAMES.get(tensor.dtype)
    if dtype is None or dtype not in allowed:
        raise InputError(f"{name} must be {' or '.join(dict.fromkeys(allowed))}, not {tensor.dtype}")
    return dtype


def expect(name: str, tensor: torch.Tensor, shape: Sequence[int], dtypes: Collection[str]) -> str:
    """Check a tensor's shape and dtype, and return the dtype."""
    dtype = dtype_of(name, tensor, dtypes)
    if tuple(tensor.shape) != tuple(shape):
        raise InputError(f"{name} must have shape {list(shape)}, not {list(tensor.shape)}")
    return dtype


def parameters_dtype(dtype: str, shape: Sequence[int], **parameters: torch.Tensor | None) -> str:
    """Check that the given parameters have this shape and one float dtype; `dtype` if there are none."""
    allowed: Collection[str] = FLOAT_DTYPES
    for name, tensor in parameters.items():
        if tensor is not None:
            dtype = expect(name, tensor, shape, allowed)
            allowed = (dtype,)
    return dtype


def split_shape(name: str, trailing: Sequence[int], x: torch.Tensor) -> tuple[int, int]:
    """M and N of `x`, whose last dimensions must be `trailing`, the shape of the argument `name`."""
    leading = x.ndim - len(trailing)
    if not trailing or leading < 0 or tuple(x.shape[leading:]) != tuple(trailing):
        raise InputError(f"{name} has shape {list(trailing)}, which is not the end of {list(x.shape)}")
    return math.prod(x.shape[:leading]), math.prod(trailing)


def statistics_shape(x: torch.Tensor, reduced_axes: int) -> tuple[int, ...]:
    """The shape of `x` with 1 on the reduced axes."""
    return (*x.shape[: x.ndim - reduced_axes], *(1,) * reduced_axes)


def checked_eps(eps: float, name: str = "eps") -> float:
    if isinstance(eps, bool) or not isinstance(eps, int | float) or not 0 <= eps < math.inf:
        raise InputError(f"{name} must be a finite number that is not negative, not {quoted(eps)}")
    return float(eps)


def as_rows(x: torch.Tensor, rows: int, width: int) -> torch.Tensor:
    """`x` as [rows, width] with adjacent columns, for a kernel that takes its row stride.

    A slice of a wider tensor is not copied.
    """
    flat = x.reshape(rows, width)
    if flat.stride(1) == 1 and width <= flat.stride(0) <= _MAX_STRIDE_BYTES // flat.element_size():
        return flat
    return flat.contiguous()


def has_flags(**tensors: torch.Tensor | None) -> dict[str, bool]:
    """The attribute `has_NAME` of each optional tensor."""
    return {f"has_{name}": tensor is not None for name, tensor in tensors.items()}
