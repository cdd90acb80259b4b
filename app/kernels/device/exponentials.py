"""The running maximum and sum of exponentials that softmax and the losses share."""

import triton
import triton.language as tl

from ..tiles import larger

NEGATIVE_INFINITY = tl.constexpr(float("-inf"))
LOWEST = tl.constexpr(-3.4028234663852886e38)
"""Where a running maximum starts. From -inf, a first block of nothing but -inf would give NaN."""


@triton.jit
def merge_exponentials(
    peak: tl.tensor, total: tl.tensor, x: tl.tensor, AXIS: tl.constexpr = 1
) -> tuple[tl.tensor, tl.tensor]:
    """Update a maximum and the sum of exp(value - maximum) with one more block."""
    higher = larger(peak, tl.max(x, AXIS))
    return higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(x - tl.expand_dims(higher, AXIS)), AXIS)
