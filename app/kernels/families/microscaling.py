"""The layout and the reference of MX quantisation, in which each block of 32 values shares a scale."""

import math

import torch

from ...checks.compare import describe
from ...core.integers import cdiv
from .formats import Format, error_bounds, floor_log2

BLOCK = 32
BLOCK_PAIR = 2 * BLOCK
"""Scales are stored in pairs, so a tile is a whole number of these."""


def scales_per_row(width: int) -> int:
    return 2 * cdiv(width, BLOCK_PAIR)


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
