"""Kernels of our own with the loops, masks and arithmetic of others' whose times are published.

They are compiled to fit the estimate, and never run. `MASKS` is 0 for no mask, 1 for one on rows, and 2 for
one on both axes.
"""

from typing import Any

import triton
import triton.language as tl


@triton.jit
def _tile(ptr: Any, rows: Any, cols: Any, M: Any, N: Any, MASKS: tl.constexpr) -> Any:
    at = ptr + rows[:, None] * N + cols[None, :]
    if MASKS == 0:
        x = tl.load(at)
    elif MASKS == 1:
        x = tl.load(at, mask=(rows < M)[:, None], other=0.0)
    else:
        x = tl.load(at, mask=(rows < M)[:, None] & (cols < N)[None, :], other=0.0)
    return x


@triton.jit
def _put(ptr: Any, y: Any, rows: Any, cols: Any, M: Any, N: Any, MASKS: tl.constexpr) -> None:
    at = ptr + rows[:, None] * N + cols[None, :]
    if MASKS == 0:
        tl.store(at, y)
    elif MASKS == 1:
        tl.store(at, y, mask=(rows < M)[:, None])
    else:
        tl.store(at, y, mask=(rows < M)[:, None] & (cols < N)[None, :])


@triton.jit
def _vector(ptr: Any, cols: Any, N: Any, MASKS: tl.constexpr) -> Any:
    return tl.load(ptr + cols, mask=cols < N, other=0.0) if MASKS == 2 else tl.load(ptr + cols)


@triton.jit
def _scale_and_shift(y: Any, weight_ptr: Any, bias_ptr: Any, cols: Any, N: Any, MASKS: tl.constexpr) -> Any:
    return y * _vector(weight_ptr, cols, N, MASKS)[None, :] + _vector(bias_ptr, cols, N, MASKS)[None, :]


@triton.jit
def layer_norm_tiles(
    x_ptr: Any,
    y_ptr: Any,
    weight_ptr: Any,
    bias_ptr: Any,
    mean_ptr: Any,
    rstd_ptr: Any,
    M: Any,
    N: Any,
    eps: Any,
    BT: tl.constexpr,
    BLOCK_N: tl.constexpr,
    MASKS: tl.constexpr,
    PASSES: tl.constexpr,
) -> None:
    """Reads each row `PASSES` times. With three, it also stores the statistics."""
    for tile in range(tl.program_id(0), tl.cdiv(M, BT), tl.num_programs(0)):
        rows, lanes = tile * BT + tl.arange(0, BT), tl.arange(0, BLOCK_N)
        if PASSES == 1:
            x = _tile(x_ptr, rows, lanes, M, N, MASKS)
            x -= (tl.sum(x, 1) / N)[:, None]
            x *= tl.rsqrt(tl.sum(x * x, 1) / N + eps)[:, None]
            _put(y_ptr, _scale_and_shift(x, weight_ptr, bias_ptr, lanes, N, MASKS), rows, lanes, M, N, MASKS)
        else:
            total, squares = tl.zeros((BT,), tl.float32), tl.zeros((BT,), tl.float32)
            for start in range(0, N, BLOCK_N):
                x = _tile(x_ptr, rows, start + lanes, M, N, MASKS)
                total += tl.sum(x, 1)
                if PASSES == 2:
                    squares += tl.sum(x * x, 1)
            mean = total / N
            if PASSES == 2:
                rstd = tl.rsqrt(tl.maximum(squares / N - mean * mean, 0.0) + eps)
            else:
                tl.store(mean_ptr + rows, mean, mask=rows < M)
                for start in range(0, N, BLOCK_N):
                    inside = (rows < M)[:, None] & (start + lanes < N)[None, :]
                    x = tl.where(inside, _tile(x_ptr, rows, start + lanes, M, N, MASKS) - mean[:, None], 0.0)
                    squares += tl.sum(x * x, 1)
                rstd = tl.rsqrt(squares / N + eps)
                tl.store(rstd_ptr + rows, rstd, mask=rows < M)
            for start in range(0, N, BLOCK_N):
                cols = start + lanes
                x = (_tile(x_ptr, rows, cols, M, N, MASKS) - mean[:, None]) * rstd[:, None]
                _put(
                    y_ptr, _scale_and_shift(x, weight_ptr, bias_ptr, cols, N, MASKS), rows, cols, M, N, MASKS
                )


@triton.jit
def rms_norm_tiles(
    x_ptr: Any,
    y_ptr: Any,
    weight_ptr: Any,
    M: Any,
    N: Any,
    eps: Any,
    BT: tl.constexpr,
    BLOCK_N: tl.constexpr,
    PASSES: tl.constexpr,
) -> None:
    for tile in range(tl.program_id(0), tl.cdiv(M, BT), tl.num_programs(0)):
        rows, lanes = tile * BT + tl.arange(0, BT), tl.arange(0, BLOCK_N)
        if PASSES == 1:
            x = _tile(x_ptr, rows, lanes, M, N, 2)
            x *= tl.rsqrt(tl.sum(x * x, 1) / N + eps)[:, None]
            _put(y_ptr, x * _vector(weight_ptr, lanes, N, 2)[None, :], rows, lanes, M, N, 2)
        else:
            squares = tl.zeros((BT,), tl.float32)
            for start in range(0, N, BLOCK_N):
                x = _tile(x_ptr, rows, start + lanes, M, N, 2)
                squares += tl.sum(x * x, 1)
            rstd = tl.where(rows < M, tl.rsqrt(tl.where(rows < M, squares, 0) / N + eps), 0.0)
            for start in range(0, N, BLOCK_N):
                cols = start + lanes
                x = _tile(x_ptr, rows, cols, M, N, 2) * rstd[:, None]
                _put(y_ptr, x * _vector(weight_ptr, cols, N, 2)[None, :], rows, cols, M, N, 2)


