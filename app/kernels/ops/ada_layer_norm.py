"""Adaptive LayerNorm, as in diffusion transformers."""

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import checked_eps, statistics_shape
from ..calling import call
from ..families.modulation import ModulatedOperator, modulate_sequences, modulated_arguments
from ..launch import Launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, per_row


@triton.jit(do_not_specialize=["G", "M", "lanes"])
def ada_layer_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, scale_ptr: tl.tensor, scale_stride: tl.tensor,
    shift_ptr: tl.tensor, shift_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    y_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor, G: tl.tensor, M: tl.tensor, lanes: tl.tensor,
    eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, BATCHED: tl.constexpr,
) -> None:  # fmt: skip
    modulate_sequences(
        x_ptr, x_stride, scale_ptr, scale_stride, shift_ptr, shift_stride, weight_ptr, bias_ptr, None, y_ptr,
        mean_ptr, rstd_ptr, None, G, M, lanes, eps, N, BT, BLOCK_N, BATCHED, "none", None,
    )  # fmt: skip


class AdaLayerNorm(ModulatedOperator):
    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        statistic = per_row(workload, workload.dtype)
        return {"y": activation(workload), "mean": statistic, "rstd": statistic}

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [self.sequence_launch(ada_layer_norm_kernel, workload, config, chip)]

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return self.composed(workload, inputs)


def ada_layer_norm(
    x: torch.Tensor,
    scale: torch.Tensor,
    shift: torch.Tensor,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """LayerNorm(x) * (1 + scale) + shift, for x of [..., S, H].

    Scale and shift are [..., H] or [..., 1, H]. Returns y, and mean and rstd as [..., S, 1], all in
    the dtype of x.
    """
    workload, inputs = modulated_arguments("ada_layer_norm", x, scale, shift, weight, bias)
    out = call(workload, inputs, eps=checked_eps(eps))
    statistics = statistics_shape(x, 1)
    return out["y"].view(x.shape), out["mean"].view(statistics), out["rstd"].view(statistics)
