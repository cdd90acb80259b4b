"""The first step of mHC: x @ phi.T and each token's sum of squares, as partial sums over `SPLITS` shares.

`products` is [SPLITS, M, PADDED] and `squares` [SPLITS, M, step], of which only column 0 counts.
"""

import triton
import triton.language as tl

from ..tiles import first_row, load_tile, row_step, store_rows, store_tile, tile_mask, tile_pointers
from .moments import squares
from .quantise import INTERPRETED, round_to

_LOW_SCALE = tl.constexpr(2.0**11)
"""Keeps the second term of phi out of fp16's subnormal numbers."""


@triton.jit(do_not_specialize=["M"])
def mhc_project_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, phi_ptr: tl.tensor, products_ptr: tl.tensor,
    squares_ptr: tl.tensor, M: tl.tensor, K: tl.constexpr, GATES: tl.constexpr, PADDED: tl.constexpr,
    BT: tl.constexpr, BLOCK_N: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """In fp32. On Ascend, the vector cores widen x and pass it to the cube core through memory."""
    RAGGED: tl.constexpr = K % BLOCK_N != 0
    gates = tl.arange(0, PADDED)
    for task in range(tl.program_id(0), tl.cdiv(M, BT) * SPLITS, tl.num_programs(0)):
        rows = task // SPLITS * BT + tl.arange(0, BT)
        products = tl.zeros((BT, PADDED), tl.float32)
        total = tl.zeros((BT,), tl.float32)
        first = task % SPLITS * BLOCK_N
        # From 0, because compiler 1.0.0 crashes on a matrix product in a loop whose start is not constant.
        for column in range(0, K - first, SPLITS * BLOCK_N):
            cols = first + column + tl.arange(0, BLOCK_N)
            x = load_tile(x_ptr, x_stride, rows, M, cols, K, RAGGED)
            phi = load_tile(phi_ptr, K, gates, GATES, cols, K, RAGGED)
            products += tl.dot(x, tl.trans(phi), input_precision="ieee")
            total += squares(x)
        part = tl.cast(task % SPLITS, tl.int64) * M
        store_tile(products_ptr + part * PADDED, PADDED, rows, M, gates, PADDED, False, products)
        store_rows(squares_ptr + part, rows, M, total)


@triton.jit
def mhc_split_phi_kernel(
    phi_ptr: tl.tensor, phi_terms_ptr: tl.tensor, SIZE: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """phi as high + low / `_LOW_SCALE` in the dtype of x. That keeps 16 bits in bf16, and 22 in fp16."""
    DTYPE: tl.constexpr = phi_terms_ptr.dtype.element_ty
    for start in range(first_row(BLOCK), SIZE, row_step(BLOCK)):
        places = start + tl.arange(0, BLOCK)
        phi = tl.load(phi_ptr + places, mask=places < SIZE, other=0.0)
        high = round_to(phi, DTYPE)
        low = round_to((phi - high) * _LOW_SCALE, DTYPE)
        tl.store(phi_terms_ptr + places, high.to(DTYPE), mask=places < SIZE)
        tl.store(phi_terms_ptr + SIZE + places, low.to(DTYPE), mask=places < SIZE)


@triton.jit(do_not_specialize=["M"])
def mhc_project_terms_kernel(
    x_ptr: tl.tensor, x_stride: tl.tensor, phi_terms_ptr: tl.tensor, products_ptr: tl.tensor,
    squares_ptr: tl.tensor, M: tl.tensor, K: tl.constexpr, GATES: tl.constexpr, PADDED: tl.constexpr,
    TERMS: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """On the cube core alone, which reads x as it is and sums in fp32.

    The squares are the diagonal of x @ x.T. Stored whole, that has its values BT + 1 apart.
    """
    terms, tile = tl.arange(0, TERMS), tl.arange(0, BT)
    for task in range(tl.program_id(0), tl.cdiv(M, BT) * SPLITS, tl.num_programs(0)):
        start = task // SPLITS * BT
        products = tl.zeros((BT, TERMS), tl.float32)
        pairs = tl.zeros((BT, BT), tl.float32)
        first = task % SPLITS * BLOCK_N
        for column in range(0, K - first, SPLITS * BLOCK_N):
            cols = first + column + tl.arange(0, BLOCK_N)
            x = _operand(x_ptr, x_stride, start + tile, M, cols, K)
            products += tl.dot(x, tl.trans(_operand(phi_terms_ptr, K, terms, 2 * GATES, cols, K)))
            pairs += tl.dot(x, tl.trans(x))
        part = tl.cast(task % SPLITS, tl.int64) * M
        store_tile(products_ptr + part * PADDED, PADDED, start + tile, M, terms, PADDED, False, products)
        store_tile(squares_ptr + (part + start) * (BT + 1), BT, tile, M - start, tile, BT, False, pairs)


@triton.jit
def _operand(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, K: tl.constexpr
) -> tl.tensor:
    mask = tile_mask(rows, M, cols, K, K % cols.shape[0].value != 0)
    tile = tl.load(tile_pointers(ptr, stride, rows, cols), mask=mask, other=0.0)
    # The interpreter would multiply the bits of bf16 as integers.
    return tile.to(tl.float32) if INTERPRETED else tile


@triton.jit
def load_sums(
    ptr: tl.tensor, cols: tl.tensor, rows: tl.tensor, M: tl.tensor, STEP: tl.constexpr, SPLITS: tl.constexpr
) -> tl.tensor:
    """From [SPLITS, M, STEP], added up over the splits. `cols` and `rows` broadcast to the result's shape."""
    offsets = rows.to(tl.int64) * STEP + cols
    if SPLITS == 1:
        total = tl.load(ptr + offsets, mask=rows < M, other=0.0)
    else:
        parts = tl.arange(0, SPLITS).to(tl.int64) * (M.to(tl.int64) * STEP)
        for _ in tl.static_range(len(rows.shape)):
            parts = tl.expand_dims(parts, -1)
        places = ptr + parts + tl.expand_dims(offsets, 0)
        total = tl.sum(tl.load(places, mask=tl.expand_dims(rows, 0) < M, other=0.0), 0)
    return total


@triton.jit
def load_products(
    ptr: tl.tensor, gates: tl.tensor, rows: tl.tensor, M: tl.tensor, PADDED: tl.constexpr,
    SPLITS: tl.constexpr, LOW: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """`LOW` is the column where those of phi's second term begin, or 0 without one."""
    total = load_sums(ptr, gates, rows, M, PADDED, SPLITS)
    if LOW != 0:
        total += load_sums(ptr + LOW, gates, rows, M, PADDED, SPLITS) * (1.0 / _LOW_SCALE)
    return total
