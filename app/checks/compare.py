"""How close an output must be to what is expected of it, for built-ins and users' launchers alike."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

# Two steps of a 16-bit type, since the interpreter truncates to bf16 where devices round.
RELATIVE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 1e-4, torch.float64: 1e-4}
# Cancellation in fp32 errs in proportion to the values around, not to the result.
_OF_TYPICAL_VALUE = 1e-4
_PIECE = 1 << 14
"""Too few elements for PyTorch to share among threads, which stall each other on a busy host."""
_NEARBY = 64
"""The elements of a neighbourhood."""
_MOST_DRIFT = 2**-4
"""Of a sum that is rounded at each addition. Any more must be measured."""
_ROUNDED_APART = 0.01
"""The share of quantised values that may be one step off."""
_QUANTISED_LEVELS = 8
"""With fewer, as in a mask, one step is no rounding error."""


class Noise(NamedTuple):
    """What was measured for each element of an output."""

    errors: torch.Tensor
    jumps: torch.Tensor
    """Under the least change of the inputs, as of a value on a quantiser's threshold."""


@dataclass(frozen=True)
class Tolerance:
    """For an output of unknown make. It may hold outliers, and what is expected has rounding errors too."""

    rtol: float | None = None
    atol: float | None = None
    noise: Noise | None = None
    """Of what is expected."""
    own_noise: Noise | None = None
    most_relative: float = 0.0
    """Of the largest value nearby."""
    most_absolute: float = 0.0
    """Whatever was measured, rounding explains no more than these two together."""
    additions: int = 1
    """How many atomics may have added to each element."""


def relative_of(dtype: torch.dtype) -> float:
    return RELATIVE.get(dtype) or 2 * torch.finfo(dtype).eps


def mismatch(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance | None = None) -> str | None:
    """Describe the first element that is out of tolerance, if any.

    Without a `tolerance`, `expected` is a float64 reference on our own inputs, and integers must be equal.
    """
    expected = expected.reshape(actual.shape)
    if not actual.is_floating_point():
        if tolerance is None:
            return describe(actual != expected, actual, expected)
        # A user's integers may be token ids, and a message reaches the database and its readers.
        return _count(_wrong_integers(actual, expected, tolerance))
    limits, relative = torch.finfo(actual.dtype), relative_of(actual.dtype)
    floor = limits.smallest_normal * limits.eps
    if tolerance is None:
        floor += _OF_TYPICAL_VALUE * _root_mean_square(expected)
        rtol = relative
    else:
        relative = max(relative, relative_of(expected.dtype) if expected.is_floating_point() else 0)
        rtol = relative if tolerance.rtol is None else tolerance.rtol
        floor = floor if tolerance.atol is None else tolerance.atol
    if _all_close(actual, expected, rtol, floor):
        return None
    pieces = zip(*(_pieces(one) for one in (actual, expected)), strict=True)
    wrong = torch.cat([_far(ours, theirs, rtol, floor) for ours, theirs in pieces])
    if tolerance is not None and tolerance.atol is None:
        _excuse_rounding(wrong, actual, expected, rtol, min(1, rtol / relative), tolerance)
    return describe(wrong.view(actual.shape), actual, expected)


