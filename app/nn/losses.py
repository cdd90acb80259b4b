"""The losses of `functional`. Nothing here reads a value back from the device."""

import torch
from torch import Tensor

from ..core.catalogue.losses import TARGET_DTYPES
from ..core.errors import quoted, unknown
from ..kernels import log_softmax, sparse_softmax_cross_entropy
from ..kernels import nll_loss as nll_loss_kernel
from ..kernels.autograd.context import PLAIN, is_exported, needs_gradient
from ..kernels.autograd.symbols import may_be_zero
from ..kernels.ops.nll_loss import REDUCTIONS
from ..operators.tensors import TORCH_DTYPES
from .arguments import ArgumentError, wrong_shape
from .fallback import has_private_format, suits_kernels, suits_size
from .precision import widened

_INDEX_DTYPES = tuple(TORCH_DTYPES[name] for name in TARGET_DTYPES)


def suits(x: Tensor, target: Tensor, weight: Tensor | None) -> bool:
    if not (type(target) in PLAIN or is_exported(target)) or has_private_format(target):
        return False
    if not suits_kernels(x, target if target.is_floating_point() else None, weight, exported=True):
        return False
    if torch.compiler.is_compiling() and may_be_zero(x.numel() * target.numel()):
        return False
    if x.ndim == 1 and target.shape == (1,):  # PyTorch takes this for the one target of one sample.
        return False
    return not x.ndim or suits_size(x, x.shape[min(1, x.ndim - 1)])


def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str) -> Tensor:
    if target.is_floating_point():
        raise ArgumentError(f"target must hold class indices, not {target.dtype}")
    _check(x, target, weight, ignore_index, reduction, 0.0)
    x = widened(x, "nll_loss")
    loss: Tensor = nll_loss_kernel(x, target, weight, ignore_index=int(ignore_index), reduction=reduction)[0]
    return loss


def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    _check(x, target, weight, ignore_index, reduction, smoothing)
    x = widened(x, "nll_loss")
    axis = min(1, x.ndim - 1)
    positions = x.shape[:axis] + x.shape[axis + 1 :]
    logits, dtype = _by_row(x, axis), x.dtype
    total: Tensor | int
    if target.is_floating_point():
        losses = _against_probabilities(logits, _by_row(target, axis), weight, smoothing)
        total = logits.shape[0]  # `len` would fix a symbolic size.
        dtype = torch.promote_types(dtype, target.dtype)
        dtype = dtype if weight is None else torch.promote_types(dtype, weight.dtype)
    else:
        losses, total = _against_indices(logits, target.reshape(-1).long(), weight, ignore_index, smoothing)
    if reduction == "none":
        return losses.reshape(positions).to(dtype)
    return (losses.sum() / total if reduction == "mean" else losses.sum()).to(dtype)


def _by_row(x: Tensor, axis: int) -> Tensor:
    return x[None] if x.ndim == 1 else x.movedim(axis, -1).flatten(0, -2)


def _against_indices(
    logits: Tensor, labels: Tensor, weight: Tensor | None, ignore_index: int, smoothing: float
) -> tuple[Tensor, Tensor]:
    """Each row's loss in fp32, and the weight of the rows that count."""
    classes = logits.shape[1]
    counted, inside = labels != ignore_index, labels.clamp(0, classes - 1)
    scale = counted.float() if weight is None else weight.float()[inside].where(counted, 0.0)
    # The fused kernel rounds the gradient before a loss scale is known, and in fp16 much of it becomes 0.
    if smoothing or (logits.dtype == torch.float16 and needs_gradient([logits])):
        logs = log_softmax(logits, 1)
        picked = torch.where(inside == labels, logs.gather(1, inside[:, None])[:, 0].float(), torch.nan)
        losses = picked * scale * (smoothing - 1)
        if smoothing:
            spread = (logs if weight is None else logs * weight).sum(1, dtype=torch.float32)
            losses = losses - spread * (smoothing / classes)
    else:
        losses = sparse_softmax_cross_entropy(logits, labels)[0].float() * scale
    return torch.where(counted, losses, 0.0), scale.sum()


def _against_probabilities(logits: Tensor, target: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    """Not the fused kernel, whose gradient holds only for rows that sum to 1 and omits the target's."""
    if smoothing:
        target = target.float() * (1 - smoothing) + smoothing / logits.shape[1]
    if weight is not None:
        target = target * weight
    logs: Tensor = log_softmax(logits, 1)
    return -(logs * target).sum(1, dtype=torch.float32)


def _check(
    x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> None:
    if reduction not in REDUCTIONS:
        raise unknown("reduction", reduction, REDUCTIONS)
    if not 0 <= smoothing <= 1:
        raise ArgumentError(f"label_smoothing must be between 0 and 1, not {quoted(smoothing)}")
    if not x.ndim:
        raise ArgumentError("input must have an axis of classes")
    axis = min(1, x.ndim - 1)
    if target.is_floating_point():
        if ignore_index >= 0:
            raise ArgumentError("ignore_index is not supported for floating point target")
        kind, expected = "probabilities", x.shape
    elif target.dtype in _INDEX_DTYPES:
        kind, expected = "class indices", x.shape[:axis] + x.shape[axis + 1 :]
    else:
        raise ArgumentError(f"target must hold class indices or probabilities, not {target.dtype}")
    if target.shape != expected:
        raise wrong_shape(f"a target of {kind}", target, expected)
    if weight is not None and weight.shape != (x.shape[axis],):
        raise wrong_shape("weight", weight, [x.shape[axis]])
