"""RMSNorm."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import as_rows, as_vector, checked_eps, dtype_of, split_shape, statistics_shape
from ..calling import call, workload_of
from ..device.normalise import norm_footprint, normalise_rows, normalised
from ..launch import Launch, row_launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, parameter, per_row
from ..tiles import first_row, row_step
from ..tiling import Footprint, RowOperator


@triton.jit(do_not_specialize=["M"])
def rms_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, gamma_ptr: tl.tensor, y_ptr: tl.tensor, rstd_ptr: tl.tensor,
    M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    normalise_rows(
        x_ptr, x_stride, None, None, y_ptr, N, gamma_ptr, None, None, rstd_ptr,
        first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N,
    )  # fmt: skip


class RmsNorm(RowOperator):
    scalars: ClassVar = {"eps": 1e-6}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        gamma = parameter(workload.width, workload.text("param_dtype"), mean=1)
        return {"x": activation(workload, mean=0.5), "gamma": gamma}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "rstd": per_row(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return norm_footprint(workload, variant, parameters=1, centred=False)

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(rms_norm_kernel, workload, config, chip)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return normalised(inputs["x"], self.scalars["eps"], inputs["gamma"], None, centred=False)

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
    out = call(workload, {"x": as_rows(x, rows, width), "gamma": as_vector(gamma)}, eps=checked_eps(eps))
    return out["y"].view(x.shape), out["rstd"].view(statistics_shape(x, gamma.ndim))