@triton.jit
def add_rms_norm_tiles(
    x_ptr: Any,
    residual_ptr: Any,
    sum_ptr: Any,
    y_ptr: Any,
    weight_ptr: Any,
    rstd_ptr: Any,
    M: Any,
    N: Any,
    eps: Any,
    BT: tl.constexpr,
    BLOCK_N: tl.constexpr,
    MASKS: tl.constexpr,
    PASSES: tl.constexpr,
    KEEPS_SUM: tl.constexpr,
) -> None:
    """Without `KEEPS_SUM`, the second pass adds again."""
    for tile in range(tl.program_id(0), tl.cdiv(M, BT), tl.num_programs(0)):
        rows, lanes = tile * BT + tl.arange(0, BT), tl.arange(0, BLOCK_N)
        if PASSES == 1:
            x = _tile(x_ptr, rows, lanes, M, N, MASKS) + _tile(residual_ptr, rows, lanes, M, N, MASKS)
            _put(sum_ptr, x, rows, lanes, M, N, MASKS)
            rstd = tl.rsqrt(tl.sum(x * x, 1) / N + eps)
            tl.store(rstd_ptr + rows, rstd)
            x = x * rstd[:, None] * (_vector(weight_ptr, lanes, N, MASKS)[None, :] + eps)
            _put(y_ptr, x, rows, lanes, M, N, MASKS)
        else:
            squares = tl.zeros((BT,), tl.float32)
            for start in range(0, N, BLOCK_N):
                cols = start + lanes
                x = _tile(x_ptr, rows, cols, M, N, MASKS) + _tile(residual_ptr, rows, cols, M, N, MASKS)
                if KEEPS_SUM:
                    _put(sum_ptr, x, rows, cols, M, N, MASKS)
                squares += tl.sum(x * x, 1)
            rstd = tl.rsqrt(squares / N + eps)
            tl.store(rstd_ptr + rows, rstd, mask=rows < M if MASKS else None)
            for start in range(0, N, BLOCK_N):
                cols = start + lanes
                if KEEPS_SUM:
                    x = _tile(sum_ptr, rows, cols, M, N, MASKS)
                else:
                    x = _tile(x_ptr, rows, cols, M, N, MASKS) + _tile(residual_ptr, rows, cols, M, N, MASKS)
                x = x * rstd[:, None] * (_vector(weight_ptr, cols, N, MASKS)[None, :] + eps)
                _put(y_ptr, x, rows, cols, M, N, MASKS)


@triton.jit
def pointwise(
    x_ptr: Any, residual_ptr: Any, y_ptr: Any, N: Any, eps: Any, BLOCK_N: tl.constexpr, OP: tl.constexpr
) -> None:
    """A program for each block."""
    at = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    x = tl.load(x_ptr + at, mask=at < N, other=0.0).to(tl.float32)
    if OP == "add":
        y = x + tl.load(residual_ptr + at, mask=at < N)
    elif OP == "logsigmoid":
        y = (tl.minimum(0.0, x) - tl.log(1.0 + tl.exp(-tl.abs(x)))) / eps
    else:
        y = 1.0 / (1.0 + tl.exp(-x))
        if OP == "powglu":
            y *= tl.where(x > 0, tl.exp(eps / (tl.sqrt(x) + 1.0) * tl.log(x)), x)
        elif OP != "sigmoid":
            y *= x
        if OP == "swiglu" or OP == "powglu":
            y *= tl.load(residual_ptr + at, mask=at < N, other=0.0).to(tl.float32)
    tl.store(y_ptr + at, y, mask=at < N)


@triton.jit
def one_row(
    x_ptr: Any,
    y_ptr: Any,
    weight_ptr: Any,
    bias_ptr: Any,
    N: Any,
    eps: Any,
    BLOCK_N: tl.constexpr,
    OP: tl.constexpr,
) -> None:
    """A program for each row."""
    cols = tl.arange(0, BLOCK_N)
    at = tl.program_id(0) * N + cols
    x = tl.load(x_ptr + at, mask=cols < N, other=0.0)
    if OP == "softmax":
        y = tl.exp(x - tl.max(x, 0))
        y /= tl.sum(y, 0)
    else:
        if OP == "layernorm":
            x = tl.where(cols < N, x - tl.sum(x, 0) / N, 0.0)
        y = x * (1 / tl.sqrt(tl.sum(x * x, 0) / N + eps)) * _vector(weight_ptr, cols, N, 2)
        if OP == "layernorm":
            y += _vector(bias_ptr, cols, N, 2)
    tl.store(y_ptr + at, y, mask=cols < N)


@triton.jit
def copy(x_ptr: Any, y_ptr: Any, SHARE: tl.constexpr, BLOCK_N: tl.constexpr) -> None:
    for start in range(0, SHARE, BLOCK_N):
        at = tl.program_id(0) * SHARE + start + tl.arange(0, BLOCK_N)
        tl.store(y_ptr + at, tl.load(x_ptr + at))
