"""The loops of softmax, log-softmax and their gradients.

Each reduces an axis to a peak and a total, and then maps every element with its
`FORMULA(a, b, peak, total, AXIS)`. Those two are None where the tile holds all of the axis. `a` is x, or y
for a gradient. Only a gradient has `b`, which is dy, and its total sums b, or a * b if `WEIGHTED`.
A tile is [rows, axis] on the last axis and [rows, axis, lanes] on any other.
"""

import triton
import triton.language as tl

from ..tiles import first_row, largest, load_tile, row_step, store_tile
from .exponentials import LOWEST, NEGATIVE_INFINITY, merge_exponentials


@triton.jit
def axis_max(x: tl.tensor, peak: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    """For a formula: the maximum over the whole axis, shaped to broadcast."""
    return tl.expand_dims(largest(x, AXIS) if peak is None else peak, AXIS)


@triton.jit
def axis_sum(terms: tl.tensor, total: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    """For a formula: the sum over the whole axis."""
    return tl.sum(terms, AXIS) if total is None else total


@triton.jit
def map_axis(
    FORMULA: tl.constexpr, a_ptr: tl.tensor, a_stride: tl.tensor, out_ptr: tl.tensor, M: tl.tensor,
    N: tl.tensor, INNER: tl.tensor, VARIANT: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    BLOCK_I: tl.constexpr, RAGGED: tl.constexpr, b_ptr: tl.tensor = None, b_stride: tl.tensor = None,
    WEIGHTED: tl.constexpr = False,
) -> None:  # fmt: skip
    """Every variant but `split_row`: a task is all of the axis, for some rows and lanes."""
    LANES: tl.constexpr = VARIANT == "whole_axis" or VARIANT == "axis_loop"
    if LANES:
        groups = (INNER - 1) // BLOCK_I + 1
        first, end, step = tl.program_id(0), (M + BT - 1) // BT * groups, tl.num_programs(0)
    else:
        first, end, step = first_row(BT), M, row_step(BT)
    for task in range(first, end, step):
        rows = (task // groups * BT if LANES else task) + tl.arange(0, BT)
        lanes = task % groups * BLOCK_I + tl.arange(0, BLOCK_I) if LANES else None
        if VARIANT == "column_loop" or VARIANT == "axis_loop":
            total = tl.zeros((BT, BLOCK_I), tl.float32) if LANES else tl.zeros((BT,), tl.float32)
            peak = total + LOWEST
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
                peak, total = _merge_block(peak, total, a, None if b_ptr is None else b, WEIGHTED)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
                _store(out_ptr, rows, M, cols, N, lanes, INNER, RAGGED, FORMULA(a, b, peak, total, 1))
        else:
            cols = tl.arange(0, BLOCK_N)
            a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
            if VARIANT == "short_row":
                # Transposed, a vector holds one element of many rows instead of one row and much padding.
                out = tl.trans(FORMULA(tl.trans(a), tl.trans(b), peak=None, total=None, AXIS=0))
            else:
                out = FORMULA(a, b, peak=None, total=None, AXIS=1)
            _store(out_ptr, rows, M, cols, N if RAGGED else BLOCK_N, lanes, INNER, RAGGED, out)


@triton.jit
def summarise_blocks(
    a_ptr: tl.tensor, a_stride: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
    peaks_ptr: tl.tensor = None, b_ptr: tl.tensor = None, b_stride: tl.tensor = None,
    WEIGHTED: tl.constexpr = False,
) -> None:  # fmt: skip
    """The first launch of `split_row`: the peak and the total of each block, into [M, PARTS]."""
    blocks = (N + BLOCK_N - 1) // BLOCK_N
    for task in range(tl.program_id(0), (M + BT - 1) // BT * blocks, tl.num_programs(0)):
        rows = task // blocks * BT + tl.arange(0, BT)
        cols = task % blocks * BLOCK_N + tl.arange(0, BLOCK_N)
        a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, None, 1, RAGGED)
        peak, total = _merge_block(
            tl.full((BT,), LOWEST, tl.float32),
            tl.zeros((BT,), tl.float32),
            a,
            None if b_ptr is None else b,
            WEIGHTED,
        )
        part = task % blocks + tl.arange(0, 1)
        store_tile(totals_ptr, PARTS, rows, M, part, PARTS, False, total[:, None])
        if peaks_ptr is not None:
            store_tile(peaks_ptr, PARTS, rows, M, part, PARTS, False, peak[:, None])


@triton.jit
def map_blocks(
    FORMULA: tl.constexpr, a_ptr: tl.tensor, a_stride: tl.tensor, out_ptr: tl.tensor, totals_ptr: tl.tensor,
    M: tl.tensor, N: tl.tensor, BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr,
    RAGGED: tl.constexpr, peaks_ptr: tl.tensor = None, b_ptr: tl.tensor = None, b_stride: tl.tensor = None,
) -> None:  # fmt: skip
    """The second launch of `split_row`."""
    blocks = (N + BLOCK_N - 1) // BLOCK_N
    parts = tl.arange(0, PARTS)
    for task in range(tl.program_id(0), (M + BT - 1) // BT * blocks, tl.num_programs(0)):
        rows = task // blocks * BT + tl.arange(0, BT)
        cols = task % blocks * BLOCK_N + tl.arange(0, BLOCK_N)
        totals = load_tile(totals_ptr, PARTS, rows, M, parts, blocks, True)
        if peaks_ptr is None:
            peak = None
        else:
            peaks = load_tile(peaks_ptr, PARTS, rows, M, parts, blocks, True, LOWEST)
            peak = largest(peaks, 1)
            totals *= tl.exp(peaks - peak[:, None])
        a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, None, 1, RAGGED)
        store_tile(out_ptr, N, rows, M, cols, N, RAGGED, FORMULA(a, b, peak, tl.sum(totals, 1), 1))


@triton.jit
def _merge_block(
    peak: tl.tensor, total: tl.tensor, a: tl.tensor, b: tl.tensor, WEIGHTED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    return (
        merge_exponentials(peak, total, a)
        if b is None
        else (peak, total + tl.sum(a * b if WEIGHTED else b, 1))
    )


@triton.jit
def _place(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor,
    lanes: tl.tensor, INNER: tl.tensor, RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The pointers and the mask of a tile with lanes."""
    offsets = rows.to(tl.int64)[:, None, None] * stride + cols.to(tl.int64)[None, :, None] * INNER
    mask = (rows < M)[:, None, None] & (lanes < INNER)[None, None, :]
    if RAGGED:
        mask = mask & (cols < N)[None, :, None]
    return ptr + offsets + lanes[None, None, :], mask


@triton.jit
def _load(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor,
    lanes: tl.tensor, INNER: tl.tensor, RAGGED: tl.constexpr, FILL: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    if lanes is None:
        tile = load_tile(ptr, stride, rows, M, cols, N, RAGGED, FILL)
    else:
        pointers, mask = _place(ptr, stride, rows, M, cols, N, lanes, INNER, RAGGED)
        tile = tl.load(pointers, mask=mask, other=FILL).to(tl.float32)
    return tile


@triton.jit
def _load_inputs(
    a_ptr: tl.tensor, a_stride: tl.tensor, b_ptr: tl.tensor, b_stride: tl.tensor,
    rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor, lanes: tl.tensor, INNER: tl.tensor,
    RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    if b_ptr is None:
        a = _load(a_ptr, a_stride, rows, M, cols, N, lanes, INNER, RAGGED, NEGATIVE_INFINITY)
        b = a
    else:
        a = _load(a_ptr, a_stride, rows, M, cols, N, lanes, INNER, RAGGED, 0.0)
        b = _load(b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED, 0.0)
    return a, b


@triton.jit
def _store(
    ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor,
    lanes: tl.tensor, INNER: tl.tensor, RAGGED: tl.constexpr, tile: tl.tensor,
) -> None:  # fmt: skip
    if lanes is None:
        store_tile(ptr, N, rows, M, cols, N, RAGGED, tile)
    else:
        stride = tl.full((), 1, tl.int64) * N * INNER
        pointers, mask = _place(ptr, stride, rows, M, cols, N, lanes, INNER, RAGGED)
        tl.store(pointers, tile.to(ptr.dtype.element_ty), mask=mask)


@triton.jit
def known(FIXED: tl.constexpr, extent: tl.tensor) -> tl.tensor:
    """An extent as a constant where the config compiles it in, which `FIXED` of 0 does not."""
    if FIXED != 0:
        extent = tl.full((), FIXED, tl.int32)
    return extent
