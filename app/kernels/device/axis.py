"""The kernel code of softmax, log-softmax and their gradients.

Each reduces an axis to a peak and a total, and then maps every element with them. `MODE` says how, and
the variant says in what tiles. `a` is x, or y for a gradient; `b` is dy, which only a gradient reads.
A tile is [rows, axis] on the last axis and [rows, axis, lanes] on any other.
"""

import triton
import triton.language as tl

from ..tiles import first_row, load_tile, row_step, store_tile
from .exponentials import LOWEST, NEGATIVE_INFINITY, merge_exponentials


@triton.jit
def _map_whole(a: tl.tensor, b: tl.tensor, MODE: tl.constexpr, AXIS: tl.constexpr) -> tl.tensor:
    """The result for a tile that holds all of the axis."""
    if MODE == "grad":
        out = a * (b - tl.expand_dims(tl.sum(a * b, AXIS), AXIS))
    elif MODE == "log_grad":
        out = b - tl.exp(a) * tl.expand_dims(tl.sum(b, AXIS), AXIS)
    else:
        shifted = a - tl.expand_dims(tl.max(a, AXIS), AXIS)
        exponentials = tl.exp(shifted)
        total = tl.sum(exponentials, AXIS)
        if MODE == "log":
            out = shifted - tl.expand_dims(tl.log(total), AXIS)
        else:
            out = exponentials * tl.expand_dims(1.0 / total, AXIS)
    return out


