"""A residual addition fused with the RMSNorm that follows it.

x = x1 + x2, rounded to its dtype;  y = x / sqrt(mean(x * x) + eps) * gamma + bias
"""

from dataclasses import replace
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ...operators.tensors import TORCH_DTYPES
from ..arguments import checked_eps, dtype_of, expect, statistics_shape
from ..calling import call_flattened
from ..families.rms import WeightedRmsNorm, rms_workload, with_bias
from ..operator import VendorCall
from ..steps.affine import hold_weights, weighted
from ..steps.moments import finish_moments, merge_block, start_moments
from ..steps.quantise import round_to
from ..tensors import Tensors, TensorSpec, activation, per_row
from ..tiles import first_row, load_tile, row_step, store_tile
from ..tiling import WHOLE_ROW, Footprint


@triton.jit(do_not_specialize=["M"])
def add_rms_norm_kernel(
    x1_ptr: tl.tensor, x1_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, gamma_ptr: tl.tensor,
    bias_ptr: tl.tensor, y_ptr: tl.tensor, rstd_ptr: tl.tensor, x_ptr: tl.tensor, M: tl.tensor,
    eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, UNIT_OFFSET: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first, step = first_row(BT), row_step(BT)
    gain, offset = hold_weights(gamma_ptr, bias_ptr, M, N, BLOCK_N, UNIT_OFFSET)
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        x, mean, total = start_moments(rows, BLOCK_N)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            x = _sum(x1_ptr, x1_stride, x2_ptr, x2_stride, rows, M, cols, N, RAGGED)
            store_tile(x_ptr, N, rows, M, cols, N, RAGGED, x)
            mean, total = merge_block(mean, total, x, column, cols, N)
        xh, mean, rstd = finish_moments(x, mean, total, rows, M, eps, N, rstd_ptr=rstd_ptr)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            if BLOCK_N < N:
                xh = _sum(x1_ptr, x1_stride, x2_ptr, x2_stride, rows, M, cols, N, RAGGED) * rstd[:, None]
            y = weighted(xh, gain, offset, gamma_ptr, bias_ptr, cols, N, UNIT_OFFSET)
            store_tile(y_ptr, N, rows, M, cols, N, RAGGED, y)


@triton.jit
def _sum(
    x1_ptr: tl.tensor, x1_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, rows: tl.tensor,
    M: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    x1 = load_tile(x1_ptr, x1_stride, rows, M, cols, N, RAGGED)
    return round_to(x1 + load_tile(x2_ptr, x2_stride, rows, M, cols, N, RAGGED), x1_ptr.dtype.element_ty)


class AddRmsNorm(WeightedRmsNorm):
    kernel = add_rms_norm_kernel

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x1": activation(workload, mean=0.5), "x2": activation(workload), **self.weights(workload)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "rstd": per_row(workload), "x": activation(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        plain = super().footprint(workload, variant)
        more = 6 if workload.dtype != "fp32" else 10 if variant == WHOLE_ROW else 14
        lone = variant == WHOLE_ROW and workload.dtype != "fp32" and workload.width % 64 == 0
        return replace(plain, element=plain.element + more, lone_saving=1.25 * lone)

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        x = (inputs["x1"] + inputs["x2"]).to(TORCH_DTYPES[workload.dtype]).double()
        return super().reference(workload, {**inputs, "x": x}, rows) | {"x": x}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        x1, x2, eps = inputs["x1"], inputs["x2"], self.scalars["eps"]
        gamma = self.ready_gamma(workload, inputs)
        if x1.device.type == "npu":
            return with_bias(partial(torch.ops.npu.npu_add_rms_norm, x1, x2, gamma, epsilon=eps), inputs)
        return with_bias(lambda: torch.nn.functional.rms_norm(x1 + x2, gamma.shape, gamma, eps), inputs)


def add_rms_norm(
    x1: torch.Tensor,
    x2: torch.Tensor,
    gamma: torch.Tensor,
    eps: float = 1e-6,
    *,
    bias: torch.Tensor | None = None,
    unit_offset: bool = False,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns y, rstd and x = x1 + x2. The first two are `rms_norm` of that x, as rounded to its dtype."""
    dtype = dtype_of("x1", x1)
    expect("x2", x2, x1.shape, (dtype,))
    workload = rms_workload("add_rms_norm", dtype, x1, gamma, bias, unit_offset)
    out = call_flattened(workload, {"x1": x1, "x2": x2, "gamma": gamma, "bias": bias}, eps=checked_eps(eps))
    rstd = out["rstd"].view(statistics_shape(x1, gamma.ndim))
    return out["y"].view(x1.shape), rstd, out["x"].view(x1.shape)
