"""The output check that a config must pass before it can win."""

import math
from collections.abc import Iterator

import torch

from ..core.chips import Chip
from ..core.config import Config
from ..core.workload import Workload
from .operator import load_operator
from .tensors import TORCH_DTYPES, Tensors, TensorSpec

CHUNK_ELEMENTS = 1 << 22
# Each round has new inputs and another poison, which catches stores that are only sometimes lost.
_POISON_BYTES = (0xFF, 0x7F)
# A multiple of every chip's alignment, so that a guarded tensor compiles like a fresh one.
_GUARD_BYTES = 512


def verify(workload: Workload, config: Config, chip: Chip, device: str) -> str | None:
    """Run the config on fresh inputs and poisoned outputs, and say what was wrong, if anything."""
    operator = load_operator(workload.op)
    plan = operator.plan(workload, config, chip)
    for seed, poison in enumerate(_POISON_BYTES):
        inputs = operator.make_inputs(workload, seed)
        tensors = {name: tensor.to(device, copy=True) for name, tensor in inputs.items()}
        guards = {}
        for name, spec in {**plan.outputs, **plan.workspaces}.items():
            tensors[name], guards[name] = _poisoned(spec, poison, device)
        plan.run(tensors)
        for name, margins in guards.items():
            if any((margin.cpu() != poison).any() for margin in margins):
                return f"{name}: the kernel wrote outside it"
        for name, original in inputs.items():
            if not torch.equal(_bytes(tensors[name].cpu()), _bytes(original)):
                return f"{name}: the kernel changed this input"
        if problem := compare_outputs(workload, inputs, {name: tensors[name].cpu() for name in plan.outputs}):
            return problem
    return None


def compare_outputs(workload: Workload, inputs: Tensors, outputs: Tensors) -> str | None:
    """Compare CPU outputs with the reference, in chunks of rows so that float64 copies stay small."""
    operator = load_operator(workload.op)
    input_specs, output_specs = operator.inputs(workload), operator.outputs(workload)
    reduced = [name for name, spec in output_specs.items() if spec.row_axis is None]
    parts: list[Tensors] = []
    for rows in _chunks(workload.rows, max(math.prod(spec.shape) for spec in input_specs.values())):
        chunk = {name: _widened(spec.rows_of(inputs[name], rows)) for name, spec in input_specs.items()}
        expected = operator.reference(workload, chunk, rows)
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


def _chunks(rows: int, elements: int) -> Iterator[range]:
    step = max(1, CHUNK_ELEMENTS * rows // elements)
    return (range(start, min(start + step, rows)) for start in range(0, rows, step))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _bytes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def _poisoned(spec: TensorSpec, poison: int, device: str) -> tuple[torch.Tensor, tuple[torch.Tensor, ...]]:
    """A tensor and the margins around it. All-ones bytes are NaN in every float type."""
    block = torch.full((spec.nbytes + 2 * _GUARD_BYTES,), poison, dtype=torch.uint8, device=device)
    tensor = block[_GUARD_BYTES:-_GUARD_BYTES].view(TORCH_DTYPES[spec.dtype]).view(spec.shape)
    return tensor, (block[:_GUARD_BYTES], block[-_GUARD_BYTES:])
