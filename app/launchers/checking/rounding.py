"""Measuring the rounding errors of a decorated function, which tell how far a right config may differ."""

import math
from collections.abc import Callable, Iterable

import torch

from ...checks.compare import Noise, Tolerance, relative_of
from .effects import Key, Outputs
from .inputs import HALVES, Inputs

_FINE_STEP = 2**-16
_OF_THE_INPUTS = 1e-3
"""The most that is left of a sum whose terms cancel."""
_FEWEST_ROUNDINGS, _MOST_ROUNDINGS = 16, 1024
_SAMPLES = 4096

Noises = dict[Key, Noise]


def noise_of(run: Callable[[Inputs], Outputs], inputs: Inputs, found: Outputs) -> Noises:
    """The error in each element of what `run` has `found`. It gives no outputs for inputs that it refuses.

    Inputs that are nudged up and down round anew, while what the nudge itself changes cancels. That needs
    no device to reorder anything. A run on fp32 copies also shows errors that all lean one way.
    """
    halves = [one for one in _dtypes(inputs, found.values()) if one in HALVES]
    step = max((0.75 * torch.finfo(one).eps for one in halves), default=_FINE_STEP)
    up, down = map(run, inputs.nudged(step))
    exact = run(widened) if (widened := inputs.widened()) else {}
    noise = {}
    for key, tensor in found.items():
        values = _numbers(tensor)
        jumps = _size(_move(up.get(key), values) + _move(down.get(key), values))
        noise[key] = Noise(torch.maximum(jumps, _size(_move(exact.get(key), values))), jumps)
    return noise


def tolerance_for(output: torch.Tensor, inputs: Inputs, atomic_programs: int) -> Tolerance:
    """With the most that rounding can explain, since a chaotic function measures far more."""
    if not output.is_floating_point():
        return Tolerance()
    floats = inputs.floats().values()
    # An output that is as large as the inputs is no long sum, whatever else the kernel adds up.
    terms = max(map(len, floats), default=0) // output.numel()
    additions = max(1, min(atomic_programs, terms))
    roundings = min(max(additions, _FEWEST_ROUNDINGS), _MOST_ROUNDINGS)
    relative = max(map(relative_of, _dtypes(inputs, [output]))) * math.sqrt(roundings)
    samples = (one[:: max(1, len(one) // _SAMPLES)].float().abs().nan_to_num(0.0, 0.0) for one in floats)
    typical = max((float(one.median()) for one in samples), default=0.0)
    # Terms that cancel in the end make partial sums of about the root of their count.
    absolute = typical * max(_OF_THE_INPUTS, relative * math.sqrt(terms) if additions > 1 else 0)
    return Tolerance(most_relative=relative, most_absolute=absolute, additions=additions)


def _dtypes(inputs: Inputs, outputs: Iterable[torch.Tensor]) -> set[torch.dtype]:
    return {one.dtype for one in (*inputs.floats().values(), *outputs) if one.is_floating_point()}


def _numbers(tensor: torch.Tensor) -> torch.Tensor:
    is_short = tensor.element_size() < 4 or tensor.dtype == torch.float32
    return tensor.reshape(-1).to(torch.float32 if is_short else torch.float64)


def _move(other: torch.Tensor | None, values: torch.Tensor) -> torch.Tensor:
    if other is None or other.numel() != len(values):
        return torch.full_like(values, math.nan)
    return _numbers(other) - values


def _size(errors: torch.Tensor) -> torch.Tensor:
    """Where nothing could be measured, nothing is granted."""
    return errors.abs_().nan_to_num_(0.0, 0.0)
