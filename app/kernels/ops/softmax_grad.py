"""The gradient of softmax, or of its logarithm."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.values import Value
from ...core.workload import Workload
from ..device.axis import known, map_axis, summarise_blocks
from ..families.axis import AxisOperator, axis_tensor, call_along
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec


@triton.jit(do_not_specialize=["M"])
def softmax_grad_blocks_kernel(
    y_ptr: tl.tensor, y_stride: tl.tensor, dy_ptr: tl.tensor, dy_stride: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr, MODE: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(
        y_ptr, y_stride, dy_ptr, dy_stride, None, totals_ptr, M, known(FIXED_N, N),
        MODE, BT, BLOCK_N, PARTS, RAGGED,
    )  # fmt: skip


@triton.jit(do_not_specialize=["M"])
def softmax_grad_kernel(
    y_ptr: tl.tensor, y_stride: tl.tensor, dy_ptr: tl.tensor, dy_stride: tl.tensor, dx_ptr: tl.tensor,
    totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    FIXED_N: tl.constexpr, FIXED_INNER: tl.constexpr, MODE: tl.constexpr, VARIANT: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    map_axis(
        y_ptr, y_stride, dy_ptr, dy_stride, dx_ptr, None, totals_ptr, M, known(FIXED_N, N),
        known(FIXED_INNER, INNER), MODE, VARIANT, BT, BLOCK_N, BLOCK_I, PARTS, RAGGED,
    )  # fmt: skip


class SoftmaxGrad(AxisOperator):
    statistics = ("totals",)

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": axis_tensor(workload), "dy": axis_tensor(workload, mean=0.5)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"dx": axis_tensor(workload)}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        inputs = super().make_inputs(workload, seed)
        forward = torch.log_softmax if workload.flag("log") else torch.softmax
        return {**inputs, "y": forward(inputs["y"], 1)}

    def kernels(self) -> tuple[Any, Any]:
        return softmax_grad_blocks_kernel, softmax_grad_kernel

    def constants(self, workload: Workload) -> dict[str, Value]:
        return {"MODE": "log_grad" if workload.flag("log") else "grad"}

    def element_bytes(self, workload: Workload, variant: str) -> float:
        return 24 if workload.dtype == "fp32" else 20

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        y, dy = inputs["y"], inputs["dy"]
        if workload.flag("log"):
            return {"dx": dy - y.exp() * dy.sum(1, keepdim=True)}
        return {"dx": y * dy - y * (y * dy).sum(1, keepdim=True)}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        aten = torch.ops.aten
        backward = aten._log_softmax_backward_data if workload.flag("log") else aten._softmax_backward_data
        return partial(backward, inputs["dy"], inputs["y"], 1, inputs["y"].dtype)


def softmax_grad(y: torch.Tensor, dy: torch.Tensor, dim: int = -1, *, log: bool = False) -> torch.Tensor:
    """The gradient of x, from the output `y` of `softmax`, or with `log` that of `log_softmax`."""
    return call_along("softmax_grad", dim, {"y": y, "dy": dy}, log=log)
