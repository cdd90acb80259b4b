"""The running maximum and sum of exponentials that softmax and the losses share."""

import triton
import triton.language as tl

from ..tiles import larger, largest, load_tile

NEGATIVE_INFINITY = tl.constexpr(float("-inf"))
LOWEST = tl.constexpr(-3.4028234663852886e38)
"""Where a running maximum starts. From -inf, a first block of nothing but -inf would give NaN."""


@triton.jit
def merge_exponentials(
    peak: tl.tensor, total: tl.tensor, x: tl.tensor, AXIS: tl.constexpr = 1
) -> tuple[tl.tensor, tl.tensor]:
    """Update a maximum and the sum of exp(value - maximum) with one more block."""
    higher = larger(peak, largest(x, AXIS))
    return higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(x - tl.expand_dims(higher, AXIS)), AXIS)


@triton.jit
def row_exponentials(
    ptr: tl.tensor, stride: tl.tensor, rows: tl.tensor, M: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Each row's maximum and its sum of exp(value - maximum), in one pass over its blocks."""
    peak = tl.full((BT,), LOWEST, tl.float32)
    total = tl.zeros((BT,), tl.float32)
    for column in range(0, N, BLOCK_N):
        x = load_tile(ptr, stride, rows, M, column + tl.arange(0, BLOCK_N), N, RAGGED, NEGATIVE_INFINITY)
        peak, total = merge_exponentials(peak, total, x)
    return peak, total
