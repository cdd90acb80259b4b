"""The encoders of every quantised output: int8, int4, fp8 and fp4.

Triton has no portable rint and triton-ascend no fp8 type. So a value is rounded by adding a constant whose
last bit is one step, and its code is read from the bits of the sum. Nothing is subtracted again in floating
point, which a compiler could fold, and a clamp or a division comes first, so no product can fuse with the
addition.
"""

import importlib
import inspect
import os
from contextlib import suppress
from typing import Any

import triton
import triton.language as tl

from ..tiles import inside, larger, largest, smaller, store_rows, tile_mask, tile_pointers

INTERPRETED = tl.constexpr(os.environ.get("TRITON_INTERPRET") == "1")
RINT = tl.constexpr("rint")
"""The default rounding mode. Upstream Triton does not take a plain string as a default."""


def _ascend_builtin(name: str, parameter: str) -> Any:
    """A function that takes `parameter` under Ascend's compiler alone. Later releases move these."""
    if INTERPRETED:
        return None
    for module in ("triton.language.extra.cann.extension", "triton.language"):
        with suppress(ImportError, AttributeError):
            function = getattr(importlib.import_module(module), name)
            if parameter in inspect.signature(function).parameters:
                return function
    return None


_saturating_cast = _ascend_builtin("cast", "overflow_mode")
_extract_slice = _ascend_builtin("extract_slice", "strides")
_insert_slice = _ascend_builtin("insert_slice", "strides")
_CAN_SATURATE = tl.constexpr(_saturating_cast is not None)
_CAN_SLICE = tl.constexpr(_extract_slice is not None)
_CAN_INSERT = tl.constexpr(_extract_slice is not None and _insert_slice is not None)
_SMALLEST_NORMAL = tl.constexpr(2.0**-126)
_ROUNDER = tl.constexpr(1.5 * 2**23)
_ROUNDER_BITS = tl.constexpr(0x4B400000)


@triton.jit
def bits_of(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32, bitcast=True)


