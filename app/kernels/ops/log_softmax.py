"""The logarithm of softmax."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..device.axis import known, map_axis, summarise_blocks
from ..families.axis import SPLIT_ROW, AxisOperator, axis_tensor, call_along
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec
from ..tiling import COLUMN_LOOP


@triton.jit(do_not_specialize=["M"])
def log_softmax_blocks_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, peaks_ptr: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(
        x_ptr, x_stride, None, None, peaks_ptr, totals_ptr, M, known(FIXED_N, N),
        "log", BT, BLOCK_N, PARTS, RAGGED,
    )  # fmt: skip


@triton.jit(do_not_specialize=["M"])
def log_softmax_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor,
    peaks_ptr: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    FIXED_N: tl.constexpr, FIXED_INNER: tl.constexpr, VARIANT: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    map_axis(
        x_ptr, x_stride, None, None, y_ptr, peaks_ptr, totals_ptr, M, known(FIXED_N, N),
        known(FIXED_INNER, INNER), "log", VARIANT, BT, BLOCK_N, BLOCK_I, PARTS, RAGGED,
    )  # fmt: skip


class LogSoftmax(AxisOperator):
    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": axis_tensor(workload, mean=-2, std=2)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": axis_tensor(workload)}

    def kernels(self) -> tuple[Any, Any]:
        return log_softmax_blocks_kernel, log_softmax_kernel

    def element_bytes(self, workload: Workload, variant: str) -> float:
        return 12 if variant in (COLUMN_LOOP, SPLIT_ROW) else 16

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        shifted = inputs["x"] - inputs["x"].amax(1, keepdim=True)
        return {"y": shifted - shifted.exp().sum(1, keepdim=True).log()}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return partial(torch.log_softmax, inputs["x"], 1)


def log_softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Log-softmax along any axis, in the dtype of `x`."""
    return call_along("log_softmax", dim, {"x": x})
