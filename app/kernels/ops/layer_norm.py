"""LayerNorm."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.workload import Workload
from ..arguments import (
    as_rows,
    as_vector,
    checked_eps,
    dtype_of,
    parameters_dtype,
    split_shape,
    statistics_shape,
)
from ..calling import call, workload_of
from ..launch import Launch, row_launch
from ..normalise import norm_footprint, normalise_rows, normalised
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation, parameter, per_row, present
from ..tiles import first_row, row_step
from ..tiling import Footprint, RowOperator


@triton.jit(do_not_specialize=["M"])
def layer_norm_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor, y_ptr: tl.tensor,
    mean_ptr: tl.tensor, rstd_ptr: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    normalise_rows(
        x_ptr, x_stride, None, None, y_ptr, N, weight_ptr, bias_ptr, mean_ptr, rstd_ptr,
        first_row(BT), row_step(BT), M, eps, N, BT, BLOCK_N,
    )  # fmt: skip


class LayerNorm(RowOperator):
    scalars: ClassVar = {"eps": 1e-5}

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        width, dtype = workload.width, workload.text("param_dtype")
        return present(
            x=activation(workload, mean=0.5),
            weight=parameter(width, dtype, mean=1) if workload.flag("has_weight") else None,
            bias=parameter(width, dtype) if workload.flag("has_bias") else None,
        )

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload), "mean": per_row(workload), "rstd": per_row(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        parameters = workload.flag("has_weight") + workload.flag("has_bias")
        return norm_footprint(workload, variant, parameters, centred=True)

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        return [row_launch(layer_norm_kernel, workload, config, chip)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return normalised(
            inputs["x"], self.scalars["eps"], inputs.get("weight"), inputs.get("bias"), centred=True
        )

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        weight, bias = inputs.get("weight"), inputs.get("bias")
        return partial(
            torch.native_layer_norm, inputs["x"], [workload.width], weight, bias, self.scalars["eps"]
        )


def layer_norm(
    x: torch.Tensor,
    normalized_shape: int | Sequence[int],
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns y, and mean and rstd in fp32 with 1 on the normalised axes."""
    dtype = dtype_of("x", x)
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    rows, width = split_shape("normalized_shape", shape, x)
    workload = workload_of(
        "layer_norm",
        dtype,
        rows,
        width,
        has_weight=weight is not None,
        has_bias=bias is not None,
        param_dtype=parameters_dtype(dtype, shape, weight=weight, bias=bias),
    )
    inputs = {"x": as_rows(x, rows, width), "weight": as_vector(weight), "bias": as_vector(bias)}
    out = call(workload, inputs, eps=checked_eps(eps))
    statistics = statistics_shape(x, len(shape))
    return out["y"].view(x.shape), out["mean"].view(statistics), out["rstd"].view(statistics)
