"""The steps that the gradients of LayerNorm and RMSNorm share.

With g = dy * weight, dx needs two means over the row: slope = mean(g * xh) and, if centred, drift = mean(g).
A row of one block gives them as it is read. For a wider one, a first launch stores them.

An operator's `strips` kernel holds its formula. `lanes` programs share each strip of columns, and each stores
one row of column sums, and dx too if the slopes are stored. The `rows` kernel stores those, or for a row of
one block calls `strips` without `lanes`, so that one read gives dx and the sums.
"""

import triton
import triton.language as tl

from ..tiles import first_row, load_columns, load_rows, load_tile, row_step, store_rows


@triton.jit
def row_sums(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, weight_ptr: tl.tensor,
    rows: tl.tensor, M: tl.tensor, N: tl.constexpr, BLOCK_N: tl.constexpr, mean: tl.tensor = None,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The sums of g * (x - mean) and of g, block by block."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    slope, drift = tl.zeros(rows.shape, tl.float32), tl.zeros(rows.shape, tl.float32)
    for column in range(0, N, BLOCK_N):
        cols = column + tl.arange(0, BLOCK_N)
        g = load_tile(dy_ptr, dy_stride, rows, M, cols, N, RAGGED)
        if weight_ptr is not None:
            g = g * load_columns(weight_ptr, cols, N, RAGGED)
        x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
        if mean is not None:
            x = x - mean[:, None]
            drift += tl.sum(g, 1)
        slope += tl.sum(g * x, 1)
    return slope, drift


@triton.jit
def store_rms_slopes(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    gamma_ptr: tl.tensor, slope_ptr: tl.tensor, M: tl.tensor, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    for start in range(first_row(BT), M, row_step(BT)):
        rows = start + tl.arange(0, BT)
        slope, _drift = row_sums(dy_ptr, dy_stride, x_ptr, x_stride, gamma_ptr, rows, M, N, BLOCK_N)
        store_rows(slope_ptr, rows, M, slope * load_rows(rstd_ptr, rows, M) * (1.0 / N))


@triton.jit
def load_rms_tile(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, rstd_ptr: tl.tensor,
    rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """dy, xh and rstd."""
    RAGGED: tl.constexpr = N % cols.shape[0].value != 0
    dy, rstd = load_tile(dy_ptr, dy_stride, rows, M, cols, N, RAGGED), load_rows(rstd_ptr, rows, M)
    return dy, load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED) * rstd[:, None], rstd


@triton.jit
def row_mean(
    terms: tl.tensor, stored_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, N: tl.constexpr
) -> tl.tensor:
    """The mean of `terms` over each row: as the first launch stored it, or else from this block."""
    return tl.sum(terms, 1) * (1.0 / N) if stored_ptr is None else load_rows(stored_ptr, rows, M)


@triton.jit
def add_parts(
    parts_ptr: tl.tensor, total_ptr: tl.tensor, parts: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """Add up `parts` rows of partial sums, always in the same order."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    if parts_ptr is not None:
        for column in range(tl.program_id(0) * BLOCK_N, N, tl.num_programs(0) * BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            total = tl.zeros((BLOCK_N,), tl.float32)
            for start in range(0, parts, BT):
                total += tl.sum(load_tile(parts_ptr, N, start + tl.arange(0, BT), parts, cols, N, RAGGED), 0)
            store_sums(total_ptr, 0, cols, N, RAGGED, total)


@triton.jit
def store_sums(
    ptr: tl.tensor, row: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr, sums: tl.tensor
) -> None:
    if ptr is not None:
        pointers = ptr + tl.cast(row, tl.int64) * N + cols
        tl.store(pointers, sums.to(ptr.dtype.element_ty), mask=cols < N if RAGGED else None)
