"""Softmax: y = exp(x - max(x)) / sum(exp(x - max(x)))."""

from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..families.axis import AxisOperator, call_along
from ..operator import VendorCall
from ..steps.axis import axis_max, axis_sum, known, map_axis, map_blocks, summarise_blocks
from ..tensors import Tensors


@triton.jit
def _formula(
    x: tl.tensor, _dy: tl.tensor, peak: tl.tensor, total: tl.tensor, AXIS: tl.constexpr
) -> tl.tensor:
    exponentials = tl.exp(x - axis_max(x, peak, AXIS))
    return exponentials * tl.expand_dims(1.0 / axis_sum(exponentials, total, AXIS), AXIS)


@triton.jit(do_not_specialize=["M"])
def softmax_blocks_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, peaks_ptr: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(x_ptr, x_stride, totals_ptr, M, known(FIXED_N, N), BT, BLOCK_N, PARTS, RAGGED, peaks_ptr)


@triton.jit(do_not_specialize=["M"])
def softmax_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor,
    peaks_ptr: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    FIXED_N: tl.constexpr, FIXED_INNER: tl.constexpr, VARIANT: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    N, INNER = known(FIXED_N, N), known(FIXED_INNER, INNER)
    if VARIANT == "split_row":
        map_blocks(_formula, x_ptr, x_stride, y_ptr, totals_ptr, M, N, BT, BLOCK_N, PARTS, RAGGED, peaks_ptr)
    else:
        map_axis(_formula, x_ptr, x_stride, y_ptr, M, N, INNER, VARIANT, BT, BLOCK_N, BLOCK_I, RAGGED)


class Softmax(AxisOperator):
    kernels = softmax_blocks_kernel, softmax_kernel

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        exponentials = (inputs["x"] - inputs["x"].amax(1, keepdim=True)).exp()
        return {"y": exponentials / exponentials.sum(1, keepdim=True)}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return partial(torch.softmax, inputs["x"], 1)


def softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Softmax along any axis, in the dtype of `x`."""
    return call_along("softmax", dim, {"x": x})
