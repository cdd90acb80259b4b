"""Row statistics for the norms. The variance is always taken about the mean: E[x*x] - mean*mean cancels."""

import triton
import triton.language as tl

from ..tiles import inside


@triton.jit
def centre(
    x: tl.tensor, count: tl.tensor, cols: tl.tensor, N: tl.tensor, RAGGED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A tile of `count` real columns less its row means, with padding still zero, and those means."""
    mean = tl.sum(x, 1) / count
    centred = x - mean[:, None]
    if RAGGED:
        centred = centred * inside(cols, N)
    return centred, mean


@triton.jit
def squares(x: tl.tensor) -> tl.tensor:
    return tl.sum(x * x, 1)


@triton.jit
def inverse_rms(sum_of_squares: tl.tensor, N: tl.tensor, eps: tl.tensor) -> tl.tensor:
    return 1.0 / tl.sqrt(sum_of_squares * (1.0 / N) + eps)


@triton.jit
def merge_block(
    mean: tl.tensor, sum_of_squares: tl.tensor, x: tl.tensor, column: tl.tensor, cols: tl.tensor,
    N: tl.tensor, BLOCK_N: tl.constexpr, RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Welford's update of the statistics of the first `column` columns with the block that follows."""
    seen = tl.cast(column, tl.float32)
    count = tl.cast(tl.minimum(N - column, BLOCK_N), tl.float32)
    centred, block_mean = centre(x, count, cols, N, RAGGED)
    delta = block_mean - mean
    share = count / (seen + count)
    return mean + delta * share, sum_of_squares + squares(centred) + delta * (delta * (seen * share))
