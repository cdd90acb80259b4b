"""Runs a decorated function once on poisoned memory, and collects what it returned and changed."""

import numbers
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...checks.guards import Margins, guarded, is_overrun
from ...checks.watch import Fault, watching
from ...core.calls import extent_of
from ...operators.request import KernelRequest, Pointer
from ..calls.kinds import is_plain
from ..decorated import Arguments
from ..recording import RecordedLaunch, recording
from .inputs import Inputs
from .outside import OutsideTensors
from .stored import Stored

INTERPRETER = "cpu"
"""The device under the stand-in."""

# By name, since the stand-in replaces these functions, before or after this module is imported.
_ALLOCATING = {"empty", "empty_like", "empty_strided", "new_empty"}
_ZEROING = {"zeros", "zeros_like", "new_zeros"}
_READING = {"item", "tolist", "numpy", "__array__", "__bool__", "__float__", "__index__", "__int__"}

Key = tuple[str, int]
"""A "result", "number", "outside" or "ctx.eps" and its position, or a "storage" and its place."""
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
    launches: list[list[int]] = field(default_factory=list)
    """The grid and the whole numbers of each."""
    others: Outputs = field(default_factory=dict)
    """The numbers that were returned, what was stored, and the changed storages that are no argument's."""
    settings: Outputs = field(default_factory=dict)
    """The numbers that may follow the config, as a block size does."""
    words: dict[Key, str] = field(default_factory=dict)
    """The other plain values that were returned or stored."""
    pointers: dict[str, int] = field(default_factory=dict)
    """The bytes of the kernels' tensors, by "kernel parameter"."""

    @property
    def outputs(self) -> Outputs:
        results = {("result", number): one for number, one in enumerate(self.results, 1)}
        storages = {("storage", place): one for place, one in sorted(self.changed.items())}
        return results | storages | self.others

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
        self.has_read = False
        """Whether any tensor's values have reached Python."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        self.has_read |= name in _READING
        is_new = name in _ALLOCATING or name in _ZEROING
        if not is_new or "out" in (kwargs or {}) or made.is_meta or not made.numel() or made.requires_grad:
            return made
        block = self.block(extent_of(made.shape, made.stride()) * made.element_size(), made.device)
        if name in _ZEROING:
            block.zero_()
        # Detached, or autograd would take it for a view and forbid changing it in place.
        return block.view(made.dtype).as_strided(made.shape, made.stride()).detach()

    def block(self, size: int, device: torch.device | str) -> torch.Tensor:
        block, margins = guarded(size, self.poison, device)
        self.margins.append(margins)
        return block


def run_once(
    call: Callable[[Arguments], object], inputs: Inputs, device: str, knobs: Collection[object] = ()
) -> Effects:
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
        with closing(OutsideTensors(blocks.values())) as outside:
            # The last mode acts first, so it sees each guarded block as a result.
            with recording(launches.append, run=True), poisoning, outside:
                made = call(arguments)
            stored = made.values if isinstance(made, Stored) else {}
            returned = list(_leaves_of(made.returned if isinstance(made, Stored) else made))
            kept = {(path, at): one for path in stored for at, one in enumerate(_leaves_of(stored[path]), 1)}
            results = [one.detach().to("cpu", copy=True) for one in returned if isinstance(one, torch.Tensor)]
            others: Outputs = {("outside", at): one for at, one in enumerate(outside.changed(), 1)}
            for key, one in kept.items():
                if isinstance(one, torch.Tensor):
                    others[key] = one.detach().to("cpu", copy=True)
    after = {place: block.to("cpu", copy=True) for place, block in blocks.items()}
    changed = {
        place: inputs.elements(place, block)
        for place, block in after.items()
        if not torch.equal(block, storages[place])
    }
    overrun = any(is_overrun(margins, inputs.poison) for margins in poisoning.margins)
    requests = [one.request for one in launches if not one.is_trial]
    atomic_programs = sum(one.request.grid for one in launches if one.request.uses_atomics)
    chosen = [*knobs, *(value for one in requests for value in _settings_of(one))]
    settings: Outputs = {}
    words = {}
    for key, one in ({("number", at): one for at, one in enumerate(returned, 1)} | kept).items():
        if isinstance(one, numbers.Real):
            is_setting = not poisoning.has_read or (isinstance(one, numbers.Integral) and one in chosen)
            (settings if is_setting else others)[key] = _as_tensor(one)
        elif is_plain(one):
            words[key] = repr(one)
    sizes = [[*one.axes, *(size for size in one.arguments.values() if type(size) is int)] for one in requests]
    given = ((f"{one.name} {name}", value) for one in requests for name, value in one.arguments.items())
    pointers = {name: value.nbytes for name, value in given if isinstance(value, Pointer)}
    return Effects(
        results, changed, overrun, atomic_programs, faults, sizes, others, settings, words, pointers
    )


def written(tensor: torch.Tensor, poison: int) -> torch.Tensor:
    """Which elements no longer hold the poison."""
    flat = tensor.contiguous().view(-1)
    return (flat.view(torch.uint8).view(len(flat), tensor.element_size()) != poison).any(1).view(tensor.shape)


def are_identical(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Bit for bit, so that NaN equals itself."""
    ours, theirs = (one.contiguous().view(-1).view(torch.uint8) for one in (first, second))
    return first.dtype == second.dtype and torch.equal(ours, theirs)


def _leaves_of(value: object) -> Iterator[object]:
    if isinstance(value, tuple | list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves_of(item)
    elif is_dataclass(value):
        yield from _leaves_of([getattr(value, one.name, None) for one in fields(value)])
    else:
        yield value


def _settings_of(request: KernelRequest) -> list[object]:
    constants = (request.arguments.get(name) for name in request.constexprs)
    return [request.grid, *request.axes, *request.options.values(), *constants]


def _as_tensor(number: Any) -> torch.Tensor:
    is_whole = isinstance(number, numbers.Integral) and abs(int(number)) < 2**63
    return torch.tensor([int(number)]) if is_whole else torch.tensor([float(number)], dtype=torch.float64)
