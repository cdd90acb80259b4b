"""The row loop of the norms that go on to modulate or quantise their result.

Weight, bias, modulation, scales and zero points are all affine, so they are folded into one gain and one
offset per column. Where a row fits one block that happens before the row loop, and a tile then costs one
product and one sum per output, however many of them there are.
"""

import triton
import triton.language as tl

from ..tiles import larger, load_columns, load_group_columns, load_tile, store_rows, store_tile
from .microscaling import round_to, store_microscaled
from .moments import centre, inverse_rms, merge_block, squares
from .quantise import RINT, store_quantised

_SMALLEST_NORMAL = tl.constexpr(2.0**-126)


@triton.jit
def scaled_norm_rows(
    x_ptr: tl.tensor, x_stride: tl.tensor, weight_ptr: tl.tensor, beta_ptr: tl.tensor, y1_ptr: tl.tensor,
    first: tl.tensor, step: tl.tensor, M: tl.tensor, eps: tl.tensor, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, CENTRED: tl.constexpr, SCALING: tl.constexpr, FORMAT: tl.constexpr,
    x2_ptr: tl.tensor = None, x2_stride: tl.tensor = None, x3_ptr: tl.tensor = None,
    x3_stride: tl.tensor = None, addend_ptr: tl.tensor = None, sum_ptr: tl.tensor = None,
    mean_ptr: tl.tensor = None, rstd_ptr: tl.tensor = None,
    scale_ptr: tl.tensor = None, shift_ptr: tl.tensor = None,
    scales1_ptr: tl.tensor = None, zeros1_ptr: tl.tensor = None, out_scales1_ptr: tl.tensor = None,
    scales2_ptr: tl.tensor = None, zeros2_ptr: tl.tensor = None, out_scales2_ptr: tl.tensor = None,
    y2_ptr: tl.tensor = None, DIVIDE: tl.constexpr = False, PER_TENSOR: tl.constexpr = False,
    SCALE_ALG: tl.constexpr = 0, ROUND_MODE: tl.constexpr = RINT,
) -> None:  # fmt: skip
    """Normalise x + x2 + x3 + addend in the tiles that start at rows `first`, `first + step` and so on.

    `addend` is one row for all. `SCALING` says what becomes of the result: "none" stores floats, "static"
    encodes it as it is, "row" scales each row to the format's range first, and "block" each block of 32.
    A row wider than a block is read twice, and for "row" three times.
    """
    RAGGED: tl.constexpr = N % BLOCK_N != 0
    BIASED: tl.constexpr = beta_ptr is not None or shift_ptr is not None
    OFFSET1: tl.constexpr = BIASED or zeros1_ptr is not None
    OFFSET2: tl.constexpr = BIASED or zeros2_ptr is not None
    if BLOCK_N >= N:
        cols = tl.arange(0, BLOCK_N)
        gain1, offset1 = _affine(
            weight_ptr, beta_ptr, scale_ptr, shift_ptr, scales1_ptr, zeros1_ptr, M, cols, N, RAGGED, DIVIDE,
            PER_TENSOR,
        )  # fmt: skip
        if y2_ptr is not None:
            gain2, offset2 = _affine(
                weight_ptr, beta_ptr, scale_ptr, shift_ptr, scales2_ptr, zeros2_ptr, M, cols, N, RAGGED,
                DIVIDE, PER_TENSOR,
            )  # fmt: skip
        if addend_ptr is not None:
            addend = load_columns(addend_ptr, cols, N, RAGGED)
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            x = _load_sum(
                x_ptr, x_stride, x2_ptr, x2_stride, x3_ptr, x3_stride, None, rows, M, cols, N, RAGGED
            )
            if addend_ptr is not None:
                x = x + addend
            if sum_ptr is not None:
                store_tile(sum_ptr, N, rows, M, cols, N, RAGGED, x)
            if CENTRED:
                x, mean = centre(x, N, cols, N, RAGGED)
                if mean_ptr is not None:
                    store_rows(mean_ptr, rows, M, mean)
            rstd = inverse_rms(squares(x), N, eps)
            if rstd_ptr is not None:
                store_rows(rstd_ptr, rows, M, rstd)
            x = x * rstd[:, None]
            for branch in tl.static_range(1 if y2_ptr is None else 2):
                if branch == 0:
                    y = _apply(x, gain1, offset1, OFFSET1)
                else:
                    y = _apply(x, gain2, offset2, OFFSET2)
                if SCALING == "row":
                    out_scales_ptr = out_scales1_ptr if branch == 0 else out_scales2_ptr
                    y = y / _row_divisor(out_scales_ptr, rows, M, tl.max(tl.abs(y), 1), FORMAT)
                _store(
                    y1_ptr if branch == 0 else y2_ptr, out_scales1_ptr, rows, M, 0, N, BT, BLOCK_N, y,
                    x_ptr.dtype.element_ty, SCALING, FORMAT, SCALE_ALG, ROUND_MODE,
                )  # fmt: skip
    else:
        for start in range(first, M, step):
            rows = start + tl.arange(0, BT)
            mean = tl.zeros((BT,), tl.float32)
            total = tl.zeros((BT,), tl.float32)
            for column in range(0, N, BLOCK_N):
                cols = column + tl.arange(0, BLOCK_N)
                x = _load_sum(
                    x_ptr,
                    x_stride,
                    x2_ptr,
                    x2_stride,
                    x3_ptr,
                    x3_stride,
                    addend_ptr,
                    rows,
                    M,
                    cols,
                    N,
                    RAGGED,
                )
                if sum_ptr is not None:
                    store_tile(sum_ptr, N, rows, M, cols, N, RAGGED, x)
                if CENTRED:
                    mean, total = merge_block(mean, total, x, column, cols, N, BLOCK_N, RAGGED)
                else:
                    total += squares(x)
            if mean_ptr is not None:
                store_rows(mean_ptr, rows, M, mean)
            rstd = inverse_rms(total, N, eps)
            if rstd_ptr is not None:
                store_rows(rstd_ptr, rows, M, rstd)
            peak1 = tl.zeros((BT,), tl.float32)
            peak2 = tl.zeros((BT,), tl.float32)
            # Sweep 0 finds each row's largest magnitude, and sweep 1 stores.
            for sweep in tl.static_range(0 if SCALING == "row" else 1, 2):
                if sweep == 1 and SCALING == "row":
                    divisor1 = _row_divisor(out_scales1_ptr, rows, M, peak1, FORMAT)
                    if y2_ptr is not None:
                        divisor2 = _row_divisor(out_scales2_ptr, rows, M, peak2, FORMAT)
                for column in range(0, N, BLOCK_N):
                    cols = column + tl.arange(0, BLOCK_N)
                    x = _load_sum(
                        x_ptr, x_stride, x2_ptr, x2_stride, x3_ptr, x3_stride, addend_ptr, rows, M, cols, N,
                        RAGGED,
                    )  # fmt: skip
                    if CENTRED:
                        x = x - mean[:, None]
                    x = x * rstd[:, None]
                    for branch in tl.static_range(1 if y2_ptr is None else 2):
                        gain, offset = _affine(
                            weight_ptr, beta_ptr, scale_ptr, shift_ptr,
                            scales1_ptr if branch == 0 else scales2_ptr,
                            zeros1_ptr if branch == 0 else zeros2_ptr, M, cols, N, RAGGED, DIVIDE, PER_TENSOR,
                        )  # fmt: skip
                        y = _apply(x, gain, offset, OFFSET1 if branch == 0 else OFFSET2)
                        if sweep == 1:
                            if SCALING == "row":
                                y = y / (divisor1 if branch == 0 else divisor2)
                            _store(
                                y1_ptr if branch == 0 else y2_ptr, out_scales1_ptr, rows, M, column, N, BT,
                                BLOCK_N, y, x_ptr.dtype.element_ty, SCALING, FORMAT, SCALE_ALG, ROUND_MODE,
                            )  # fmt: skip
                        elif branch == 0:
                            peak1 = larger(peak1, tl.max(tl.abs(y), 1))
                        else:
                            peak2 = larger(peak2, tl.max(tl.abs(y), 1))


