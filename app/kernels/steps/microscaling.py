"""MX quantisation, in which each block of 32 values shares a power of two.

Its values were rounded to a 16-bit type, so they have at most 11 significant bits. That makes sums exact
which `quantise.encode` cannot use, and the encoder here needs fewer vector calls.
"""

import triton
import triton.language as tl

from ..tiles import inside, larger, largest, smaller
from .quantise import alternate_halves, bits_of, from_bits, reshaped_here, store_bytes, store_quantised

_NOT_FINITE = tl.constexpr(0x7F7FFFFF)
"""Stands for infinity and NaN. It is the largest fp32, which no 16-bit type holds, and times 0 it is 0."""
_WHOLE = tl.constexpr(1024.0)
"""From here to its double, fp16 holds whole numbers only."""


@triton.jit
def store_microscaled(
    y_ptr: tl.tensor, scales_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, column: tl.tensor,
    N: tl.constexpr, tile: tl.tensor, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr, ROUND_MODE: tl.constexpr,
) -> None:  # fmt: skip
    """Store the tile that starts at `column`, whose padding is zero, and the e8m0 scale of each block."""
    BT: tl.constexpr = tile.shape[0].value
    BLOCK_N: tl.constexpr = tile.shape[1].value
    PER_ROW: tl.constexpr = BLOCK_N // 32
    USED: tl.constexpr = (N + 31) // 32
    STORED: tl.constexpr = USED + USED % 2
    blocks = reshaped_here(tile, M, BT * PER_ROW, 32)
    magnitudes = from_bits(tl.minimum(bits_of(tl.abs(blocks)), _NOT_FINITE))
    peak = largest(magnitudes, 1)
    finite = peak < 3.4e38
    peak = tl.where(finite, peak, 0.0)
    byte = _scale_byte(peak, FORMAT, SCALE_ALG)
    # 0 for a block that is flushed to zero, and else 1.
    kept = tl.minimum(bits_of(peak) if SCALE_ALG == 1 else byte, 1)
    inverse = byte * -(2**23) + 254 * 2**23
    if FORMAT == "e1m2":
        # Byte 254 needs 2**-127, which is subnormal.
        inverse = tl.maximum(inverse, 2**22)
    signs = tl.reshape(bits_of(blocks) & (kept << 31)[:, None], (BT, BLOCK_N))
    magnitudes = tl.reshape(magnitudes * from_bits(inverse * kept)[:, None], (BT, BLOCK_N))
    if ROUND_MODE == "floor":
        scaled = from_bits(bits_of(magnitudes) | signs)
        store_quantised(y_ptr, rows, M, column, N, BT, BLOCK_N, scaled, FORMAT, ROUND_MODE)
    else:
        codes = _codes(magnitudes, signs, FORMAT, ROUND_MODE)
        if FORMAT == "e2m1" or FORMAT == "e1m2":
            low, high = alternate_halves(codes, BT, BLOCK_N // 2)
            pairs = column // 2 + tl.arange(0, BLOCK_N // 2)
            store_bytes(y_ptr, rows, M, pairs, N // 2, N % BLOCK_N != 0, (high * 16.0 - 17 * _WHOLE) + low)
        else:
            store_bytes(y_ptr, rows, M, column + tl.arange(0, BLOCK_N), N, N % BLOCK_N != 0, codes - _WHOLE)
    places = column // 32 + tl.arange(0, PER_ROW)
    scales = tl.reshape(tl.where(finite, byte.to(tl.float32), 255.0), (BT, PER_ROW))
    if STORED != USED:
        scales = scales * inside(places, USED)
    store_bytes(scales_ptr, rows, M, places, STORED, STORED % PER_ROW != 0, scales)


@triton.jit
def _scale_byte(peak: tl.tensor, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr) -> tl.tensor:
    """For a finite largest magnitude."""
    if SCALE_ALG == 1:
        scale = bits_of(peak * (1.0 / (448.0 if FORMAT == "e4m3fn" else 57344.0)))
        # Rounded up, but up to 2**-127 it is byte 0.
        byte = ((scale + 0x7FFFFF) >> 23) * tl.minimum(tl.maximum(scale - 2**22, 0), 1)
    else:
        EMAX: tl.constexpr = (
            15 if FORMAT == "e5m2" else 8 if FORMAT == "e4m3fn" else 2 if FORMAT == "e2m1" else 0
        )
        byte = tl.maximum((bits_of(peak) >> 23) - EMAX, 0)
    return byte


@triton.jit
def _codes(
    magnitudes: tl.tensor, signs: tl.tensor, FORMAT: tl.constexpr, ROUND_MODE: tl.constexpr
) -> tl.tensor:
    if FORMAT == "e4m3fn":
        codes = _rounded(magnitudes, signs, 8, 3, -6, 448.0, ROUND_MODE)
    elif FORMAT == "e5m2":
        codes = _rounded(magnitudes, signs, 8, 2, -14, 57344.0, ROUND_MODE)
    elif FORMAT == "e2m1":
        codes = _rounded(magnitudes, signs, 4, 1, 0, 6.0, ROUND_MODE)
    else:
        codes = _rounded(magnitudes, signs, 4, 2, 0, 1.75, ROUND_MODE)
    return codes


@triton.jit
def _rounded(
    magnitudes: tl.tensor, signs: tl.tensor, BITS: tl.constexpr, P: tl.constexpr, EMIN: tl.constexpr,
    LARGEST: tl.constexpr, ROUND_MODE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """`_WHOLE` plus the code, in fp16. The format has P mantissa bits, and is normal from 2**EMIN."""
    magnitudes = smaller(magnitudes, LARGEST)
    # The bits of this sum grow evenly with the code, through the format's subnormal numbers too.
    bits = bits_of(magnitudes + larger(magnitudes, 2.0**EMIN)) - (signs >> (9 + P - BITS))
    # Less than any value's last bit, so that it moves only ties.
    NUDGE: tl.constexpr = 2.0**-13 if ROUND_MODE == "round" else 0.0
    return (bits.to(tl.float32) * 2.0 ** (P - 23) + (_WHOLE - (127 + EMIN) * 2**P + NUDGE)).to(tl.float16)
