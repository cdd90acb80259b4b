"""The quantised formats on the host: their layout, their float64 reference and how they are compared."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from ...checks.compare import describe
from ...core.integers import cdiv
from ..tensors import TensorSpec

# What fp32 arithmetic may be off by before the rounding, of a value and of the values around it.
_FP32_ERROR = 1e-5
_ROUNDINGS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "rint": torch.round,
    "floor": torch.floor,
    "round": lambda steps: (steps.abs() + 0.5).floor().copysign(steps),
}


@dataclass(frozen=True)
class Format:
    bits: int
    largest: float
    dtype: torch.dtype
    """What a public function returns it as."""
    mantissa_bits: int | None = None
    """None for an integer."""
    min_exponent: int = 0

    def spec(self, rows: int, width: int) -> TensorSpec:
        """The bytes that a kernel stores. A row is padded to whole elements of `dtype`."""
        elements = cdiv(width * self.bits, 8 * self.dtype.itemsize)
        return TensorSpec(
            (rows, elements * self.dtype.itemsize), "int8" if self.dtype == torch.int8 else "uint8"
        )

    def public(
        self, stored: torch.Tensor, leading: tuple[int, ...], trailing: tuple[int, ...]
    ) -> torch.Tensor:
        """Stored bytes as a caller gets them. A packed format has one last axis in place of `trailing`."""
        typed = stored.view(self.dtype)
        return typed.view(*leading, *(trailing if self.bits == 8 else typed.shape[1:]))

    def rounded(self, exact: torch.Tensor, round_mode: str = "rint") -> torch.Tensor:
        """The reference: float64 values rounded to those of the format, saturating."""
        if self.mantissa_bits is None:
            return exact.round().clamp(-self.largest - 1, self.largest)
        exact = exact.clamp(-self.largest, self.largest)
        step = torch.exp2(floor_log2(exact).clamp(min=self.min_exponent) - self.mantissa_bits)
        return _ROUNDINGS[round_mode](exact / step) * step

    def decoded(self, stored: torch.Tensor) -> torch.Tensor:
        """The float64 values of stored bytes, padding included."""
        if self.bits == 8:
            return stored.view(self.dtype).double()
        pairs = stored.view(torch.uint8)
        codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2).double()
        negative, index = codes >= 8, codes % 8
        if self.mantissa_bits is None:
            return index - 8 * negative
        binade = ((index // 2**self.mantissa_bits) - 1).clamp(min=0)
        steps = index - binade * 2**self.mantissa_bits
        magnitude = steps * torch.exp2(binade + self.min_exponent - self.mantissa_bits)
        return torch.where(negative, -magnitude, magnitude)

    def mismatch(self, stored: torch.Tensor, exact: torch.Tensor) -> str | None:
        """Compare stored bytes with the float64 values before rounding.

        An element may be a step from the reference only if it is within fp32's error of a tie. That is
        a small share of them, under 1% for int8, so a wrong rounding mode still fails.
        """
        actual = self.decoded(stored)
        exact = torch.nn.functional.pad(exact, (0, actual.shape[-1] - exact.shape[-1]))
        low, high = (self.rounded(bound) for bound in error_bounds(exact))
        # An integer has no NaN, so it may hold anything there.
        lost = exact.isnan() if self.mantissa_bits is None else exact.isnan() & actual.isnan()
        return describe(~((low <= actual) & (actual <= high) | lost), actual, self.rounded(exact))


FORMATS = {
    "int8": Format(8, 127, torch.int8),
    "int4": Format(4, 7, torch.int32),
    "e4m3fn": Format(8, 448, torch.float8_e4m3fn, 3, -6),
    "e5m2": Format(8, 57344, torch.float8_e5m2, 2, -14),
    "e2m1": Format(4, 6, torch.uint8, 1),
    "e1m2": Format(4, 1.75, torch.uint8, 2),
}
INT8 = FORMATS["int8"]


def floor_log2(values: torch.Tensor) -> torch.Tensor:
    """Of the magnitudes, from their exponent bits; -inf for zero."""
    return torch.where(values == 0, -torch.inf, torch.frexp(values).exponent.double() - 1)


def error_bounds(exact: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The least and the most that a correct fp32 kernel can have computed, for rows of float64 values."""
    finite = exact.nan_to_num(0.0, 0.0, 0.0)
    error = _FP32_ERROR * (finite.abs() + finite.square().mean(-1, keepdim=True).sqrt())
    return exact - error, exact + error
