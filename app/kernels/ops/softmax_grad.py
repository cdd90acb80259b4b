"""The gradient of softmax, dx = y * (dy - sum(y * dy)), or of its logarithm, dx = dy - exp(y) * sum(dy)."""

from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.values import Value
from ...core.workload import Workload
from ..families.axis import AxisOperator, axis_tensor, call_along
from ..operator import VendorCall
from ..steps.axis import axis_sum, known, map_axis, map_blocks, summarise_blocks
from ..tensors import Tensors, TensorSpec


@triton.jit
def _formula(y: tl.tensor, dy: tl.tensor, peak: tl.tensor, total: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    return y * (dy - tl.expand_dims(axis_sum(y * dy, total, AXIS), AXIS))


@triton.jit
def _log_formula(
    y: tl.tensor, dy: tl.tensor, peak: tl.tensor, total: tl.tensor, AXIS: tl.constexpr
) -> tl.tensor:
    return dy - tl.exp(y) * tl.expand_dims(axis_sum(dy, total, AXIS), AXIS)


@triton.jit(do_not_specialize=["M"])
def softmax_grad_blocks_kernel(
    y_ptr: tl.tensor, y_stride: tl.tensor, dy_ptr: tl.tensor, dy_stride: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr, MODE: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(
        y_ptr, y_stride, totals_ptr, M, known(FIXED_N, N), BT, BLOCK_N, PARTS, RAGGED,
        b_ptr=dy_ptr, b_stride=dy_stride, WEIGHTED=MODE == "grad",
    )  # fmt: skip


@triton.jit(do_not_specialize=["M"])
def softmax_grad_kernel(
    y_ptr: tl.tensor, y_stride: tl.tensor, dy_ptr: tl.tensor, dy_stride: tl.tensor, dx_ptr: tl.tensor,
    totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    FIXED_N: tl.constexpr, FIXED_INNER: tl.constexpr, MODE: tl.constexpr, VARIANT: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    FORMULA: tl.constexpr = _formula if MODE == "grad" else _log_formula
    N, INNER = known(FIXED_N, N), known(FIXED_INNER, INNER)
    if VARIANT == "split_row":
        map_blocks(
            FORMULA, y_ptr, y_stride, dx_ptr, totals_ptr, M, N, BT, BLOCK_N, PARTS, RAGGED,
            b_ptr=dy_ptr, b_stride=dy_stride,
        )  # fmt: skip
    else:
        map_axis(
            FORMULA, y_ptr, y_stride, dx_ptr, M, N, INNER, VARIANT, BT, BLOCK_N, BLOCK_I, RAGGED,
            b_ptr=dy_ptr, b_stride=dy_stride, WEIGHTED=MODE == "grad",
        )  # fmt: skip


class SoftmaxGrad(AxisOperator):
    kernels = softmax_grad_blocks_kernel, softmax_grad_kernel
    statistics = ("totals",)

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": axis_tensor(workload), "dy": axis_tensor(workload, mean=0.5)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"dx": axis_tensor(workload)}

    def make_inputs(self, workload: Workload, seed: int) -> dict[str, torch.Tensor]:
        inputs = super().make_inputs(workload, seed)
        forward = torch.log_softmax if workload.flag("log") else torch.softmax
        return {**inputs, "y": forward(inputs["y"], 1)}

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
