"""MX quantisation, in which each block of 32 values shares a power of two."""

import triton
import triton.language as tl

from ..tiles import inside
from .quantise import bits_of, from_bits, store_bytes, store_quantised

_INFINITY_BITS = tl.constexpr(0x7F800000)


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
    blocks = tl.reshape(tile, (BT * PER_ROW, 32))
    # NaN counts as infinity, since a GPU's maximum would skip it.
    peak = tl.max(from_bits(tl.minimum(bits_of(tl.abs(blocks)), _INFINITY_BITS)), 1)
    byte = _scale_byte(peak, FORMAT, SCALE_ALG)
    # Byte 254 needs 2**-127, which is subnormal.
    inverse = from_bits(tl.maximum((254 - byte.to(tl.int32)) << 23, 1 << 22))
    finite = peak < float("inf")
    kept = tl.where(finite, tl.where((peak if SCALE_ALG == 1 else byte) > 0.0, -1.0, 0.0), 0.0)
    scaled = from_bits(bits_of(blocks * inverse[:, None]) & kept.to(tl.int32)[:, None])
    store_quantised(
        y_ptr, rows, M, column, N, BT, BLOCK_N, tl.reshape(scaled, (BT, BLOCK_N)), FORMAT, ROUND_MODE
    )
    places = column // 32 + tl.arange(0, PER_ROW)
    scales = tl.reshape(tl.where(finite, byte, 255.0), (BT, PER_ROW))
    if STORED != USED:
        scales = scales * inside(places, USED)
    store_bytes(scales_ptr, rows, M, places, STORED, STORED % PER_ROW != 0, scales)


@triton.jit
def _scale_byte(peak: tl.tensor, FORMAT: tl.constexpr, SCALE_ALG: tl.constexpr) -> tl.tensor:
    """In fp32, for a finite largest magnitude."""
    if SCALE_ALG == 1:
        scale = peak * (1.0 / (448.0 if FORMAT == "e4m3fn" else 57344.0))
        rounded_up = ((bits_of(scale) + 0x7FFFFF) >> 23).to(tl.float32)
        byte = tl.where(bits_of(scale).to(tl.float32) > 2.0**22, rounded_up, 0.0)
    else:
        EMAX: tl.constexpr = (
            15 if FORMAT == "e5m2" else 8 if FORMAT == "e4m3fn" else 2 if FORMAT == "e2m1" else 0
        )
        byte = tl.maximum((bits_of(peak) >> 23) - EMAX, 0).to(tl.float32)
    return byte
