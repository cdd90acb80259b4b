"""The differentiable operators in PyTorch's own operations, with the parameters and results of the kernels.

Like the kernels they compute in fp32 and round each output once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..arguments import statistics_shape
from ..families.norms import normalised


def _normalised(x: Tensor, axes: int, eps: float, *, centred: bool) -> tuple[Tensor, Tensor, Tensor]:
    out = normalised(x.float().flatten(-axes), eps, None, None, centred=centred)
    statistics = statistics_shape(x, axes)
    return out["y"].reshape(x.shape), out["mean"].reshape(statistics), out["rstd"].reshape(statistics)


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def gain(gamma: Tensor, unit_offset: bool) -> Tensor:
    return gamma.float() + 1 if unit_offset else gamma


def rms_norm(
    x: Tensor, gamma: Tensor, eps: float = 1e-6, *, bias: Tensor | None = None, unit_offset: bool = False
) -> tuple[Tensor, Tensor]:
    y, _, rstd = _normalised(x, gamma.ndim, eps, centred=False)
    return _affine(y, gain(gamma, unit_offset), bias).to(x.dtype), rstd


def add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, eps: float = 1e-6, *,
    bias: Tensor | None = None, unit_offset: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    x = x1 + x2
    return *rms_norm(x, gamma, eps, bias=bias, unit_offset=unit_offset), x


def layer_norm(
    x: Tensor, normalized_shape: int | Sequence[int], weight: Tensor | None = None,
    bias: Tensor | None = None, eps: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    y, mean, rstd = _normalised(x, count_axes(normalized_shape), eps, centred=True)
    return _affine(y, weight, bias).to(x.dtype), mean, rstd


def count_axes(shape: int | Sequence[int]) -> int:
    return len(shape) if isinstance(shape, Sequence) else 1


def layer_norm_fwd_1pass(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, z: Tensor | None = None, eps: float = 1e-5,
    norm_before_gate: bool = True, is_rms_norm: bool = False, ngroups: int = 1,
) -> tuple[Tensor, Tensor | None, Tensor]:  # fmt: skip
    gate = None if z is None else z.float() * z.float().sigmoid()  # `silu` lacks some higher derivatives.
    gated = x if gate is None or norm_before_gate else x * gate
    groups = gated.reshape(-1, ngroups, x.shape[-1] // ngroups)
    y, mean, rstd = _normalised(groups, 1, eps, centred=not is_rms_norm)
    y = _affine(y.reshape(x.shape), weight, bias)
    y = y * gate if gate is not None and norm_before_gate else y
    return y.to(x.dtype), None if is_rms_norm else mean[..., 0].T.contiguous(), rstd[..., 0].T.contiguous()


def ada_layer_norm(
    x: Tensor, scale: Tensor, shift: Tensor, weight: Tensor | None = None, bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    y, mean, rstd = _normalised(x, 1, eps, centred=True)
    shape = (*x.shape[:-2], 1, x.shape[-1])
    y = _affine(y, weight, bias) * (1 + scale.float().reshape(shape)) + shift.reshape(shape)
    return y.to(x.dtype), mean.to(x.dtype), rstd.to(x.dtype)


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    return x.softmax(dim, x.dtype)


def log_softmax(x: Tensor, dim: int = -1) -> Tensor:
    return x.log_softmax(dim, x.dtype)


def softmax_grad(y: Tensor, dy: Tensor, dim: int = -1, *, log: bool = False) -> Tensor:
    backward = torch._log_softmax_backward_data if log else torch._softmax_backward_data
    return backward(dy, y, dim, y.dtype)


def softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logs = logits.float().log_softmax(1)
    loss = -(logs.where(logs.isfinite() | (labels != 0), 0.0) * labels).sum(1)
    return loss.to(logits.dtype), (logs.exp() - labels).to(logits.dtype)


def one_hot(labels: Tensor, classes: int) -> Tensor:
    return torch.arange(classes, device=labels.device) == labels[:, None]


def sparse_softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logs, hit = logits.float().log_softmax(1), one_hot(labels, logits.shape[1])
    loss = -logs.where(hit, 0.0).sum(1).where(hit.any(1), torch.nan)
    return loss.to(logits.dtype), (logs.exp() - hit.float()).to(logits.dtype)


def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None = None, *,
    ignore_index: int = -100, reduction: str = "mean",
) -> tuple[Tensor, Tensor]:  # fmt: skip
    axis, target = int(x.ndim > 1), target.long()
    nearest, counted = target.clamp(0, x.shape[axis] - 1), target != ignore_index
    is_class = nearest == target
    scale = (counted & is_class).float()
    if weight is not None:
        scale = weight.float().gather(0, nearest.flatten()).view_as(nearest).where(counted & is_class, 0.0)
    picked = x.gather(axis, nearest.unsqueeze(axis)).squeeze(axis).where(counted, 0.0)
    loss, total = (-picked * scale).where(is_class | ~counted, torch.nan), scale.sum()
    if reduction != "none":
        loss = loss.sum() / total if reduction == "mean" else loss.sum()
    return loss.to(x.dtype), total.to(x.dtype)