@triton.jit
def _load_sum(
    x_ptr: tl.tensor, x_stride: tl.tensor, x2_ptr: tl.tensor, x2_stride: tl.tensor, x3_ptr: tl.tensor,
    x3_stride: tl.tensor, addend_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor,
    N: tl.constexpr, RAGGED: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    x = load_tile(x_ptr, x_stride, rows, M, cols, N, RAGGED)
    if x2_ptr is not None:
        x = x + load_tile(x2_ptr, x2_stride, rows, M, cols, N, RAGGED)
    if x3_ptr is not None:
        x = x + load_tile(x3_ptr, x3_stride, rows, M, cols, N, RAGGED)
    if addend_ptr is not None:
        x = x + load_columns(addend_ptr, cols, N, RAGGED)
    return x


@triton.jit
def _affine(
    weight_ptr: tl.tensor, beta_ptr: tl.tensor, scale_ptr: tl.tensor, shift_ptr: tl.tensor,
    scales_ptr: tl.tensor, zeros_ptr: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr,
    RAGGED: tl.constexpr, DIVIDE: tl.constexpr, PER_TENSOR: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The gain and offset of ((x*weight + beta)*(1 + scale) + shift)*scales + zeros.

    Zero points aside, both are 0 in the padding, which therefore never is a row's largest magnitude.
    """
    BIASED: tl.constexpr = beta_ptr is not None or shift_ptr is not None
    gain = 1.0 if weight_ptr is None else load_columns(weight_ptr, cols, N, RAGGED)
    offset = 0.0 if beta_ptr is None else load_columns(beta_ptr, cols, N, RAGGED)
    if scale_ptr is not None:
        factor = 1.0 + load_group_columns(scale_ptr, M, cols, N, RAGGED, -1.0)
        shift = load_group_columns(shift_ptr, M, cols, N, RAGGED, 0.0)
        gain = gain * factor
        offset = shift if beta_ptr is None else offset * factor + shift
    if scales_ptr is not None:
        scales = _load_quantiser(scales_ptr, cols, N, RAGGED, PER_TENSOR)
        gain = gain / scales if DIVIDE else gain * scales
        if BIASED:
            offset = offset / scales if DIVIDE else offset * scales
    if zeros_ptr is not None:
        zeros = _load_quantiser(zeros_ptr, cols, N, RAGGED, PER_TENSOR)
        offset = offset + zeros if BIASED else zeros
    return gain, offset


@triton.jit
def _load_quantiser(
    ptr: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr, PER_TENSOR: tl.constexpr
) -> tl.tensor:
    if PER_TENSOR:
        values = load_columns(ptr, tl.arange(0, 1), 1, False)
    else:
        values = load_columns(ptr, cols, N, RAGGED, 1)
    return values


@triton.jit
def _apply(x: tl.tensor, gain: tl.tensor, offset: tl.tensor, OFFSET: tl.constexpr) -> tl.tensor:
    return x * gain + offset if OFFSET else x * gain


@triton.jit
def _row_divisor(
    out_scales_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, peak: tl.tensor, FORMAT: tl.constexpr
) -> tl.tensor:
    """Store each row's scale, and return it as a divisor that leaves a row of zeros at zero."""
    scale = peak * (1.0 / (127.0 if FORMAT == "int8" else 448.0 if FORMAT == "e4m3fn" else 57344.0))
    store_rows(out_scales_ptr, rows, M, scale)
    return larger(scale, _SMALLEST_NORMAL)[:, None]


@triton.jit
def _store(
    y_ptr: tl.tensor, block_scales_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, column: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, y: tl.tensor, DTYPE: tl.constexpr,
    SCALING: tl.constexpr, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr, ROUND_MODE: tl.constexpr,
) -> None:  # fmt: skip
    if SCALING == "none":
        store_tile(y_ptr, N, rows, M, column + tl.arange(0, BLOCK_N), N, N % BLOCK_N != 0, y)
    elif SCALING == "block":
        store_microscaled(
            y_ptr, block_scales_ptr, rows, M, column, N, BT, BLOCK_N, round_to(y, DTYPE), FORMAT, SCALE_ALG,
            ROUND_MODE,
        )  # fmt: skip
    else:
        store_quantised(y_ptr, rows, M, column, N, BT, BLOCK_N, y, FORMAT)
