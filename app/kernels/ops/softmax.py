"""Softmax."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.workload import Workload
from ..device.axis import known, map_axis, summarise_blocks
from ..families.axis import AxisOperator, axis_tensor, call_along
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec


@triton.jit(do_not_specialize=["M"])
def softmax_blocks_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, peaks_ptr: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, FIXED_N: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    summarise_blocks(
        x_ptr, x_stride, None, None, peaks_ptr, totals_ptr, M, known(FIXED_N, N),
        "plain", BT, BLOCK_N, PARTS, RAGGED,
    )  # fmt: skip


@triton.jit(do_not_specialize=["M"])
def softmax_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor,
    peaks_ptr: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    FIXED_N: tl.constexpr, FIXED_INNER: tl.constexpr, VARIANT: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    map_axis(
        x_ptr, x_stride, None, None, y_ptr, peaks_ptr, totals_ptr, M, known(FIXED_N, N),
        known(FIXED_INNER, INNER), "plain", VARIANT, BT, BLOCK_N, BLOCK_I, PARTS, RAGGED,
    )  # fmt: skip


class Softmax(AxisOperator):
    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": axis_tensor(workload, mean=-2, std=2)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": axis_tensor(workload)}

    def kernels(self) -> tuple[Any, Any]:
        return softmax_blocks_kernel, softmax_kernel

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        exponentials = (inputs["x"] - inputs["x"].amax(1, keepdim=True)).exp()
        return {"y": exponentials / exponentials.sum(1, keepdim=True)}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return partial(torch.softmax, inputs["x"], 1)


def softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    """Softmax along any axis, in the dtype of `x`."""
    return call_along("softmax", dim, {"x": x})
