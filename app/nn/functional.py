"""PyTorch's functions, with its signatures, on our kernels. What those cannot serve goes to PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
import torch.nn.functional as theirs
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from ..kernels import layer_norm_fwd_1pass as _gated_kernel
from ..kernels import log_softmax as _log_softmax_kernel
from ..kernels import softmax as _softmax_kernel
from ..kernels.remembered import remembered
from . import losses, norms, pytorch
from .arguments import wrong_shape
from .fallback import suits_kernels, suits_norm, suits_size
from .precision import RMS_EPS, widened

__all__ = ["cross_entropy", "gated_rms_norm", "layer_norm", "log_softmax", "nll_loss", "rms_norm", "softmax"]

_Function = TypeVar("_Function", bound=Callable[..., Tensor])


def _scripted_as(twin: Callable[..., Tensor]) -> Callable[[_Function], _Function]:
    """TorchScript compiles `twin` in the function's place."""

    def mark(function: _Function) -> _Function:
        vars(function)["__prepare_scriptable__"] = lambda: twin
        return function

    return mark


@_scripted_as(theirs.layer_norm)
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    run = _checked_layer_norm if _is_any_autocast_enabled() else _remembered_layer_norm
    return run(input, normalized_shape, weight, bias, eps)


def _checked_layer_norm(
    input: Tensor, sizes: int | Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    shape = _sizes(sizes)
    if not suits_kernels(input, weight, bias, exported=True):
        return theirs.layer_norm(input, shape, weight, bias, eps)
    return norms.layer_norm(widened(input), weight, bias, shape, eps, "never")


@_scripted_as(pytorch.rms_norm)
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    unit_offset: bool = False,
) -> Tensor:
    """`unit_offset` multiplies by `1 + weight`, in fp32, and keeps the input's dtype under autocast."""
    run = _checked_rms_norm if _is_any_autocast_enabled() else _remembered_rms_norm
    return run(input, normalized_shape, weight, eps, unit_offset)


def _checked_rms_norm(
    input: Tensor, sizes: int | Sequence[int], weight: Tensor | None, eps: float | None, unit_offset: bool
) -> Tensor:
    shape = _sizes(sizes)
    if not suits_kernels(input, weight, exported=True):
        return pytorch.rms_norm(input, shape, weight, eps, unit_offset)
    if weight is None:
        weight = input.new_zeros(shape) if unit_offset else input.new_ones(shape)
    elif weight.shape != shape:
        raise wrong_shape("weight", weight, shape)
    x = input if unit_offset else widened(input, "rms_norm")
    return norms.rms_norm(x, weight, RMS_EPS if eps is None else eps, "never", unit_offset)


_remembered_layer_norm = remembered(_checked_layer_norm, otherwise=_checked_layer_norm)
_remembered_rms_norm = remembered(_checked_rms_norm, otherwise=_checked_rms_norm)


@_scripted_as(pytorch.gated_rms_norm)
def gated_rms_norm(input: Tensor, gate: Tensor, weight: Tensor, eps: float | None = None) -> Tensor:
    """`rms_norm(input) * weight * silu(gate)` over the axes of `weight`, in the dtype of `input`."""
    given = RMS_EPS if eps is None else eps
    if not (
        suits_kernels(input, gate, weight, exported=True)
        and (gate.dtype, gate.shape, weight.ndim) == (input.dtype, input.shape, 1)
        and suits_norm(input, weight.shape[0], given)
    ):
        return pytorch.gated_rms_norm(input, gate, weight, eps)
    y: Tensor = _gated_kernel(input, weight, None, gate, float(given), True, True)[0]
    return y


@_scripted_as(theirs.softmax)
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(_softmax_kernel, theirs.softmax, "softmax.int", input, dim, dtype)


@_scripted_as(theirs.log_softmax)
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: torch.dtype | None = None
) -> Tensor:
    return _along(_log_softmax_kernel, theirs.log_softmax, "log_softmax.int", input, dim, dtype)


@_scripted_as(theirs.cross_entropy)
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
    reduction = _reduction(size_average, reduce, reduction)
    if not losses.suits(input, target, weight):
        return theirs.cross_entropy(
            input, target, weight, None, ignore_index, None, reduction, label_smoothing
        )
    return losses.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


@_scripted_as(theirs.nll_loss)
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A class index out of range gives a NaN loss, as in `cross_entropy`."""
    reduction = _reduction(size_average, reduce, reduction)
    if not losses.suits(input, target, weight):
        return theirs.nll_loss(input, target, weight, None, ignore_index, None, reduction)
    return losses.nll_loss(input, target, weight, ignore_index, reduction)


def _sizes(shape: Any) -> Any:
    if isinstance(shape, (tuple, torch.fx.Proxy)):
        return shape
    return tuple(shape) if isinstance(shape, Sequence) else (shape,)


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce not in (None, True) else "mean" if size_average in (None, True) else "sum"


def _along(
    kernel: Callable[..., Tensor], original: Callable[..., Tensor], operator: str,
    input: Tensor, dim: int | None, dtype: torch.dtype | None,
) -> Tensor:  # fmt: skip
    x = input if dtype is None else input.to(dtype)
    if suits_kernels(x, exported=True):
        if dim is None:
            dim = 0 if x.ndim in (0, 1, 3) else 1  # PyTorch's old rule.
        is_axis = type(dim) is int and -x.ndim <= dim < x.ndim
        if suits_size(x, x.shape[dim]) if is_axis else type(dim) is int:
            return kernel(widened(x, operator) if dtype is None else x, dim)
    return original(input, dim, 5, dtype)
