"""`torch_npu`, with PyTorch formulas for the vendor operators that tests of kernels compare against."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from . import tensors, testing
from .device import NoStandIn, module

_INT8 = 1
"""torch_npu also takes a dtype by its number."""


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    rstd = (self.float().square().mean(_last_axes(gamma), keepdim=True) + epsilon).rsqrt()
    return (self.float() * rstd * gamma.float()).to(self.dtype), rstd


def npu_gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    return npu_rms_norm(self, gamma.float() + 1, epsilon)


def npu_add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-6) -> tuple[Tensor, ...]:
    total = x1.float() + x2.float()
    y, rstd = npu_rms_norm(total, gamma, epsilon)
    return y.to(x1.dtype), rstd, total.to(x1.dtype)


def npu_rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, Tensor]:
    normed, scaled = self.float() * rstd, dy.float() * gamma.float()
    dx = (scaled - normed * (scaled * normed).mean(_last_axes(gamma), keepdim=True)) * rstd
    return dx.to(self.dtype), (dy.float() * normed).reshape(-1, *gamma.shape).sum(0)


def npu_add_layer_norm(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    beta: Tensor,
    epsilon: float = 1e-5,
    additional_output: bool = False,
) -> tuple[Tensor, ...]:
    total = x1.float() + x2.float()
    y, mean, rstd = torch.native_layer_norm(total, gamma.shape, gamma.float(), beta.float(), epsilon)
    return y.to(x1.dtype), mean, rstd, total.to(x1.dtype)


def npu_layer_norm_eval(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return torch.nn.functional.layer_norm(input, normalized_shape, weight, bias, eps)


def npu_scaled_masked_softmax(
    x: Tensor, mask: Tensor, scale: float = 1, fixed_triu_mask: bool = False
) -> Tensor:
    if fixed_triu_mask:
        raise NoStandIn("torch_npu.npu_scaled_masked_softmax with fixed_triu_mask")
    return (x.float() * scale).masked_fill(mask, -10000.0).softmax(-1).to(x.dtype)


def npu_dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None = None,
    group_index: Tensor | None = None,
    dst_type: torch.dtype | int | None = None,
    quant_mode: str = "pertoken",
    dst_type_max: float = 0.0,
) -> tuple[Tensor, Tensor]:
    if dst_type not in (None, torch.int8, _INT8) or quant_mode != "pertoken" or dst_type_max:
        raise NoStandIn("torch_npu.npu_dynamic_quant other than per token and to int8")
    x = input.float()
    if smooth_scales is not None:
        if group_index is not None:  # It holds the row at which each group ends.
            rows = torch.arange(x.shape[:-1].numel()).view(x.shape[:-1])
            smooth_scales = smooth_scales[torch.bucketize(rows, group_index.long(), right=True)]
        x = x * smooth_scales.float()
    scale = x.abs().amax(-1) / 127
    return (x / scale[..., None]).round().nan_to_num(0).to(torch.int8), scale


def npu_swiglu(input: Tensor, dim: int = -1) -> Tensor:
    gate, up = input.float().chunk(2, dim)
    return (torch.nn.functional.silu(gate) * up).to(input.dtype)


def npu_rotary_mul(input: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str = "half") -> Tensor:
    x = input.float()
    if rotary_mode == "half":
        first, second = x.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    elif rotary_mode == "interleave":
        turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    else:
        raise NoStandIn(f"torch_npu.npu_rotary_mul with rotary_mode={rotary_mode!r}")
    return (r1 * x + r2 * turned).to(input.dtype)


_OPERATORS = (
    npu_rms_norm,
    npu_gemma_rms_norm,
    npu_add_rms_norm,
    npu_rms_norm_backward,
    npu_add_layer_norm,
    npu_layer_norm_eval,
    npu_scaled_masked_softmax,
    npu_dynamic_quant,
    npu_swiglu,
    npu_rotary_mul,
)


def install(npu: ModuleType) -> None:
    operators: dict[str, Any] = {one.__name__: one for one in _OPERATORS}
    internals = module("torch_npu._C", {"_npu_getCurrentRawStream": lambda device: 0})
    contrib = module("torch_npu.contrib", {"__getattr__": _contribution})
    parts = {"npu": npu, "_C": internals, "contrib": contrib, "__version__": torch.__version__}
    module("torch_npu", {**operators, **parts, "testing": testing.install()})
    sys.modules.update(
        {"torch_npu.npu": npu, "torch_npu.npu.graphs": npu.graphs, "torch_npu.npu.amp": npu.amp}
    )
    vars(torch.ops.npu).update(operators)


def _contribution(name: str) -> ModuleType:
    if name != "transfer_to_npu":
        raise NoStandIn(f"torch_npu.contrib.{name}")
    tensors.take_cuda_for_npu()
    return module("torch_npu.contrib.transfer_to_npu", {})


def _last_axes(gamma: Tensor) -> tuple[int, ...]:
    return tuple(range(-gamma.ndim, 0))