@triton.jit
def _merge_block(
    peak: tl.tensor, total: tl.tensor, a: tl.tensor, b: tl.tensor, MODE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    if MODE == "grad":
        total += tl.sum(a * b, 1)
    elif MODE == "log_grad":
        total += tl.sum(b, 1)
    else:
        peak, total = merge_exponentials(peak, total, a)
    return peak, total


@triton.jit
def _map_block(
    a: tl.tensor, b: tl.tensor, peak: tl.tensor, total: tl.tensor, MODE: tl.constexpr
) -> tl.tensor:
    if MODE == "grad":
        out = a * (b - tl.expand_dims(total, 1))
    elif MODE == "log_grad":
        out = b - tl.exp(a) * tl.expand_dims(total, 1)
    elif MODE == "log":
        # Not a - (peak + log): a large peak would swallow the logarithm.
        out = (a - tl.expand_dims(peak, 1)) - tl.expand_dims(tl.log(total), 1)
    else:
        out = tl.exp(a - tl.expand_dims(peak, 1)) * tl.expand_dims(1.0 / total, 1)
    return out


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
def _map_tile(
    a_ptr: tl.tensor, a_stride: tl.tensor, b_ptr: tl.tensor, b_stride: tl.tensor, out_ptr: tl.tensor,
    rows: tl.tensor, M: tl.tensor, N: tl.tensor, lanes: tl.tensor, INNER: tl.tensor,
    MODE: tl.constexpr, VARIANT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    """All of the axis, for some rows and lanes."""
    if VARIANT == "column_loop" or VARIANT == "axis_loop":
        if lanes is None:
            total = tl.zeros_like(rows).to(tl.float32)
        else:
            total = tl.zeros((rows.shape[0], lanes.shape[0]), tl.float32)
        peak = total + LOWEST
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
            peak, total = _merge_block(peak, total, a, b, MODE)
        for column in range(0, N, BLOCK_N):
            cols = column + tl.arange(0, BLOCK_N)
            a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
            _store(out_ptr, rows, M, cols, N, lanes, INNER, RAGGED, _map_block(a, b, peak, total, MODE))
    else:
        cols = tl.arange(0, BLOCK_N)
        a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, lanes, INNER, RAGGED)
        if VARIANT == "short_row":
            # Transposed, a vector holds one element of many rows instead of one row and much padding.
            out = tl.trans(_map_whole(tl.trans(a), tl.trans(b), MODE, 0))
        else:
            out = _map_whole(a, b, MODE, 1)
        _store(out_ptr, rows, M, cols, N if RAGGED else BLOCK_N, lanes, INNER, RAGGED, out)


@triton.jit
def summarise_blocks(
    a_ptr: tl.tensor, a_stride: tl.tensor, b_ptr: tl.tensor, b_stride: tl.tensor,
    peaks_ptr: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor,
    MODE: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    """The first launch of `split_row`: the peak and the total of each block, into [M, PARTS]."""
    blocks = (N + BLOCK_N - 1) // BLOCK_N
    for task in range(tl.program_id(0), (M + BT - 1) // BT * blocks, tl.num_programs(0)):
        rows = task // blocks * BT + tl.arange(0, BT)
        cols = task % blocks * BLOCK_N + tl.arange(0, BLOCK_N)
        a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, None, 1, RAGGED)
        peak, total = _merge_block(
            tl.full((BT,), LOWEST, tl.float32), tl.zeros((BT,), tl.float32), a, b, MODE
        )
        part = task % blocks + tl.arange(0, 1)
        store_tile(totals_ptr, PARTS, rows, M, part, PARTS, False, total[:, None])
        if peaks_ptr is not None:
            store_tile(peaks_ptr, PARTS, rows, M, part, PARTS, False, peak[:, None])


@triton.jit
def map_axis(
    a_ptr: tl.tensor, a_stride: tl.tensor, b_ptr: tl.tensor, b_stride: tl.tensor, out_ptr: tl.tensor,
    peaks_ptr: tl.tensor, totals_ptr: tl.tensor, M: tl.tensor, N: tl.tensor, INNER: tl.tensor,
    MODE: tl.constexpr, VARIANT: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr,
    BLOCK_I: tl.constexpr, PARTS: tl.constexpr, RAGGED: tl.constexpr,
) -> None:  # fmt: skip
    """The launch that writes the result, in any variant."""
    if VARIANT == "split_row":
        blocks = (N + BLOCK_N - 1) // BLOCK_N
        parts = tl.arange(0, PARTS)
        for task in range(tl.program_id(0), (M + BT - 1) // BT * blocks, tl.num_programs(0)):
            rows = task // blocks * BT + tl.arange(0, BT)
            cols = task % blocks * BLOCK_N + tl.arange(0, BLOCK_N)
            totals = load_tile(totals_ptr, PARTS, rows, M, parts, blocks, True)
            if peaks_ptr is None:
                peak = tl.zeros((BT,), tl.float32)
            else:
                peaks = load_tile(peaks_ptr, PARTS, rows, M, parts, blocks, True, LOWEST)
                peak = tl.max(peaks, 1)
                totals *= tl.exp(peaks - peak[:, None])
            a, b = _load_inputs(a_ptr, a_stride, b_ptr, b_stride, rows, M, cols, N, None, 1, RAGGED)
            store_tile(out_ptr, N, rows, M, cols, N, RAGGED, _map_block(a, b, peak, tl.sum(totals, 1), MODE))
    elif VARIANT == "whole_axis" or VARIANT == "axis_loop":
        groups = (INNER - 1) // BLOCK_I + 1
        for task in range(tl.program_id(0), (M + BT - 1) // BT * groups, tl.num_programs(0)):
            rows = task // groups * BT + tl.arange(0, BT)
            lanes = task % groups * BLOCK_I + tl.arange(0, BLOCK_I)
            _map_tile(
                a_ptr, a_stride, b_ptr, b_stride, out_ptr, rows, M, N, lanes, INNER,
                MODE, VARIANT, BLOCK_N, RAGGED,
            )  # fmt: skip
    else:
        for start in range(first_row(BT), M, row_step(BT)):
            _map_tile(
                a_ptr, a_stride, b_ptr, b_stride, out_ptr, start + tl.arange(0, BT), M, N, None, 1,
                MODE, VARIANT, BLOCK_N, RAGGED,
            )  # fmt: skip


@triton.jit
def known(FIXED: tl.constexpr, extent: tl.tensor) -> tl.tensor:
    """An extent as a constant where the config compiles it in, which `FIXED` of 0 does not."""
    if FIXED != 0:
        extent = tl.full((), FIXED, tl.int32)
    return extent