def describe(wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if not (counted := _count(wrong)):
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    return f"{counted} it is {actual[index].item():.6g}, not {expected[index].item():.6g}"


def _count(wrong: torch.Tensor) -> str | None:
    if not wrong.any():
        return None
    return f"{int(wrong.sum())} of {wrong.numel()} values differ; at {wrong.nonzero()[0].tolist()}"


def _pieces(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.split(tensor.reshape(-1), _PIECE)


def _root_mean_square(values: torch.Tensor) -> float:
    if not math.isfinite(norm := float(torch.linalg.vector_norm(values))):
        norm = float(torch.linalg.vector_norm(values.nan_to_num(0.0, 0.0, 0.0)))
    return norm / math.sqrt(values.numel() or 1)


def _all_close(actual: torch.Tensor, expected: torch.Tensor, relative: float, floor: float) -> bool:
    """The usual case, in few passes over pieces that stay in the processor's cache. An infinity gives NaN."""
    for ours, theirs in zip(_pieces(actual), _pieces(expected), strict=True):
        theirs = theirs.double()
        excess = ours.to(torch.float64, copy=True).sub_(theirs).abs_().sub_(theirs.abs(), alpha=relative)
        if excess.numel() and not excess.max() <= floor:
            return False
    return True


def _far(actual: torch.Tensor, expected: torch.Tensor, relative: float, floor: float) -> torch.Tensor:
    ours = actual.double()
    overflowed = ours.isinf() & (ours == expected.to(actual.dtype).double())
    return ~(torch.isclose(ours, expected.double(), relative, floor, equal_nan=True) | overflowed)


def _excuse_rounding(
    wrong: torch.Tensor,
    actual: torch.Tensor,
    expected: torch.Tensor,
    rtol: float,
    strictness: float,
    tolerance: Tolerance,
) -> None:
    """Clears the elements of `wrong` that rounding explains. A user's strict `rtol` shrinks what does."""
    zeros = torch.zeros(()).expand(len(wrong))
    drift = min(torch.finfo(actual.dtype).eps / 2 * math.sqrt(tolerance.additions - 1), _MOST_DRIFT)
    noises = (
        *(tolerance.noise or (zeros, zeros)),
        tolerance.own_noise.errors if tolerance.own_noise else zeros,
    )
    for far, *parts in zip(*map(_pieces, (wrong, actual, expected, *noises)), strict=True):
        if not far.any():
            continue
        ours, theirs, errors, jumps, own_errors = (one.double() for one in parts)
        gap, size = (ours - theirs).abs(), theirs.abs()
        # What both agree on, such as a mask's -1e9 or padding's 0, says nothing of how the rest is rounded.
        among = gap > 0
        typical, both = _nearby(size, among), errors + own_errors
        # A long sum errs by its partial sums, of which its own element is a poor sample.
        around = 3 * _nearby(both, among) if tolerance.additions == 1 else 2 * _largest_nearby(both, among)
        most = tolerance.most_relative * _largest_nearby(size, among) + tolerance.most_absolute
        measured = torch.maximum(torch.minimum(2 * both + around, most), 1.25 * jumps)
        allowed = _OF_TYPICAL_VALUE * typical + torch.maximum(measured, drift * size)
        far &= ~(gap.isfinite() & (gap <= rtol * size + strictness * allowed))


def _nearby(values: torch.Tensor, among: torch.Tensor) -> torch.Tensor:
    """The median around each element, which outliers do not move."""
    medians = _neighbourhoods(values.where(among, math.nan), math.nan).nanmedian(1).values
    return medians.nan_to_num(0.0, 0.0).repeat_interleave(_NEARBY)[: len(values)]


def _largest_nearby(values: torch.Tensor, among: torch.Tensor) -> torch.Tensor:
    largest = _neighbourhoods(values.where(among, 0).nan_to_num(0.0, 0.0), 0).amax(1)
    return largest.repeat_interleave(_NEARBY)[: len(values)]


def _neighbourhoods(values: torch.Tensor, padding: float) -> torch.Tensor:
    return torch.nn.functional.pad(values, (0, -len(values) % _NEARBY), value=padding).view(-1, _NEARBY)


def _wrong_integers(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    gap = (actual.long() - expected.long()).abs()
    if tolerance.atol is not None:
        return (actual != expected) & ~((gap >= 0) & (gap <= tolerance.atol))
    wrong = actual != expected
    if tolerance.noise is not None:
        wrong &= ~((gap > 0) & (gap <= tolerance.noise.jumps.reshape(gap.shape)))
    is_quantised = (
        actual.dtype in (torch.int8, torch.uint8)
        and 0 < int(wrong.sum()) <= math.ceil(_ROUNDED_APART * wrong.numel())
        and len(torch.unique(expected)) >= _QUANTISED_LEVELS
        # Rounding parts values here and there, and a fault parts whole rows.
        and _neighbourhoods(wrong.reshape(-1), False).sum(1).max() < _NEARBY // 2
    )
    return wrong & (gap > 1) if is_quantised else wrong
