"""What one run of a decorated function left behind."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...checks.guards import Margins, guarded, is_overrun
from ...checks.watch import Fault, watching
from ..decorated import Arguments
from ..recording import RecordedLaunch, recording
from .inputs import Inputs

INTERPRETER = "cpu"
"""The device under the stand-in."""

_ALLOCATING = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}
_ZEROING = {torch.zeros, torch.zeros_like, torch.Tensor.new_zeros}

Key = tuple[str, int]
"""Either "result" and its number, or "storage" and its place."""
Outputs = dict[Key, torch.Tensor]


@dataclass
class Effects:
    results: list[torch.Tensor]
    """Every tensor that was returned, on the CPU."""
    changed: dict[int, torch.Tensor]
    """The arguments' storages that the run changed, each as elements of its tensor's dtype."""
    overrun: bool = False
    atomic_programs: int = 0
    """Of the launches that use atomics. A sum may be rounded once for each."""
    faults: list[Fault] = field(default_factory=list)
    """Only the interpreter sees them."""

    @property
    def outputs(self) -> Outputs:
        results = {("result", number): one for number, one in enumerate(self.results, 1)}
        return results | {("storage", place): one for place, one in sorted(self.changed.items())}

    def stray_write(self) -> str | None:
        for fault in self.faults:
            if fault.kind == "out_of_bounds" and fault.access != "reads":
                return str(fault)
        return "a kernel wrote outside its tensors" if self.overrun else None

    def harm(self, allowed: list[Fault]) -> str | None:
        """A stray write, or a kind of fault that is not among those `allowed` on its tensor."""
        known = {(one.kind, one.tensor) for one in allowed}
        new = (str(one) for one in self.faults if (one.kind, one.tensor) not in known)
        return self.stray_write() or next(new, None)

    def has_nan(self, poison: int) -> bool:
        return any((one.float().isnan() & written(one, poison)).any() for one in self.outputs.values())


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


def run_once(call: Callable[[Arguments], object], inputs: Inputs, device: str) -> Effects:
    """On guarded copies of the storages."""
    poisoning, storages = _Poisoning(inputs.poison), inputs.storages
    blocks: dict[int, torch.Tensor] = {}
    launches: list[RecordedLaunch] = []

    def copied(place: int, on_host: bool) -> torch.Tensor:
        block = poisoning.block(len(storages[place]), "cpu" if on_host else device)
        blocks[place] = block.copy_(storages[place])
        return block

    unwatched: list[Fault] = []
    with watching() if device == INTERPRETER else nullcontext(unwatched) as faults:
        arguments = inputs.example.arguments(copied, device)
        torch.manual_seed(inputs.poison)
        with recording(launches.append, run=True), poisoning:
            returned = call(arguments)
    results = [tensor.detach().to("cpu", copy=True) for tensor in _tensors_in(returned)]
    after = {place: block.to("cpu", copy=True) for place, block in blocks.items()}
    changed = {
        place: inputs.elements(place, block)
        for place, block in after.items()
        if not torch.equal(block, storages[place])
    }
    overrun = any(is_overrun(margins, inputs.poison) for margins in poisoning.margins)
    atomic_programs = sum(one.request.grid for one in launches if one.request.uses_atomics)
    return Effects(results, changed, overrun, atomic_programs, faults)


def written(tensor: torch.Tensor, poison: int) -> torch.Tensor:
    """Which elements no longer hold the poison."""
    flat = tensor.contiguous().view(-1)
    return (flat.view(torch.uint8).view(len(flat), tensor.element_size()) != poison).any(1).view(tensor.shape)


def are_identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Bit for bit, so that NaN equals itself."""
    ours, theirs = (one.contiguous().view(-1).view(torch.uint8) for one in (first, second))
    return first.dtype == second.dtype and torch.equal(ours, theirs)


def _tensors_in(value: object) -> Iterator[torch.Tensor]:
    """Other results, such as a block size, may follow the config."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)
    elif is_dataclass(value):
        yield from _tensors_in([getattr(value, one.name, None) for one in fields(value)])
