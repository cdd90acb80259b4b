"""Which chip a tensor is on."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from ..core.chips import OFFLINE_CHIP, Chip, UnsupportedChip, chip_name, cuda_chip, find_chip, npu_chip
from ..core.errors import InputError

_ACCELERATORS = ("npu", "cuda")

raw_setting: Callable[[bytes], bytes | None] = vars(os.environ)["_data"].get
"""An environment variable, for code that reads it on every call. `os.environ.get` takes 20 times as long."""


def chip_of(device: torch.device) -> Chip:
    """`TILETUNE_CHIP` overrides detection. The interpreter stands in for the offline backend's chip."""
    return _chip_of(device, _override())


def chip_refusal(device: torch.device) -> str | None:
    """Why the kernels cannot serve this device's chip, if they cannot. A mistyped override still raises."""
    return _refusal(device, _override())


@cache
def _refusal(device: torch.device, override: str | None) -> str | None:
    try:
        _chip_of(device, override)
    except UnsupportedChip as error:
        return str(error)
    return None


@cache
def _chip_of(device: torch.device, override: str | None) -> Chip:
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        return cuda_chip(override or gpu.name, gpu.multi_processor_count, gpu.L2_cache_size)
    if device.type == "npu":
        npu: Any = torch.get_device_module(device)
        found = npu.get_device_properties(device)
        return npu_chip(chip_name(override) if override else found.name, found)
    if can_run(device):
        return find_chip(override or OFFLINE_CHIP)
    raise InputError(
        f"the tensors are on {device}; the kernels need an NPU or a CUDA device, "
        "or CPU tensors with TRITON_INTERPRET=1 set before Triton is imported"
    )


def can_run(device: torch.device) -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1" if device.type == "cpu" else device.type in _ACCELERATORS


def current_device(given: torch.device | str | None = None) -> torch.device:
    """`given`, or else this thread's NPU or CUDA device, or else the CPU."""
    present = (kind for kind in _ACCELERATORS if hasattr(torch, kind) and getattr(torch, kind).is_available())
    device = torch.device(next(present, "cpu") if given is None else given)
    if device.type in _ACCELERATORS and device.index is None:
        return torch.device(device.type, torch.get_device_module(device).current_device())
    return device


def is_current(device: torch.device) -> bool:
    return device.type == "cpu" or torch.get_device_module(device).current_device() == device.index


def _override() -> str | None:
    return os.environ.get("TILETUNE_CHIP") or None
