"""RMSNorm: y = x * rstd * gamma, where rstd = 1 / sqrt(mean(x * x) + eps)."""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..arguments import checked_eps, dtype_of, split_shape, statistics_shape
from ..calling import call_flattened, workload_of
from ..device.affine import block_of, hold
from ..device.moments import row_moments
from ..families.norms import Norm, norm_footprint
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, per_row
from ..tiles import first_row, load_tile, row_step, store_tile
from ..tiling import Footprint


@triton.jit(do_not_specialize=["M"])
def rms_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, y_ptr: tl.tensor, rstd_ptr: tl.tensor,
    M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    first, step = first_row(BT), row_step(BT)
    gamma = hold(gamma_ptr, M, N, BLOCK_N)
    for start in range(first, M, step):
        rows = start + tl.arange(0, BT)
        xh, _mean, rstd = row_moments(x_ptr, x_stride, rows, M, eps, N, BLOCK_N, rstd_ptr=rstd_ptr)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            if BLOCK_N < N:
                xh = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED) * rstd[:, None]
            store_tile(y_ptr, N, rows, M, cols, N, RAGGED, xh * block_of(gamma, gamma_ptr, cols, N))


class RmsNorm(Norm):
    kernel = rms_norm_kernel

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "rstd": per_row(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return norm_footprint(workload, variant, parameters=1, centred=False)

    def public_call(self, workload: Workload, inputs: Tensors) -> Callable[[], object] | None:
        return partial(rms_norm, inputs["x"], inputs["gamma"])

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        x, gamma, eps = inputs["x"], inputs["gamma"], self.scalars["eps"]
        if x.device.type == "npu":
            return partial(torch.ops.npu.npu_rms_norm, x, gamma, epsilon=eps)
        return partial(torch.nn.functional.rms_norm, x, gamma.shape, gamma, eps)


def rms_norm(x: torch.Tensor, gamma: torch.Tensor, eps: float = 1e-6) -> tuple[torch.Tensor, torch.Tensor]:
    """Normalise over the dimensions of `gamma`. Returns y, and rstd in fp32 with 1 on those axes."""
    dtype, param_dtype = dtype_of("x", x), dtype_of("gamma", gamma)
    rows, width = split_shape("gamma", gamma.shape, x)
    workload = workload_of("rms_norm", dtype, rows, width, param_dtype=param_dtype)
    out = call_flattened(workload, {"x": x, "gamma": gamma}, eps=checked_eps(eps))
    return out["y"].view(x.shape), out["rstd"].view(statistics_shape(x, gamma.ndim))
