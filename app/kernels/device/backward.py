"""The kernel bodies that the gradients of LayerNorm and RMSNorm share.

    xh = (x - mean) * rstd;  g = dy * weight
    dx = (g - drift - xh * slope) * rstd,  with slope = mean(g * xh) and drift = mean(g) over the row
    dweight and dbias are the column sums of dy * xh and of dy

Without `mean_ptr` this is RMSNorm, which has no drift. Any other absent pointer leaves its part out.
With a `gain`, dx * gain + offset is stored as int8.
"""

import triton
import triton.language as tl

from ..tiles import first_row, load_columns, load_rows, load_tile, row_step, store_rows, store_tile
from .quantise import store_quantised


@triton.jit
def backward_rows(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, weight_ptr: tl.tensor, slope_ptr: tl.tensor,
    drift_ptr: tl.tensor, dx_ptr: tl.tensor, dweight_parts_ptr: tl.tensor, dbias_parts_ptr: tl.tensor,
    M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    gain: tl.tensor = None, offset: tl.tensor = None,
) -> None:  # fmt: skip
    """Programs share out the rows.

    With `slope_ptr`, a row is read in blocks and only its slope and drift are stored. Otherwise it is
    one block, and one read gives dx and this program's part of the column sums.
    """
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    if slope_ptr is not None:
        for start in range(first_row(BT), M, row_step(BT)):
            rows = start + tl.arange(0, BT)
            if mean_ptr is not None:
                mean = load_rows(mean_ptr, rows, M)
            slope = tl.zeros((BT,), tl.float32)
            drift = tl.zeros((BT,), tl.float32)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                g = load_tile(dy_ptr, dy_stride, rows, M, cols, N, RAGGED)
                if weight_ptr is not None:
                    g = g * load_columns(weight_ptr, cols, N, RAGGED)
                x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
                if mean_ptr is not None:
                    x = x - mean[:, None]
                    drift += tl.sum(g, 1)
                slope += tl.sum(g * x, 1)
            store_rows(
                slope_ptr, rows, M, slope * _load_rstd(rstd_ptr, variance_ptr, rows, M, eps) * (1.0 / N)
            )
            if mean_ptr is not None:
                store_rows(drift_ptr, rows, M, drift * (1.0 / N))
    else:
        _walk_down(
            dy_ptr, dy_stride, x_ptr, x_stride, mean_ptr, rstd_ptr, variance_ptr, weight_ptr, None, None,
            dx_ptr, dweight_parts_ptr, dbias_parts_ptr, tl.program_id(0), tl.num_programs(0),
            0, M, eps, N, BT, BLOCK_N, gain, offset,
        )  # fmt: skip


@triton.jit
def backward_strips(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, weight_ptr: tl.tensor, slope_ptr: tl.tensor,
    drift_ptr: tl.tensor, dx_ptr: tl.tensor, dweight_ptr: tl.tensor, dbias_ptr: tl.tensor, M: tl.tensor,
    lanes: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    gain: tl.tensor = None, offset: tl.tensor = None,
) -> None:  # fmt: skip
    """Programs share out strips of columns, `lanes` to a strip, and store one row of sums for each lane.

    With `slope_ptr` they also finish dx, so that a row too wide for one block is read twice in all.
    """
    STRIPS: tl.constexpr = (N + BLOCK_N - 1) // BLOCK_N
    for task in range(tl.program_id(0), STRIPS * lanes, tl.num_programs(0)):
        _walk_down(
            dy_ptr, dy_stride, x_ptr, x_stride, mean_ptr, rstd_ptr, variance_ptr, weight_ptr, slope_ptr,
            drift_ptr, None if slope_ptr is None else dx_ptr, dweight_ptr, dbias_ptr, task // STRIPS, lanes,
            task % STRIPS * BLOCK_N, M, eps, N, BT, BLOCK_N, gain, offset,
        )  # fmt: skip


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
            _store_sums(total_ptr, 0, cols, N, RAGGED, total)


@triton.jit
def _walk_down(
    dy_ptr: tl.tensor, dy_stride: tl.tensor, x_ptr: tl.tensor, x_stride: tl.tensor, mean_ptr: tl.tensor,
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, weight_ptr: tl.tensor, slope_ptr: tl.tensor,
    drift_ptr: tl.tensor, dx_ptr: tl.tensor, dweight_ptr: tl.tensor, dbias_ptr: tl.tensor, lane: tl.tensor,
    lanes: tl.tensor, column: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, gain: tl.tensor, offset: tl.tensor,
) -> None:  # fmt: skip
    """One lane's tiles of the block at `column`. Without `slope_ptr`, dx needs that to be the whole row."""
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    cols = column + tl.arange(0, BLOCK_N)
    if dx_ptr is not None and weight_ptr is not None:
        weight = load_columns(weight_ptr, cols, N, RAGGED)
    dweight = tl.zeros((BLOCK_N,), tl.float32)
    dbias = tl.zeros((BLOCK_N,), tl.float32)
    for start in range(lane * BT, M, lanes * BT):
        rows = start + tl.arange(0, BT)
        g = load_tile(dy_ptr, dy_stride, rows, M, cols, N, RAGGED)
        if dbias_ptr is not None:
            dbias += tl.sum(g, 0)
        if dx_ptr is not None or dweight_ptr is not None:
            rstd = _load_rstd(rstd_ptr, variance_ptr, rows, M, eps)
            xh = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
            if mean_ptr is not None:
                xh = xh - load_rows(mean_ptr, rows, M)[:, None]
            xh = xh * rstd[:, None]
            if dweight_ptr is not None:
                dweight += tl.sum(g * xh, 0)
            if dx_ptr is not None:
                if weight_ptr is not None:
                    g = g * weight
                if slope_ptr is not None:
                    slope = load_rows(slope_ptr, rows, M)
                else:
                    slope = tl.sum(g * xh, 1) * (1.0 / N)
                if drift_ptr is not None:
                    g = g - load_rows(drift_ptr, rows, M)[:, None]
                elif mean_ptr is not None:
                    g = g - (tl.sum(g, 1) * (1.0 / N))[:, None]
                g = g - xh * slope[:, None]
                if gain is None:
                    store_tile(dx_ptr, N, rows, M, cols, N, RAGGED, g * rstd[:, None])
                else:
                    g = g * (rstd * gain)[:, None]
                    if offset is not None:
                        g = g + offset
                    store_quantised(dx_ptr, rows, M, column, N, BT, BLOCK_N, g, "int8", "rint")
    if dweight_ptr is not None:
        _store_sums(dweight_ptr, lane, cols, N, RAGGED, dweight)
    if dbias_ptr is not None:
        _store_sums(dbias_ptr, lane, cols, N, RAGGED, dbias)


@triton.jit
def _load_rstd(
    rstd_ptr: tl.tensor, variance_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, eps: tl.tensor
) -> tl.tensor:
    if variance_ptr is not None:
        # With eps 0, a variance of 0 in the padding would put NaN into the column sums.
        rstd = 1.0 / tl.sqrt(tl.load(variance_ptr + rows, mask=rows < M, other=1.0).to(tl.float32) + eps)
    else:
        rstd = load_rows(rstd_ptr, rows, M)
    return rstd


@triton.jit
def _store_sums(
    ptr: tl.tensor, row: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr, sums: tl.tensor
) -> None:
    pointers = ptr + tl.cast(row, tl.int64) * N + cols
    if RAGGED:
        tl.store(pointers, sums.to(ptr.dtype.element_ty), mask=cols < N)
    else:
        tl.store(pointers, sums.to(ptr.dtype.element_ty))
