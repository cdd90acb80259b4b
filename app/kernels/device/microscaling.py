"""MX quantisation, in which each block of 32 values shares a power of two: encoder and reference."""

import math

import torch
import triton
import triton.language as tl

from ..checks.compare import describe
from ..families.formats import Format, error_bounds, floor_log2
from ..tiles import inside
from .quantise import INTERPRETED, bits_of, from_bits, store_bytes, store_quantised

BLOCK = 32
BLOCK_PAIR = 2 * BLOCK
"""Scales are stored in pairs, so a tile is a whole number of these."""
_INFINITY_BITS = tl.constexpr(0x7F800000)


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
def store_microscaled(
    y_ptr: tl.tensor, scales_ptr: tl.tensor, rows: tl.tensor, M: tl.tensor, column: tl.tensor,
    N: tl.constexpr, BT: tl.constexpr, BLOCK_N: tl.constexpr, tile: tl.tensor, FORMAT: tl.constexpr,
    SCALE_ALG: tl.constexpr, ROUND_MODE: tl.constexpr,
) -> None:  # fmt: skip
    """Store the tile that starts at `column`, whose padding is zero, and the e8m0 scale of each block."""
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


def scales_per_row(width: int) -> int:
    return 2 * -(-width // BLOCK_PAIR)


class MicroscaledReference:
    """What a correct kernel can store for float64 values that it first rounds to `dtype`.

    fp32's error can move a value to the next one of `dtype`, and a block's largest value to the next
    scale. So a block may follow either scale that those bounds allow; nearly always they are the same.
    """

    def __init__(
        self, exact: torch.Tensor, dtype: torch.dtype, out_format: Format, scale_alg: int, round_mode: str
    ) -> None:
        self._format, self._scale_alg, self._round_mode = out_format, scale_alg, round_mode
        self._low, self._high = (_blocks(bound.to(dtype).double()) for bound in error_bounds(exact))
        least = torch.maximum(self._low, -self._high).clamp(min=0)
        most = torch.maximum(-self._low, self._high)
        self._bytes = self.scale_bytes(least.amax(-1)), self.scale_bytes(most.amax(-1))

    def scale_bytes(self, peak: torch.Tensor) -> torch.Tensor:
        if self._scale_alg == 0:
            byte = floor_log2(peak) - math.floor(math.log2(self._format.largest))
        else:
            scale = (peak.float() * torch.tensor(1 / self._format.largest, dtype=torch.float32)).double()
            byte = floor_log2(scale) + (torch.frexp(scale).mantissa > 0.5)
        return torch.where(peak.isfinite(), (byte + 127).clamp(min=0), 255)

    def elements(self, blocks: torch.Tensor, scale_bytes: torch.Tensor) -> torch.Tensor:
        byte = scale_bytes[..., None]
        flushed = (byte == 255) | (byte == 0) & (self._scale_alg == 0)
        return torch.where(
            flushed, 0, self._format.rounded(blocks / torch.exp2(byte - 127), self._round_mode)
        )

    def scale_mismatch(self, stored: torch.Tensor) -> str | None:
        least, most = self._bytes
        return describe((stored < least) | (stored > most), stored, least)

    def element_mismatch(self, stored: torch.Tensor) -> str | None:
        actual = _blocks(self._format.decoded(stored))
        first, second = (
            (self.elements(self._low, byte) <= actual) & (actual <= self.elements(self._high, byte))
            for byte in self._bytes
        )
        wrong = ~first & ~second.all(-1, keepdim=True)
        return describe(
            wrong.flatten(1), actual.flatten(1), self.elements(self._low, self._bytes[0]).flatten(1)
        )


def _blocks(rows: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(rows, (0, -rows.shape[-1] % BLOCK_PAIR)).reshape(len(rows), -1, BLOCK)
