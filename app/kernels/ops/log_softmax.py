"""The logarithm of softmax: y = x - max(x) - log(sum(exp(x - max(x))))."""

from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..families.axis import SPLIT_ROW, AxisOperator, call_along
from ..operator import VendorCall
from ..steps.axis import axis_max, axis_sum, known, map_axis, map_blocks, summarise_blocks
from ..tensors import Tensors
from ..tiling import COLUMN_LOOP


@triton.jit
def _formula(
    x: tl.tensor, _dy: tl.tensor, peak: tl.tensor, total: tl.tensor, AXIS: tl.constexpr
) -> tl.tensor:
    # Not x - (peak + log): a large peak would swallow the logarithm.
    shifted = x - axis_max(x, peak, AXIS)
    return shifted - tl.expand_dims(tl.log(axis_sum(tl.exp(shifted), total, AXIS)), AXIS)


@triton.jit(do_not_specialize=["M"])
def log_softmax_blocks_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, peaks_ptr: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(x_ptr, x_stride, totals_ptr, M, known(FIXED_N, N), BT, BLOCK_N, PARTS, RAGGED, peaks_ptr)


@triton.jit(do_not_specialize=["M"])
def log_softmax_kernel(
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


class LogSoftmax(AxisOperator):
    kernels = log_softmax_blocks_kernel, log_softmax_kernel

    def element_bytes(self, workload: Workload, variant: str) -> float:
        return 12 if variant in (COLUMN_LOOP, SPLIT_ROW) else 16

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        return {"y": inputs["x"].log_softmax(1)}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return partial(torch.log_softmax, inputs["x"], 1)


def log_softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Log-softmax along any axis, in the dtype of `x`."""
    return call_along("log_softmax", dim, {"x": x})
