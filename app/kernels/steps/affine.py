"""What a norm does to its standardised tile, `xh`, column by column.

Beside a row of one block, vectors are loaded before the row loop and held. A wider row loads each block of
them where it is used, and what was held compiles away.

Weight, bias, modulation, scales and zero points are all affine, so the norms that have many fold them into
one gain and one offset. A tile then costs one product and one sum per output. Zero points aside, both are 0
in the padding, which therefore never is a row's largest magnitude.
"""

import triton
import triton.language as tl

from ..tiles import load_columns, load_group_columns


@triton.jit
def hold(ptr: tl.tensor, M: tl.tensor, N: tl.constexpr, BLOCK_N: tl.constexpr) -> tl.tensor:
    """A vector for `block_of`, if there is one."""
    return 0.0 if ptr is None else load_group_columns(ptr, M, tl.arange(0, BLOCK_N), N, N % BLOCK_N != 0)


@triton.jit
def block_of(held: tl.tensor, ptr: tl.tensor, cols: tl.tensor, N: tl.constexpr) -> tl.tensor:
    return held if cols.shape[0] >= N else _load(ptr, cols, N)


@triton.jit
def hold_weights(
    gamma_ptr: tl.tensor, bias_ptr: tl.tensor, M: tl.tensor, N: tl.constexpr, BLOCK_N: tl.constexpr,
    UNIT_OFFSET: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The gain and offset for `weighted`."""
    gamma = hold(gamma_ptr, M, N, BLOCK_N)
    return 1.0 + gamma if UNIT_OFFSET else gamma, hold(bias_ptr, M, N, BLOCK_N)


@triton.jit
def weighted(
    xh: tl.tensor, gain: tl.tensor, offset: tl.tensor, gamma_ptr: tl.tensor, bias_ptr: tl.tensor,
    cols: tl.tensor, N: tl.constexpr, UNIT_OFFSET: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """xh * gamma + bias, or with 1 + gamma."""
    gain = block_of(gain, gamma_ptr, cols, N)
    if UNIT_OFFSET and cols.shape[0] < N:
        gain += 1.0
    return xh * gain if bias_ptr is None else xh * gain + block_of(offset, bias_ptr, cols, N)


@triton.jit
def fold_scales(
    weight_ptr: tl.tensor, bias_ptr: tl.tensor, cols: tl.tensor, N: tl.constexpr,
    scales_ptr: tl.tensor = None, zeros_ptr: tl.tensor = None, DIVIDE: tl.constexpr = False,
    PER_TENSOR: tl.constexpr = False,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The gain and offset of (xh * weight + bias) * scales + zeros."""
    gain = _load(weight_ptr, cols, N)
    offset = 0.0 if bias_ptr is None else _load(bias_ptr, cols, N)
    if scales_ptr is not None:
        scales = _load(scales_ptr, cols, N, 1, PER_TENSOR)
        gain = gain / scales if DIVIDE else gain * scales
        if bias_ptr is not None:
            offset = offset / scales if DIVIDE else offset * scales
    if zeros_ptr is not None:
        zeros = _load(zeros_ptr, cols, N, 1, PER_TENSOR)
        offset = zeros if bias_ptr is None else offset + zeros
    return gain, offset


@triton.jit
def scaled(
    xh: tl.tensor, gain: tl.tensor, offset: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    cols: tl.tensor, N: tl.constexpr, scales_ptr: tl.tensor = None, zeros_ptr: tl.tensor = None,
    DIVIDE: tl.constexpr = False, PER_TENSOR: tl.constexpr = False,
) -> tl.tensor:  # fmt: skip
    """Apply `fold_scales`: the held gain and offset, or this block's."""
    if cols.shape[0] < N:
        gain, offset = fold_scales(weight_ptr, bias_ptr, cols, N, scales_ptr, zeros_ptr, DIVIDE, PER_TENSOR)
    return xh * gain if bias_ptr is None and zeros_ptr is None else xh * gain + offset


@triton.jit
def fold_modulation(
    weight_ptr: tl.tensor, bias_ptr: tl.tensor, scale_ptr: tl.tensor, shift_ptr: tl.tensor, M: tl.tensor,
    cols: tl.tensor, N: tl.constexpr, smooth_ptr: tl.tensor = None,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    """The gain and offset of ((xh * weight + bias) * (1 + scale) + shift) * smooth."""
    RAGGED: tl.constexpr = N % cols.shape[0].value != 0
    gain = 1.0 if weight_ptr is None else _load(weight_ptr, cols, N)
    offset = 0.0 if bias_ptr is None else _load(bias_ptr, cols, N)
    factor = 1.0 + load_group_columns(scale_ptr, M, cols, N, RAGGED, -1.0)
    shift = load_group_columns(shift_ptr, M, cols, N, RAGGED)
    gain, offset = gain * factor, shift if bias_ptr is None else offset * factor + shift
    if smooth_ptr is not None:
        smooth = _load(smooth_ptr, cols, N, 1)
        gain, offset = gain * smooth, offset * smooth
    return gain, offset


@triton.jit
def modulated(
    xh: tl.tensor, gain: tl.tensor, offset: tl.tensor, weight_ptr: tl.tensor, bias_ptr: tl.tensor,
    scale_ptr: tl.tensor, shift_ptr: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr,
    smooth_ptr: tl.tensor = None,
) -> tl.tensor:  # fmt: skip
    """Apply `fold_modulation`: the held gain and offset, or this block's."""
    if cols.shape[0] < N:
        gain, offset = fold_modulation(weight_ptr, bias_ptr, scale_ptr, shift_ptr, M, cols, N, smooth_ptr)
    return xh * gain + offset


@triton.jit
def _load(
    ptr: tl.tensor, cols: tl.tensor, N: tl.constexpr, FILL: tl.constexpr = 0.0, SINGLE: tl.constexpr = False
) -> tl.tensor:
    if SINGLE:
        values = load_columns(ptr, tl.arange(0, 1), 1, False)
    else:
        values = load_columns(ptr, cols, N, N % cols.shape[0].value != 0, FILL)
    return values
