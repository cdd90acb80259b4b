"""RMSNorm: y = x * rstd * gamma + bias, where rstd = 1 / sqrt(mean(x * x) + eps)."""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, statistics_shape
from ..calling import call_flattened
from ..families.rms import WeightedRmsNorm, rms_workload, with_bias
from ..operator import VendorCall
from ..steps.affine import hold_weights, weighted
from ..steps.moments import row_moments
from ..tensors import Tensors, TensorSpec, activation, per_row
from ..tiles import first_row, load_tile, row_step, store_tile


@triton.jit(do_not_specialize=["M"])
def rms_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, bias_ptr: tl.tensor, y_ptr: tl.tensor,
    rstd_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, UNIT_OFFSET: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first, step = first_row(BT), row_step(BT)
    gain, offset = hold_weights(gamma_ptr, bias_ptr, M, N, BLOCK_N, UNIT_OFFSET)
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        xh, _mean, rstd = row_moments(x_ptr, x_stride, rows, M, eps, N, BLOCK_N, rstd_ptr=rstd_ptr)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            if BLOCK_N < N:
                xh = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED) * rstd[:, None]
            y = weighted(xh, gain, offset, gamma_ptr, bias_ptr, cols, N, UNIT_OFFSET)
            store_tile(y_ptr, N, rows, M, cols, N, RAGGED, y)


class RmsNorm(WeightedRmsNorm):
    kernel = rms_norm_kernel

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "rstd": per_row(workload)}

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        bias, unit_offset = inputs.get("bias"), workload.flag("unit_offset")
        return partial(rms_norm, inputs["x"], inputs["gamma"], bias=bias, unit_offset=unit_offset)

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        x, gamma, eps = inputs["x"], self.ready_gamma(workload, inputs), self.scalars["eps"]
        if x.device.type != "npu":
            return with_bias(partial(torch.nn.functional.rms_norm, x, gamma.shape, gamma, eps), inputs)
        if workload.flag("unit_offset") and chip.family != "950" and gamma.dtype == x.dtype:
            return with_bias(partial(torch.ops.npu.npu_gemma_rms_norm, x, inputs["gamma"], eps), inputs)
        return with_bias(partial(torch.ops.npu.npu_rms_norm, x, gamma, epsilon=eps), inputs)


def rms_norm(
    x: torch.Tensor,
    gamma: torch.Tensor,
    eps: float = 1e-6,
    *,
    bias: torch.Tensor | None = None,
    unit_offset: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Normalise over the dimensions of `gamma`. Returns y, and rstd in fp32 with 1 on those axes.

    `unit_offset` multiplies by 1 + gamma, in fp32. `bias` has the shape and dtype of `gamma`.
    """
    workload = rms_workload("rms_norm", dtype_of("x", x), x, gamma, bias, unit_offset)
    out = call_flattened(workload, {"x": x, "gamma": gamma, "bias": bias}, eps=checked_eps(eps))
    return out["y"].view(x.shape), out["rstd"].view(statistics_shape(x, gamma.ndim))
