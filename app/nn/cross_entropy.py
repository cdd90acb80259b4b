"""Differentiable cross entropy. Nothing here reads a value back from the device."""

from typing import Any

import torch
from torch import Tensor

from ..core.errors import InputError, quoted, unknown
from ..kernels import sparse_softmax_cross_entropy
from . import softmax
from .differentiable import Opaque, differentiable

_REDUCTIONS = ("none", "mean", "sum")
_INDEX_DTYPES = (torch.int64, torch.int32, torch.uint8)


def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss, backprop = sparse_softmax_cross_entropy(logits, labels)
    return loss, backprop


def _fake(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    return logits.new_empty(labels.shape), logits.new_empty(logits.shape)


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, dloss: Tensor, _: None) -> tuple[Tensor, None]:
    return ctx.saved_tensors[0] * dloss[:, None], None


_fused = differentiable(Opaque(_cross_entropy, _fake), _save, _backward, None)


def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    _check(x, target, weight, reduction, smoothing)
    axis = min(1, x.ndim - 1)
    positions = x.shape[:axis] + x.shape[axis + 1 :]
    logits, dtype = _by_row(x, axis), x.dtype
    total: Tensor | int
    if target.is_floating_point():
        losses, total = _against_probabilities(logits, _by_row(target, axis), weight, smoothing), len(logits)
        dtype = torch.promote_types(dtype, target.dtype)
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
    scale = counted.float() if weight is None else weight.float()[inside] * counted
    if smoothing:
        logs = softmax.apply(logits, 1, True)
        picked = torch.where(inside == labels, logs.gather(1, inside[:, None])[:, 0].float(), torch.nan)
        spread = (logs if weight is None else logs * weight).sum(1, dtype=torch.float32)
        losses = picked * scale * (smoothing - 1) - spread * (smoothing / classes)
    else:
        losses = _fused(logits, labels).float() * scale
    return torch.where(counted, losses, 0.0), scale.sum()


def _against_probabilities(logits: Tensor, target: Tensor, weight: Tensor | None, smoothing: float) -> Tensor:
    """Not the fused kernel, whose gradient holds only for rows that sum to 1 and omits the target's."""
    if smoothing:
        target = target.float() * (1 - smoothing) + smoothing / logits.shape[1]
    if weight is not None:
        target = target * weight
    logs = softmax.apply(logits, 1, True)
    return -(logs * target).sum(1, dtype=torch.float32)


def _check(x: Tensor, target: Tensor, weight: Tensor | None, reduction: str, smoothing: float) -> None:
    if reduction not in _REDUCTIONS:
        raise unknown("reduction", reduction, _REDUCTIONS)
    if not 0 <= smoothing <= 1:
        raise InputError(f"label_smoothing must be between 0 and 1, not {quoted(smoothing)}")
    if not x.ndim:
        raise InputError("input must have an axis of classes")
    axis = min(1, x.ndim - 1)
    if target.is_floating_point():
        kind, expected = "probabilities", x.shape
    elif target.dtype in _INDEX_DTYPES:
        kind, expected = "class indices", x.shape[:axis] + x.shape[axis + 1 :]
    else:
        raise InputError(f"target must hold class indices or probabilities, not {target.dtype}")
    if target.shape != expected:
        raise InputError(f"a target of {kind} must have shape {list(expected)}, not {list(target.shape)}")
    if weight is not None and weight.shape != (x.shape[axis],):
        raise InputError(f"weight must have shape {[x.shape[axis]]}, not {list(weight.shape)}")
