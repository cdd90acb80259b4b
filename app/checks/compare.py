"""How close an output must be to the float64 reference."""

import math

import torch

# Two steps of a 16-bit type, since the interpreter truncates to bf16 where devices round.
RELATIVE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 1e-4}
# Cancellation in fp32 errs in proportion to the values around, not to the result.
_OF_TYPICAL_VALUE = 1e-4
_PIECE = 1 << 14
"""Too few elements for PyTorch to share among threads, which stall each other on a busy host."""


def mismatch(actual: torch.Tensor, expected: torch.Tensor, slack: float = 1.0) -> str | None:
    """Describe the first element that is out of tolerance, if any. Integers must be equal."""
    expected = expected.reshape(actual.shape)
    if not actual.is_floating_point():
        return describe(actual != expected, actual, expected)
    limits = torch.finfo(actual.dtype)
    norm = float(torch.linalg.vector_norm(expected))
    if not (all_finite := math.isfinite(norm)):
        norm = float(torch.linalg.vector_norm(expected.nan_to_num(0.0, 0.0, 0.0)))
    typical = norm / math.sqrt(expected.numel() or 1)
    floor = slack * (_OF_TYPICAL_VALUE * typical + limits.smallest_normal * limits.eps)
    relative = slack * RELATIVE[actual.dtype]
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
