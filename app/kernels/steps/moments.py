"""Row statistics for the norms. The variance is always taken about the mean: E[x*x] - mean*mean cancels.

A norm sweeps a tile's blocks once for its statistics, and again to store. Where a row is one block, those
loops compile away and the second sweep is handed `xh`, the standardised tile, so the row is read once.
"""

import triton
import triton.language as tl

from ..tiles import inside, load_tile


@triton.jit
def row_moments(
    x_ptr: tl.tensor, x_stride: tl.tensor, rows: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr,
    BLOCK_N: tl.constexpr, CENTRED: tl.constexpr = False, mean_ptr: tl.tensor = None,
    rstd_ptr: tl.tensor = None, STRIDE: tl.constexpr = 1,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """The whole first sweep, for a norm whose input is one tensor."""
    x, mean, total = start_moments(rows, BLOCK_N)
    for column in range(0, N, BLOCK_N):
        cols = column + tl.arange(0, BLOCK_N)
        x = load_tile(x_ptr, x_stride, rows, M, cols, N, N % BLOCK_N != 0)
        mean, total = merge_block(mean, total, x, column, cols, N, CENTRED)
    xh, mean, rstd = finish_moments(x, mean, total, rows, M, eps, N, CENTRED, mean_ptr, rstd_ptr, STRIDE)
    return xh, mean, rstd


@triton.jit
def start_moments(rows: tl.tensor, BLOCK_N: tl.constexpr) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """A block, the mean and the sum of squares. Only what exists before a Triton loop outlives it."""
    zeros = tl.zeros(rows.shape, tl.float32)
    return tl.zeros((rows.shape[0], BLOCK_N), tl.float32), zeros, zeros


@triton.jit
def merge_block(
    mean: tl.tensor, total: tl.tensor, x: tl.tensor, column: tl.tensor, cols: tl.tensor, N: tl.constexpr,
    CENTRED: tl.constexpr = False,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """Welford's update of the statistics of the first `column` columns with the block that follows."""
    BLOCK_N: tl.constexpr = x.shape[1].value
    if BLOCK_N < N and CENTRED:
        seen = tl.cast(column, tl.float32)
        count = tl.cast(tl.minimum(N - column, BLOCK_N), tl.float32)
        centred, block_mean = _centre(x, count, cols, N, N % BLOCK_N != 0)
        delta = block_mean - mean
        share = count / (seen + count)
        mean, total = mean + delta * share, total + squares(centred) + delta * (delta * (seen * share))
    elif BLOCK_N < N:
        total += squares(x)
    return mean, total


@triton.jit
def finish_moments(
    x: tl.tensor, mean: tl.tensor, total: tl.tensor, rows: tl.tensor, M: tl.tensor, eps: tl.tensor,
    N: tl.constexpr, CENTRED: tl.constexpr = False, mean_ptr: tl.tensor = None, rstd_ptr: tl.tensor = None,
    STRIDE: tl.constexpr = 1,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Store the statistics, `STRIDE` apart. Returns xh, good only for a row of one block, mean and rstd."""
    BLOCK_N: tl.constexpr = x.shape[1].value
    if BLOCK_N >= N and CENTRED:
        x, mean = _centre(x, N, tl.arange(0, BLOCK_N), N, BLOCK_N != N)
    _store_statistic(mean_ptr, STRIDE, rows, M, mean)
    rstd = inverse_rms(squares(x) if BLOCK_N >= N else total, N, eps)
    _store_statistic(rstd_ptr, STRIDE, rows, M, rstd)
    return x * rstd[:, None], mean, rstd


@triton.jit
def squares(x: tl.tensor) -> tl.tensor:
    return tl.sum(x * x, 1)


@triton.jit
def inverse_rms(sum_of_squares: tl.tensor, N: tl.tensor, eps: tl.tensor) -> tl.tensor:
    return 1.0 / tl.sqrt(sum_of_squares * (1.0 / N) + eps)


@triton.jit
def _centre(
    x: tl.tensor, count: tl.tensor, cols: tl.tensor, N: tl.tensor, RAGGED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """A tile of `count` real columns less its row means, with padding still zero, and those means."""
    mean = tl.sum(x, 1) / count
    centred = x - mean[:, None]
    if RAGGED:
        centred = centred * inside(cols, N)
    return centred, mean


@triton.jit
def _store_statistic(
    ptr: tl.tensor, STRIDE: tl.constexpr, rows: tl.tensor, M: tl.tensor, values: tl.tensor
) -> None:
    if ptr is not None:
        tl.store(ptr + rows * STRIDE, values.to(ptr.dtype.element_ty), mask=rows < M)
