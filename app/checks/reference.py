"""Checks a config's outputs against its operator's float64 reference."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import torch

from ..core.chips import Chip
from ..core.config import Config
from ..core.workload import Workload
from ..operators.plan import Plan
from ..operators.tensors import TORCH_DTYPES, Tensors, TensorSpec
from .guards import POISON_BYTES, Margins, guarded, is_overrun

CHUNK_ELEMENTS = 1 << 22


class HasReference(Protocol):
    """The part of `kernels.operator.Operator` that the check reads."""

    def inputs(self, workload: Workload) -> dict[str, TensorSpec]: ...
    def outputs(self, workload: Workload) -> dict[str, TensorSpec]: ...
    def plan(self, workload: Workload, config: Config, chip: Chip) -> Plan: ...
    def make_inputs(self, workload: Workload, seed: int) -> Tensors: ...
    def reference(self, workload: Workload, inputs: Tensors, rows: range) -> Tensors: ...
    def merge(self, workload: Workload, chunks: list[Tensors]) -> Tensors: ...
    def mismatch(
        self, workload: Workload, name: str, actual: torch.Tensor, expected: Tensors
    ) -> str | None: ...


class Reference:
    """A workload's test inputs and float64 results. Up to `room` bytes of them are made only once."""

    def __init__(self, operator: HasReference, workload: Workload, room: int = 0) -> None:
        self._workload = workload
        self._operator = operator
        self._room = room
        self._kept: dict[object, Tensors] = {}

    def inputs(self, seed: int) -> Tensors:
        """On the CPU. They are shared, so copy them before a kernel sees them."""
        return self._remembered(seed, partial(self._operator.make_inputs, self._workload, seed))

    def verify(self, config: Config, chip: Chip, device: str) -> str | None:
        """Run the config on fresh inputs and poisoned outputs, and say what was wrong, if anything."""
        plan = self._operator.plan(self._workload, config, chip)
        for seed, poison in enumerate(POISON_BYTES):
            inputs = self.inputs(seed)
            tensors = {name: tensor.to(device, copy=True) for name, tensor in inputs.items()}
            guards = {}
            for name, spec in {**plan.outputs, **plan.workspaces}.items():
                tensors[name], guards[name] = _poisoned(spec, poison, device)
            plan.run(tensors)
            for name, margins in guards.items():
                if is_overrun(margins, poison):
                    return f"{name}: the kernel wrote outside it"
            for name, original in inputs.items():
                if not torch.equal(_bytes(tensors[name].cpu()), _bytes(original)):
                    return f"{name}: the kernel changed this input"
            if problem := self.compare(inputs, {name: tensors[name].cpu() for name in plan.outputs}, seed):
                return problem
        return None

    def compare(self, inputs: Tensors, outputs: Tensors, seed: int) -> str | None:
        """In chunks of rows, so that float64 copies stay small. `seed` names the inputs."""
        workload, operator = self._workload, self._operator
        output_specs = operator.outputs(workload)
        reduced = [name for name, spec in output_specs.items() if spec.row_axis is None]
        parts: list[Tensors] = []
        largest = max(math.prod(spec.shape) for spec in operator.inputs(workload).values())
        for rows in _chunks(workload.rows, largest):
            expected = self._remembered((seed, rows), partial(self._expected, inputs, rows))
            parts.append({name: expected[name] for name in reduced})
            for name, spec in output_specs.items():
                if name not in reduced and (
                    problem := operator.mismatch(workload, name, spec.rows_of(outputs[name], rows), expected)
                ):
                    return f"{name}, rows {rows.start} to {rows.stop - 1}: {problem}"
        totals = operator.merge(workload, parts)
        for name in reduced:
            if problem := operator.mismatch(workload, name, outputs[name], totals):
                return f"{name}: {problem}"
        return None

    def _expected(self, inputs: Tensors, rows: range) -> Tensors:
        specs = self._operator.inputs(self._workload)
        chunk = {name: _widened(spec.rows_of(inputs[name], rows)) for name, spec in specs.items()}
        return self._operator.reference(self._workload, chunk, rows)

    def _remembered(self, key: object, make: Callable[[], Tensors]) -> Tensors:
        # Nothing is evicted: every check reads all of it in order, so a newer part is worth no more.
        if key in self._kept:
            return self._kept[key]
        tensors = make()
        if (size := sum(one.untyped_storage().nbytes() for one in tensors.values())) <= self._room:
            self._room -= size
            self._kept[key] = tensors
        return tensors


def _chunks(rows: int, elements: int) -> Iterator[range]:
    step = max(1, CHUNK_ELEMENTS * rows // elements)
    return (range(start, min(start + step, rows)) for start in range(0, rows, step))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def _poisoned(spec: TensorSpec, poison: int, device: str) -> tuple[torch.Tensor, Margins]:
    block, margins = guarded(spec.nbytes, poison, device)
    return block.view(TORCH_DTYPES[spec.dtype]).view(spec.shape), margins
