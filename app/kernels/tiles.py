"""The row loop and the masks that every kernel shares.

A kernel walks its tiles with `for start in range(first_row(BT), M, row_step(BT))`. `RAGGED` says that
the width is no multiple of the tile's; without it there is no column mask, whose fill would delay every
transfer on Ascend.
"""

import triton
import triton.language as tl


@triton.jit
def first_row(BT: tl.constexpr) -> tl.tensor:
    return tl.program_id(0) * BT


@triton.jit
def row_step(BT: tl.constexpr) -> tl.tensor:
    return tl.num_programs(0) * BT


@triton.jit
def tile_mask(
    rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor, RAGGED: tl.constexpr
) -> tl.tensor:
    if RAGGED:
        mask = (rows < M)[:, None] & (cols < N)[None, :]
    else:
        mask = (rows < M)[:, None]
    return mask


@triton.jit
def tile_pointers(ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, cols: tl.tensor) -> tl.tensor:
    # int32 offsets would wrap at 2**31 elements.
    return ptr + rows.to(tl.int64)[:, None] * stride + cols[None, :]


@triton.jit
def load_tile(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor,
    RAGGED: tl.constexpr, FILL: tl.constexpr = 0.0,
) -> tl.tensor:  # fmt: skip
    """A tile in fp32, with `FILL` outside the tensor."""
    mask = tile_mask(rows, M, cols, N, RAGGED)
    return tl.load(tile_pointers(ptr, stride, rows, cols), mask=mask, other=FILL).to(tl.float32)


@triton.jit
def store_tile(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.tensor,
    RAGGED: tl.constexpr, tile: tl.tensor,
) -> None:  # fmt: skip
    mask = tile_mask(rows, M, cols, N, RAGGED)
    tl.store(tile_pointers(ptr, stride, rows, cols), tile.to(ptr.dtype.element_ty), mask=mask)


@triton.jit
def load_columns(
    ptr: tl.tensor, cols: tl.tensor, N: tl.tensor, RAGGED: tl.constexpr, FILL: tl.constexpr = 0.0
) -> tl.tensor:
    """A parameter vector in fp32, shaped to broadcast over a tile's rows."""
    if RAGGED:
        vector = tl.load(ptr + cols, mask=cols < N, other=FILL)
    else:
        vector = tl.load(ptr + cols)
    return vector.to(tl.float32)[None, :]


@triton.jit
def load_group_columns(
    ptr: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr,
    FILL: tl.constexpr = 0.0,
) -> tl.tensor:  # fmt: skip
    """`load_columns` for a vector whose address is found at run time, such as one group's."""
    if RAGGED:
        # Beside tiles of one row, the 950's compiler fails on a constant mask at a run-time offset.
        row = load_tile(ptr, N, tl.arange(0, 1), M, cols, N, True, FILL)
    else:
        row = load_columns(ptr, cols, N, False)
    return row


@triton.jit
def load_rows(ptr: tl.tensor, rows: tl.tensor, M: tl.tensor) -> tl.tensor:
    """One value per row, in fp32."""
    return tl.load(ptr + rows, mask=rows < M, other=0.0).to(tl.float32)


@triton.jit
def store_rows(ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, values: tl.tensor) -> None:
    tl.store(ptr + rows, values.to(ptr.dtype.element_ty), mask=rows < M)


@triton.jit
def inside(cols: tl.tensor, N: tl.tensor) -> tl.tensor:
    """A row of 1 for columns of the tensor and 0 for padding, to multiply a tile by."""
    # Ascend compares integers one at a time, on its scalar unit.
    return tl.where(cols.to(tl.float32) < N, 1.0, 0.0)[None, :]


@triton.jit
def larger(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    # Ascend's maximum propagates NaN; Triton's default, which ignores it, costs four more calls.
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def smaller(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def largest(x: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    """`tl.max` of fp32, which under triton-ascend 3.6 would first mask every NaN, in three more passes."""
    return tl.reduce(x, AXIS, larger)
