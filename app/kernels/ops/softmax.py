"""Softmax."""

import math
from functools import partial

import torch
import triton
import triton.language as tl

from ...core.chips import Chip
from ...core.config import Config
from ...core.errors import InputError, quoted
from ...core.workload import Workload
from ..arguments import as_rows, dtype_of
from ..calling import call, workload_of
from ..exponentials import LOWEST, NEGATIVE_INFINITY, merge_exponentials
from ..launch import Launch, row_launch
from ..operator import VendorCall
from ..tensors import Tensors, TensorSpec, activation
from ..tiles import first_row, load_tile, row_step, store_tile
from ..tiling import WHOLE_ROW, Footprint, RowOperator


@triton.jit(do_not_specialize=["M"])
def softmax_whole_row_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor, M: tl.tensor, N: tl.tensor,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    cols = tl.arange(0, BLOCK_N)
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
        exponentials = tl.exp(x - tl.max(x, 1)[:, None])
        y = exponentials * (1.0 / tl.sum(exponentials, 1))[:, None]
        store_tile(y_ptr, N if RAGGED else BLOCK_N, rows, M, cols, N, RAGGED, y)


@triton.jit(do_not_specialize=["M"])
def softmax_column_loop_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, y_ptr: tl.tensor, M: tl.tensor, N: tl.tensor,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        peak = tl.full((BT,), LOWEST, tl.float32)
        total = tl.zeros((BT,), tl.float32)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
            peak, total = merge_exponentials(peak, total, x)
        scale = 1.0 / total
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED, NEGATIVE_INFINITY)
            store_tile(y_ptr, N, rows, M, cols, N, RAGGED, tl.exp(x - peak[:, None]) * scale[:, None])


class Softmax(RowOperator):
    bounded_width = False

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"x": activation(workload, mean=-2, std=2)}

    def outputs(self, workload: Workload) -> dict[str, TensorSpec]:
        return {"y": activation(workload)}

    def footprint(self, workload: Workload, variant: str) -> Footprint:
        return Footprint(element=12, column=0.25, row=32)

    def launches(self, workload: Workload, config: Config, chip: Chip) -> list[Launch]:
        if workload.number("inner") > 1:
            raise InputError("dim must be the last axis: softmax has no kernel for another yet")
        kernel = softmax_whole_row_kernel if config.variant == WHOLE_ROW else softmax_column_loop_kernel
        return [row_launch(kernel, workload, config, chip)]

    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> dict[str, torch.Tensor]:
        exponentials = (inputs["x"] - inputs["x"].amax(1, keepdim=True)).exp()
        return {"y": exponentials / exponentials.sum(1, keepdim=True)}

    def vendor_call(self, workload: Workload, inputs: Tensors, chip: Chip) -> VendorCall | None:
        return partial(torch.softmax, inputs["x"], 1)


def softmax(x: torch.Tensor, dim: int = -1) -> torch.Tensor:
    dtype = dtype_of("x", x)
    shape = x.shape or (1,)
    if not isinstance(dim, int) or not -len(shape) <= dim < len(shape):
        raise InputError(f"dim must be between {-len(shape)} and {len(shape) - 1}, not {quoted(dim)}")
    if not x.numel():
        return torch.empty_like(x)
    axis = dim % len(shape)
    rows, width, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    workload = workload_of("softmax", dtype, rows, width, inner=inner)
    return call(workload, {"x": as_rows(x, rows, width * inner)})["y"].view(x.shape)
