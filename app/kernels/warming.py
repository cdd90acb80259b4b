"""Compiling a choice ahead of its first call, with no launch and no device memory."""

from collections.abc import Callable
from functools import partial

import torch

from ..core.chips import Chip, npu_chip
from ..core.errors import InputError
from ..operators.protocol import tunable_of
from ..runtime import Choice
from .devices import chip_of, current_device

Device = torch.device | str | None


def chip_in_use(device: Device) -> str:
    return chip_of(current_device(device)).name


def compiler_for(chip_name: str, device: Device) -> Callable[[Choice], bool] | None:
    """None if there is no such chip here to compile for."""
    place = current_device(device)
    if place.type == "cpu":
        return None if chip_name.startswith("NVIDIA") else partial(_compile, npu_chip(chip_name), place)
    chip = chip_of(place)
    if chip.name != chip_name:
        raise InputError(f"the dispatcher is for {chip_name}, but {place} is {chip.name}")
    return partial(_compile, chip, place)


def _compile(chip: Chip, device: torch.device, choice: Choice) -> bool:
    tunable_of(choice.workload.op).warm_up(choice.workload, choice.config, chip, device)
    return True
