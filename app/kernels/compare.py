"""How close an output must be to the float64 reference."""

import torch

# Two steps of a 16-bit type, since the interpreter truncates to bf16 where devices round.
_RELATIVE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 1e-4}
# Cancellation in fp32 errs in proportion to the values around, not to the result.
_OF_TYPICAL_VALUE = 1e-4


def mismatch(actual: torch.Tensor, expected: torch.Tensor, slack: float = 1.0) -> str | None:
    """Describe the first element that is out of tolerance, if any. Integers must be equal."""
    expected = expected.reshape(actual.shape)
    if not actual.is_floating_point():
        return describe(actual != expected, actual, expected)
    finite = expected.nan_to_num(0.0, 0.0, 0.0)
    limits = torch.finfo(actual.dtype)
    floor = _OF_TYPICAL_VALUE * float(finite.square().mean().sqrt()) + limits.smallest_normal * limits.eps
    close = torch.isclose(
        actual.double(), expected.double(), slack * _RELATIVE[actual.dtype], slack * floor, equal_nan=True
    )
    overflowed = actual.isinf() & (actual == expected.to(actual.dtype))
    return describe(~(close | overflowed), actual, expected)


def describe(wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if not wrong.any():
        return None
    index = tuple(wrong.nonzero()[0].tolist())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} values differ; "
        f"at {list(index)} it is {actual[index].item():.6g}, not {expected[index].item():.6g}"
    )
