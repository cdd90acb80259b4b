"""A residual addition fused with the RMSNorm that follows it."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import as_rows, as_vector, checked_eps, dtype_of, expect, split_shape, statistics_shape
from ..calling import call, workload_of
from ..device.normalise import norm_footprint, normalise_rows, normalised
from ..launch import Launch, row_launch
from ..operator import VendorCall
from ..tensors import TORCH_DTYPES, Tensors, TensorSpec, activation, parameter, per_row
from ..tiles import first_row, row_step
from ..tiling import WHOLE_ROW, Footprint, RowOperator


@triton.jit(do_not_specialize=["M"])
def add_rms_norm_kernel(
    x1_ptr: tl.tensor, x1_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, gamma_ptr: tl.tensor,
    y_ptr: tl.tensor, rstd_ptr: tl.tensor, x_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    normalise_rows(
        x1_ptr, x1_stride, x2_ptr, x2_stride, y_ptr, N, gamma_ptr, None, None, rstd_ptr,
        first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N, sum_ptr=x_ptr,
    )  # fmt: skip


class AddRmsNorm(RowOperator):
    scalars: ClassVar = {"eps": 1e-6}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        gamma = parameter(workload.width, workload.text("param_dtype"), mean=1)
        return {"x1": activation(workload, mean=0.5), "x2": activation(workload), "gamma": gamma}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "rstd": per_row(workload), "x": activation(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        plain = norm_footprint(workload, variant, parameters=1, centred=False)
        more = 6 if workload.dtype != "fp32" else 10 if variant == WHOLE_ROW else 14
        return replace(plain, element=plain.element + more)

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(add_rms_norm_kernel, workload, config, chip)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        x = (inputs["x1"] + inputs["x2"]).to(TORCH_DTYPES[workload.dtype]).double()
        return {**normalised(x, self.scalars["eps"], inputs["gamma"], None, centred=False), "x": x}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        x1, x2, gamma, eps = inputs["x1"], inputs["x2"], inputs["gamma"], self.scalars["eps"]
        if x1.device.type == "npu":
            return partial(torch.ops.npu.npu_add_rms_norm, x1, x2, gamma, epsilon=eps)
        return lambda: torch.nn.functional.rms_norm(x1 + x2, gamma.shape, gamma, eps)


def add_rms_norm(
    x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, eps: float = 1e-6
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns y, rstd and x = x1 + x2. The first two are `rms_norm` of that x, as rounded to its dtype."""
    dtype, param_dtype = dtype_of("x1", x1), dtype_of("gamma", gamma)
    expect("x2", x2, x1.shape, (dtype,))
    rows, width = split_shape("gamma", gamma.shape, x1)
    workload = workload_of("add_rms_norm", dtype, rows, width, param_dtype=param_dtype)
    inputs = {"x1": as_rows(x1, rows, width), "x2": as_rows(x2, rows, width), "gamma": as_vector(gamma)}
    out = call(workload, inputs, eps=checked_eps(eps))
    return (
        out["y"].view(x1.shape),
        out["rstd"].view(statistics_shape(x1, gamma.ndim)),
        out["x"].view(x1.shape),
    )
