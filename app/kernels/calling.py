"""The way from a public function to its launches."""

from collections.abc import Mapping
from functools import lru_cache

import torch

from ..core.catalogue import find_spec
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import InputError
from ..core.values import Value
from ..core.workload import Workload
from .devices import chip_of
from .operator import Plan, load_operator

_REMEMBERED_SHAPES = 8192


@lru_cache(_REMEMBERED_SHAPES, typed=True)
def workload_of(op: str, dtype: str, rows: int, width: int, **attrs: Value) -> Workload:
    """The workload of a call, which unlike a tuned one may have no rows."""
    return Workload.create(op, dtype, (rows or _some_rows(op, attrs), width), attrs).with_rows(rows)


def _some_rows(op: str, attrs: Mapping[str, Value]) -> int:
    return int(attrs.get(find_spec(op).row_multiple or "", 1))


def call(
    workload: Workload,
    inputs: Mapping[str, torch.Tensor | None],
    config: Config | None = None,
    **scalars: float,
) -> dict[str, torch.Tensor]:
    """Run an operator on inputs in its flat shapes, and return its outputs by name."""
    tensors = {name: tensor for name, tensor in inputs.items() if tensor is not None}
    device = _common_device(tensors)
    if not workload.rows:
        return load_operator(workload.op).empty_outputs(workload, device)
    plan = _plan(workload, config, chip_of(device))
    results = plan.allocate(device)
    if device.type == "cpu" or torch.get_device_module(device).current_device() == device.index:
        plan.run(tensors | results, **scalars)
    else:
        with torch.get_device_module(device).device(device):
            plan.run(tensors | results, **scalars)
    return {name: results[name] for name in plan.outputs}


@lru_cache(_REMEMBERED_SHAPES)
def _plan(workload: Workload, config: Config | None, chip: Chip) -> Plan:
    operator = load_operator(workload.op)
    return operator.plan(workload, config or operator.default(workload, chip), chip)


def _common_device(tensors: Mapping[str, torch.Tensor]) -> torch.device:
    (first, leader), *others = tensors.items()
    device = leader.device
    for name, tensor in others:
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}, but {first} is on {device}")
    return device
