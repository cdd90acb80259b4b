"""Adaptive LayerNorm, as in diffusion transformers.

y = ((x - mean) * rstd * weight + bias) * (1 + scale) + shift
"""

import torch
import triton
import triton.language as tl

from ...core.workload import Workload
from ..arguments import checked_eps, statistics_shape
from ..calling import call_flattened
from ..families.modulation import ModulatedOperator, modulated_arguments
from ..steps.affine import fold_modulation, modulated
from ..steps.groups import sequence_rows, task_range
from ..steps.moments import row_moments
from ..tensors import TensorSpec, activation, per_row
from ..tiles import load_tile, store_tile


@triton.jit(do_not_specialize=["G", "M", "lanes"])
def ada_layer_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, scale_ptr: tl.tensor, scale_stride: tl.tensor,
    shift_ptr: tl.tensor, shift_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    y_ptr: tl.tensor, mean_ptr: tl.tensor, rstd_ptr: tl.tensor, G: tl.tensor, M: tl.tensor, lanes: tl.tensor,
    eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, BATCHED: tl.constexpr,
) -> None:  # fmt: skip
    """G sequences of M rows, each with its own scale and shift."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first_task, tasks, programs = task_range(G, lanes, BATCHED)
    for task in range(first_task, tasks, programs):
        sequence = tl.cast(task % G, tl.int64) if BATCHED else 0
        scale, shift = scale_ptr + sequence * scale_stride, shift_ptr + sequence * shift_stride
        first, step, end = sequence_rows(task, G, M, lanes, BT, BATCHED)
        gain, offset = fold_modulation(weight_ptr, bias_ptr, scale, shift, end, tl.arange(0, BLOCK_N), N)
        for start in range(first, end, step):
            rows = start + tl.arange(0, BT)
            xh, mean, rstd = row_moments(
                x_ptr, x_stride, rows, end, eps, N, BLOCK_N, True, mean_ptr, rstd_ptr
            )
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                if BLOCK_N < N:
                    x = load_tile(x_ptr, x_stride, rows, end, cols, N, RAGGED)
                    xh = (x - mean[:, None]) * rstd[:, None]
                y = modulated(xh, gain, offset, weight_ptr, bias_ptr, scale, shift, end, cols, N)
                store_tile(y_ptr, N, rows, end, cols, N, RAGGED, y)


class AdaLayerNorm(ModulatedOperator):
    kernel = ada_layer_norm_kernel

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        statistic = per_row(workload, workload.dtype)
        return {"y": activation(workload), "mean": statistic, "rstd": statistic}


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
    out = call_flattened(workload, inputs, eps=checked_eps(eps))
    statistics = statistics_shape(x, 1)
    return out["y"].view(x.shape), out["mean"].view(statistics), out["rstd"].view(statistics)
