"""How close an output must be to what is expected of it, for built-ins and users' launchers alike."""

import math
from dataclasses import dataclass

import torch

# Two steps of a 16-bit type, since the interpreter truncates to bf16 where devices round.
RELATIVE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 1e-4, torch.float64: 1e-4}
_PIECE = 1 << 14
"""Too few elements for PyTorch to share among threads, which stall each other on a busy host."""


@dataclass(frozen=True)
class Tolerance:
    """By default, that against a float64 reference."""

    rtol: float | None = None
    atol: float | None = None
    of_typical: float = 1e-4
    """Cancellation errs in proportion to the values around, not to the result."""
    rounded_apart: float = 0.0
    """The share of 8-bit integers that may be one step off."""


def relative_of(dtype: torch.dtype) -> float:
    return RELATIVE.get(dtype) or 2 * torch.finfo(dtype).eps


def mismatch(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance | None = None) -> str | None:
    """Describe the first element that is out of tolerance, if any."""
    expected, tolerance = expected.reshape(actual.shape), tolerance or Tolerance()
    if not actual.is_floating_point():
        gap = (actual.long() - expected.long()).abs()
        wrong = gap > tolerance.atol if tolerance.atol else actual != expected
        is_quantised = actual.dtype in (torch.int8, torch.uint8) and tolerance.atol is None
        if is_quantised and int(wrong.sum()) <= math.ceil(tolerance.rounded_apart * wrong.numel()):
            wrong = gap > 1
        return describe(wrong, actual, expected)
    limits = torch.finfo(actual.dtype)
    norm = float(torch.linalg.vector_norm(expected))
    if not (all_finite := math.isfinite(norm)):
        norm = float(torch.linalg.vector_norm(expected.nan_to_num(0.0, 0.0, 0.0)))
    typical = norm / math.sqrt(expected.numel() or 1)
    floor = tolerance.of_typical * typical + limits.smallest_normal * limits.eps
    floor = floor if tolerance.atol is None else tolerance.atol
    relative = relative_of(actual.dtype) if tolerance.rtol is None else tolerance.rtol
    if all_finite and _all_close(actual, expected, relative, floor):
        return None
    close = torch.isclose(actual.double(), expected.double(), relative, floor, equal_nan=True)
    overflowed = actual.isinf() & (actual == expected.to(actual.dtype))
    return describe(~(close | overflowed), actual, expected)


def _all_close(actual: torch.Tensor, expected: torch.Tensor, relative: float, floor: float) -> bool:
    """The usual case, in few passes over pieces that stay in the processor's cache."""
    pieces = (torch.split(tensor.reshape(-1), _PIECE) for tensor in (actual, expected))
    for ours, theirs in zip(*pieces, strict=True):
        excess = ours.to(torch.float64, copy=True).sub_(theirs).abs_().sub_(theirs.abs(), alpha=relative)
        if excess.numel() and not excess.max() <= floor:
            return False
    return True


def describe(wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if not wrong.any():
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} values differ; "
        f"at {list(index)} it is {actual[index].item():.6g}, not {expected[index].item():.6g}"
    )
