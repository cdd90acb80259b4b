"""What one run of a decorated function left behind, and how two such runs differ."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..checks.compare import Tolerance, mismatch, relative_of
from ..checks.guards import Margins, guarded, is_overrun
from .decorated import Arguments
from .examples import Example, torch_dtype
from .recording import recording

_ALLOCATING = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}
_ZEROING = {torch.zeros, torch.zeros_like, torch.Tensor.new_zeros}
_ATOMICS_SLACK = 8
"""Atomic sums round in the order of arrival, once for each program."""
_ROUNDED_APART = 0.01
"""The share of quantised values that may be one step off."""


@dataclass
class Effects:
    results: list[torch.Tensor]
    """Every tensor that was returned, on the CPU."""
    changed: dict[int, torch.Tensor]
    """The arguments' storages that the run changed, each as elements of its tensor's dtype."""
    overrun: bool = False
    uses_atomics: bool = False


class _Poisoning(TorchFunctionMode):
    """A launcher's fresh tensors could still hold an earlier config's right results."""

    def __init__(self, poison: int) -> None:
        super().__init__()
        self.poison = poison
        self.margins: list[Margins] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = function(*args, **(kwargs or {}))
        is_new = function in _ALLOCATING or function in _ZEROING
        if not is_new or "out" in (kwargs or {}) or made.is_meta or not made.numel() or made.requires_grad:
            return made
        extent = 1 + sum((size - 1) * stride for size, stride in zip(made.shape, made.stride(), strict=True))
        block = self.block(extent * made.element_size(), made.device)
        if function in _ZEROING:
            block.zero_()
        # Detached, or autograd would take it for a view and forbid changing it in place.
        return block.view(made.dtype).as_strided(made.shape, made.stride()).detach()

    def block(self, size: int, device: torch.device | str) -> torch.Tensor:
        block, margins = guarded(size, self.poison, device)
        self.margins.append(margins)
        return block


def run_once(
    call: Callable[[Arguments], object],
    example: Example,
    storages: Mapping[int, torch.Tensor],
    poison: int,
    device: str,
) -> Effects:
    """On guarded copies of the storages."""
    poisoning, blocks = _Poisoning(poison), {}

    def copied(place: int, on_host: bool) -> torch.Tensor:
        blocks[place] = poisoning.block(len(storages[place]), "cpu" if on_host else device).copy_(
            storages[place]
        )
        return blocks[place]

    arguments, atomics = example.arguments(copied, device), []
    torch.manual_seed(poison)
    with recording(lambda launch: atomics.append(launch.request.uses_atomics), run=True), poisoning:
        returned = call(arguments)
    results = [tensor.detach().to("cpu", copy=True) for tensor in _tensors_in(returned)]
    after = {place: block.to("cpu", copy=True) for place, block in blocks.items()}
    changed = {
        place: elements_of(example, place, block)
        for place, block in after.items()
        if not torch.equal(block, storages[place])
    }
    overrun = any(is_overrun(margins, poison) for margins in poisoning.margins)
    return Effects(results, changed, overrun, any(atomics))


def elements_of(example: Example, place: int, block: torch.Tensor) -> torch.Tensor:
    dtype = torch_dtype(example.first_views[place]["tensor"])
    return block[: len(block) - len(block) % dtype.itemsize].view(dtype)


def written(tensor: torch.Tensor, poison: int) -> torch.Tensor:
    """Which elements no longer hold the poison."""
    flat = tensor.contiguous().view(-1)
    return (flat.view(torch.uint8).view(len(flat), tensor.element_size()) != poison).any(1).view(tensor.shape)


def tolerance_for(
    dtypes: tuple[torch.dtype, ...], rtol: float | None, atol: float | None, uses_atomics: bool
) -> Tolerance:
    steps = (relative_of(dtype) for dtype in dtypes if dtype.is_floating_point)
    relative = (_ATOMICS_SLACK if uses_atomics else 1) * max(steps, default=0)
    return Tolerance(relative if rtol is None else rtol, atol, relative, _ROUNDED_APART)


def difference(actual: torch.Tensor, expected: torch.Tensor, poison: int, tolerance: Tolerance) -> str | None:
    """Elements that the expected run left unwritten may hold anything."""
    if actual.numel() != expected.numel():
        return f"its shape is {list(actual.shape)}, not {list(expected.shape)}"
    expected = expected.reshape(actual.shape)
    if actual.dtype == expected.dtype and torch.equal(actual, expected):
        return None
    judged = written(expected, poison)
    actual, expected = (torch.where(judged, one, one.new_zeros(())) for one in (actual, expected))
    return mismatch(actual, expected.double() if expected.is_floating_point() else expected, tolerance)


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Other results, such as a block size, may follow the config."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)
    elif is_dataclass(value):
        yield from _tensors_in([getattr(value, one.name, None) for one in fields(value)])