@triton.jit
def from_bits(bits: tl.tensor) -> tl.tensor:
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def round_to(x: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """fp32 rounded to nearest even in a 16-bit type, and still held in fp32."""
    if INTERPRETED and tl.bfloat16 == DTYPE:
        # The interpreter's cast truncates.
        bits = bits_of(x)
        rounded = tl.where(x == x, from_bits((bits + 0x7FFF + ((bits >> 16) & 1)) & -0x10000), x)
    else:
        rounded = x.to(DTYPE).to(tl.float32)
    return rounded


@triton.jit
def to_bytes(codes: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """Whole numbers within the range of int8 or uint8, as that type."""
    if _CAN_SATURATE:
        # A2 and A3 emulate the default, wrapping cast in about 100 bytes of UB per element.
        narrow = _saturating_cast(codes.to(tl.float32), DTYPE, overflow_mode="saturate")
    else:
        narrow = codes.to(DTYPE)
    return narrow


@triton.jit
def encode(x: tl.tensor, FORMAT: tl.constexpr, ROUND_MODE: tl.constexpr = RINT) -> tl.tensor:
    """fp32 to int32 codes, saturating. Only fp8 keeps NaN, and the integer formats round by rint alone."""
    if FORMAT == "int8":
        codes = bits_of(smaller(larger(x, -128.0), 127.0) + _ROUNDER) - _ROUNDER_BITS
    elif FORMAT == "int4":
        codes = bits_of(smaller(larger(x, -8.0), 7.0) + _ROUNDER) & 15
    elif FORMAT == "e4m3fn":
        codes = _small_float(x, 8, 3, -6, 448.0, ROUND_MODE)
    elif FORMAT == "e5m2":
        codes = _small_float(x, 8, 2, -14, 57344.0, ROUND_MODE)
    elif FORMAT == "e2m1":
        codes = _small_float(x, 4, 1, 0, 6.0, ROUND_MODE)
    else:
        tl.static_assert(FORMAT == "e1m2")
        codes = _small_float(x, 4, 2, 0, 1.75, ROUND_MODE)
    return codes


@triton.jit
def _small_float(
    x: tl.tensor, BITS: tl.constexpr, P: tl.constexpr, EMIN: tl.constexpr, LARGEST: tl.constexpr,
    ROUND_MODE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """The code in a format of P mantissa bits whose smallest normal number is 2**EMIN."""
    LOWEST: tl.constexpr = 127 + EMIN
    magnitude = bits_of(smaller(tl.abs(x), LARGEST))
    if BITS == 8:
        # Only NaN is still larger. It becomes the number that code 0x7F, the format's NaN, would stand for.
        magnitude = tl.minimum(magnitude, (0x7F + (LOWEST - 1) * 2**P) * 2 ** (23 - P))
    exponent = tl.maximum(magnitude >> 23, LOWEST)
    if ROUND_MODE == "floor":
        steps = smaller(larger(x, -LARGEST), LARGEST) * from_bits((254 + P - exponent) << 23)
        codes = tl.abs(tl.floor(steps)).to(tl.int32) + ((exponent - LOWEST) << P)
    else:
        if ROUND_MODE == "round":
            # No tie ends in a 1, so this moves ties, and nothing else, past the middle.
            magnitude = magnitude | 1
        # The last bit of this number is one step, and its low byte is the code that steps are counted from.
        rounder = exponent * (2**23 + 2**P) + ((23 - P) * 2**23 - LOWEST * 2**P)
        codes = (bits_of(from_bits(magnitude) + from_bits(rounder)) << 24) >> 24
    return codes + (bits_of(x) >> 31) * -(2 ** (BITS - 1))


@triton.jit
def store_quantised(
    ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, column: tl.tensor, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, tile: tl.tensor, FORMAT: tl.constexpr, ROUND_MODE: tl.constexpr = RINT,
) -> None:  # fmt: skip
    """Encode the fp32 tile that starts at `column`, into a contiguous tensor laid out by `Format.spec`."""
    codes = encode(tile, FORMAT, ROUND_MODE)
    if FORMAT == "int8" or (FORMAT == "e4m3fn" or FORMAT == "e5m2"):
        store_bytes(ptr, rows, M, column + tl.arange(0, BLOCK_N), N, N % BLOCK_N != 0, codes)
    else:
        BYTES: tl.constexpr = (N + 7) // 8 * 4 if FORMAT == "int4" else N // 2
        if 2 * BYTES != N:
            codes = codes * inside(column + tl.arange(0, BLOCK_N), N).to(tl.int32)
        low, high = _alternate_columns(codes, BT, BLOCK_N // 2)
        places = column // 2 + tl.arange(0, BLOCK_N // 2)
        store_bytes(ptr, rows, M, places, BYTES, 2 * BYTES % BLOCK_N != 0, low + high * 16)


@triton.jit
def row_peak(y: tl.tensor) -> tl.tensor:
    return largest(tl.abs(y), 1)


@triton.jit
def row_divisor(
    scales_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, peak: tl.tensor, FORMAT: tl.constexpr
) -> tl.tensor:
    """Store each row's scale, and return it as a divisor that leaves a row of zeros at zero."""
    scale = peak * (1.0 / (127.0 if FORMAT == "int8" else 448.0 if FORMAT == "e4m3fn" else 57344.0))
    store_rows(scales_ptr, rows, M, scale)
    return larger(scale, _SMALLEST_NORMAL)[:, None]


@triton.jit
def store_divided(
    ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, column: tl.tensor, N: tl.constexpr, BT: tl.constexpr,
    BLOCK_N: tl.constexpr, tile: tl.tensor, FORMAT: tl.constexpr,
) -> None:  # fmt: skip
    """`store_quantised` for a tile just divided by `row_divisor`, which int8 then need not clamp."""
    if FORMAT == "int8":
        codes = bits_of(tile + _ROUNDER) - _ROUNDER_BITS
        store_bytes(ptr, rows, M, column + tl.arange(0, BLOCK_N), N, N % BLOCK_N != 0, codes)
    else:
        store_quantised(ptr, rows, M, column, N, BT, BLOCK_N, tile, FORMAT)


@triton.jit
def _alternate_columns(tile: tl.tensor, BT: tl.constexpr, PAIRS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    if _CAN_SLICE:
        # Ascend would carry a reshape into pairs back to the load, and pad every pair to a UB block.
        even = _extract_slice(tile, (0, 0), (BT, PAIRS), (1, 2))
        odd = _extract_slice(tile, (0, 1), (BT, PAIRS), (1, 2))
    else:
        even, odd = tl.split(tl.reshape(tile, (BT, PAIRS, 2)))
    return even, odd


@triton.jit
def alternate_halves(tile: tl.tensor, BT: tl.constexpr, PAIRS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """The even and the odd columns of an fp16 tile."""
    # Without the bit casts, Ascend would slice the inputs instead, and do all that made the tile twice.
    even, odd = _alternate_columns(tile.to(tl.int16, bitcast=True), BT, PAIRS)
    return even.to(tl.float16, bitcast=True), odd.to(tl.float16, bitcast=True)


@triton.jit
def reshaped_here(tile: tl.tensor, M: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    """A reshape that Ascend does not carry back to the load, where short rows would half fill its vectors."""
    if _CAN_INSERT and tile.shape[0] > 1:
        # Rewriting a corner stops it. M is positive, so this adds a zero that the compiler cannot fold.
        bits = bits_of(tile)
        corner = _extract_slice(bits, (0, 0), (1, 8), (1, 1)) + tl.minimum(M, 0)
        tile = from_bits(_insert_slice(bits, corner, (0, 0), (1, 8), (1, 1)))
    return tl.reshape(tile, (ROWS, COLUMNS))


@triton.jit
def store_bytes(
    ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, cols: tl.tensor, N: tl.constexpr, RAGGED: tl.constexpr,
    codes: tl.tensor,
) -> None:  # fmt: skip
    mask = tile_mask(rows, M, cols, N, RAGGED)
    tl.store(tile_pointers(ptr, N, rows, cols), to_bytes(codes, ptr.dtype.element_ty), mask=mask)
