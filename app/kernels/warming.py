"""Compiling a choice ahead of its first call, with no launch and no device memory."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch

from ..core.catalogue import find_spec
from ..core.chips import Chip, npu_chip
from ..core.errors import InputError
from ..operators.plan import Plan
from ..runtime import Choice
from .calling import served_plan, with_default
from .devices import chip_of, current_device

Device = torch.device | str | None


def chip_in_use(device: Device) -> str:
    return chip_of(current_device(device)).name


def compiler_for(chip_name: str, device: Device) -> Callable[[Choice], None] | None:
    """None if there is no such chip here to compile for."""
    place = current_device(device)
    if place.type == "cpu":
        return None if chip_name.startswith("NVIDIA") else partial(_compile, npu_chip(chip_name), place)
    chip = chip_of(place)
    if chip.name != chip_name:
        raise InputError(f"the dispatcher is for {chip_name}, but {place} is {chip.name}")
    return partial(_compile, chip, place)


def _compile(chip: Chip, device: torch.device, choice: Choice) -> None:
    if find_spec(choice.workload.op).decorated:
        return  # Only a call of it tells what it launches. A capture runs what earlier calls compiled.
    if choice.config is None:
        with_default(choice.workload, chip, partial(_compile_plan, device))
    else:
        _compile_plan(device, served_plan(choice.workload, choice.config, chip))


def _compile_plan(device: torch.device, plan: Plan) -> None:
    tensors = {name: spec.empty("meta") for name, spec in plan.tensors.items()}
    with nullcontext() if device.type == "cpu" else torch.get_device_module(device).device(device):
        for launch in plan.launches:
            if not launch.interpreted and device.type != "cpu":
                arguments = launch.bind(tensors, plan.scalars)
                compiled = launch.kernel.run(*arguments, grid=(launch.grid,), warmup=True, **launch.options)
                # Indexing builds the launcher and loads the binary, which a capture could not do.
                compiled[launch.grid, 1, 1]
