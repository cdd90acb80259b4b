"""What a decorated function launches under each config, found by running it with its launches recorded.

Users' code never runs in the tuner's process. It runs in the device's, or else in a child with a stand-in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import torch

from .. import standin
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import CannotCall, InputError, describe_error
from ..core.kernel_hash import hashed_kernels
from ..core.workload import Workload
from ..isolation import Child, ChildCrash, ChildFailure, ChildTimeout
from ..operators import processes
from ..operators.request import KernelRequest
from .decorated import Arguments
from .loading import example_for, load_function
from .recording import RecordedLaunch, recording

Result = TypeVar("Result")

_SECONDS = 600.0


@dataclass(frozen=True)
class CallSpace:
    default: Config
    candidates: list[Config]
    hashed_kernels: set[str]
    """Found here, because the tuner's process may not have the user's packages on its path."""


def stand_in(chip: Chip) -> Child:
    return processes.interpreter(chip, standin.install)


def ask(chip: Chip, function: Callable[..., Result], workload: Workload, *args: object) -> Result:
    """`function(workload, *args)`, where users' code may run."""
    call = processes.devices[chip].call if chip in processes.devices else stand_in(chip).call
    try:
        return call(function, workload, *args, timeout=_SECONDS)
    except (ChildCrash, ChildFailure, ChildTimeout) as error:
        raise CannotCall(f"{workload.op} cannot be run: {error}") from error
    except InputError as error:
        raise CannotCall(str(error)) from error


def device_for(chip: Chip) -> str:
    return processes.devices[chip].name if chip in processes.devices else "cpu"


def space_of(workload: Workload) -> CallSpace:
    function, example = load_function(workload.op), example_for(workload)
    arguments = example.on_meta()
    if not (default := function.default(arguments)):
        raise InputError(f"{workload} leaves nothing to tune, since the caller sets every knob")
    return CallSpace(default, function.candidates(arguments), hashed_kernels(function.spec.code))


def record(workload: Workload, configs: Sequence[Config], device: str) -> list[list[KernelRequest] | str]:
    """Each config's launches, or why it has none."""
    planner = _planner(workload, device)
    try:
        return [planner.launches(config) for config in configs]
    finally:
        planner.real = None


class _Planner:
    """On meta tensors, which cost nothing, unless the launcher needs values or a device."""

    def __init__(self, workload: Workload, device: str) -> None:
        self._function, self._example, self._device = (
            load_function(workload.op),
            example_for(workload),
            device,
        )
        self.real: Arguments | None = None
        self._meta = self._example.on_meta()
        self._takes_meta = not isinstance(self._run(self._meta, self._function.default(self._meta)), str)

    def launches(self, config: Config) -> list[KernelRequest] | str:
        if self._takes_meta:
            found = self._run(self._meta, config)
            if not (isinstance(found, str) and "meta" in found.lower()):
                return found
        if self.real is None:
            storages = self._example.storages(0, "recorded")
            self.real = self._example.arguments(
                lambda place, on_host: storages[place].to("cpu" if on_host else self._device, copy=True),
                self._device,
            )
        return self._run(self.real, config)

    def _run(self, arguments: Arguments, config: Config) -> list[KernelRequest] | str:
        launches: list[RecordedLaunch] = []
        try:
            with recording(launches.append, run=False), torch.no_grad():
                self._function.invoke(arguments, config)
        except Exception as error:
            return describe_error(error)
        return [one.request for one in launches if not one.is_trial] or "it launches no Triton kernel"


_planner = lru_cache(maxsize=1)(_Planner)
