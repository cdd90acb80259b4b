"""Differentiable functions on tiletune's kernels, with PyTorch's signatures."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..core.errors import InputError
from . import cross_entropy as _cross_entropy
from . import layer_norm as _layer_norm
from . import rms_norm as _rms_norm
from . import softmax as _softmax
from .precision import RMS_EPS, widened

__all__ = ["cross_entropy", "layer_norm", "log_softmax", "rms_norm", "softmax"]


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return _layer_norm.apply(widened(input), weight, bias, _listed(normalized_shape), eps, "never")


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    shape = _listed(normalized_shape)
    if weight is None:
        weight = input.new_ones(shape)
    elif list(weight.shape) != shape:
        raise InputError(f"weight must have shape {shape}, not {list(weight.shape)}")
    return _rms_norm.apply(input, weight, RMS_EPS if eps is None else eps, "never")


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(input, dim, dtype, log=False)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(input, dim, dtype, log=True)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """A class index out of range gives a NaN loss: to raise, as PyTorch does, would wait for the device."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    x = widened(input, on_cpu=True)
    return _cross_entropy.cross_entropy(x, target, weight, ignore_index, reduction, label_smoothing)


def _listed(shape: int | Sequence[int]) -> list[int]:
    return list(shape) if isinstance(shape, Sequence) else [shape]


def _along(x: Tensor, dim: int | None, dtype: torch.dtype | None, log: bool) -> Tensor:
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1  # PyTorch's old rule.
    return _softmax.apply(widened(x) if dtype is None else x.to(dtype), dim, log)
