"""What a decorated function launches under each config, found by running it with its launches recorded.

Users' code never runs in the tuner's process. It runs in the device's, or else in a child with a stand-in.
"""

import contextlib
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import torch

from ..core.calls import Call, is_posted, tensor_bytes
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import CannotCall, InputError, describe_error
from ..core.kernel_hash import hashed_kernels
from ..core.source_names import is_library
from ..core.workload import Workload
from ..isolation import Child, ChildCrash, ChildFailure, ChildTimeout, memory_limit
from ..operators import processes
from ..operators.protocol import KnownCalls
from ..operators.request import KernelRequest
from .calls.examples import Example
from .calls.known_calls import take_up
from .decorated import Arguments, Tuned
from .loading import call_meant_by, call_of
from .programs.autotuners import install_stand_in
from .recording import RecordedLaunch, recording
from .running import accepted_storages, copied_to

Result = TypeVar("Result")

_SECONDS = 600.0
REHEARSAL_SECONDS = 60.0
REHEARSAL_BYTES = 4 << 30
"""What a posted call may take on the host, besides these amounts for each byte of its tensors."""
_SECONDS_PER_BYTE = 5e-8
_BYTES_PER_BYTE = 16
_NO_MEMORY = re.compile(r"MemoryError|can't allocate memory|out of memory|bad_alloc", re.IGNORECASE)


@dataclass(frozen=True)
class CallSpace:
    default: Config
    candidates: list[Config]
    hashed_kernels: set[str]
    """Found here, because the tuner's process may not have the user's packages on its path."""


def stand_in(chip: Chip) -> Child:
    return processes.interpreter(chip, install_stand_in)


def ask(
    chip: Chip, function: Callable[..., Result], workload: Workload, *args: object, seconds: float = _SECONDS
) -> Result:
    """`function(workload, *args)`, where users' code may run."""
    call = processes.devices[chip].call if chip in processes.devices else stand_in(chip).call
    try:
        return call(function, workload, *args, timeout=seconds)
    except (ChildCrash, ChildFailure, ChildTimeout) as error:
        raise CannotCall(f"{workload.op} cannot be run: {error}") from error
    except InputError as error:
        raise CannotCall(str(error)) from error


def resolve(chip: Chip, asked: Workload, known: KnownCalls | None) -> tuple[Workload, Call]:
    """The workload that is meant, and its call. Raises `CannotCall`."""
    if known:
        workload, call = ask(chip, take_up, asked, known.of_width(asked.op, asked.width))
    else:
        workload, call = ask(chip, call_meant_by, asked)
    if is_posted(call):
        size = tensor_bytes(call)
        room, seconds = REHEARSAL_BYTES + _BYTES_PER_BYTE * size, REHEARSAL_SECONDS + _SECONDS_PER_BYTE * size
        ask(chip, _rehearse, workload, device_for(chip), room, seconds=seconds)
    return workload, call


def _rehearse(workload: Workload, device: str, room: int) -> None:
    """Nobody has seen this call end. Run it once with tight limits, before every config gets wide ones."""
    function, example = call_of(workload)
    # A driver maps memory of its own accord, so a device's process has only the limit of every child.
    limit = memory_limit(room) if device == "cpu" else contextlib.nullcontext()
    try:
        with limit, recording(lambda _: None, run=False), torch.no_grad():
            arguments = _real_arguments(function, example, device)
            function.invoke(arguments, function.default(arguments))
    except Exception as error:
        # Any other failure may be the default's alone, and is reported with it.
        if _NO_MEMORY.search(f"{type(error).__name__} {error}"):
            allowed = f"the {room / 2**30:,.1f} GiB that it may take" if device == "cpu" else "there is"
            raise InputError(f"the posted call of {workload} needs more memory than {allowed}") from None


def _real_arguments(function: Tuned, example: Example, device: str) -> Arguments:
    return copied_to(device, example, accepted_storages(function, example, device))


def device_for(chip: Chip) -> str:
    return processes.devices[chip].name if chip in processes.devices else "cpu"


def space_of(workload: Workload, with_candidates: bool = True) -> CallSpace:
    function, example = call_of(workload)
    arguments = example.on_meta()
    if not (default := function.default(arguments)):
        raise InputError(f"{workload} leaves nothing to tune, since the caller sets every knob")
    candidates = function.candidates(arguments) if with_candidates else []
    return CallSpace(default, candidates, hashed_kernels(function.spec.code))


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
        self._function, self._example = call_of(workload)
        self._device = device
        self.real: Arguments | None = None
        self._meta = self._example.on_meta()
        self._takes_meta = not isinstance(self._run(self._meta, self._function.default(self._meta)), str)

    def launches(self, config: Config) -> list[KernelRequest] | str:
        if self._takes_meta:
            found = self._run(self._meta, config)
            if not (isinstance(found, str) and "meta" in found.lower()):
                return found
        if self.real is None:
            self.real = _real_arguments(self._function, self._example, self._device)
        return self._run(self.real, config)

    def _run(self, arguments: Arguments, config: Config) -> list[KernelRequest] | str:
        launches: list[RecordedLaunch] = []
        try:
            with recording(launches.append, run=False), torch.no_grad():
                self._function.invoke(arguments, config)
        except Exception as error:
            return _failure(error)
        return [one.request for one in launches if not one.is_trial] or "it launches no Triton kernel"


_planner = lru_cache(maxsize=1)(_Planner)


def _failure(error: Exception) -> str:
    """With the innermost line of the user's that it passed through."""
    places = [
        f" ({frame.f_code.co_filename}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(frame.f_globals.get("__name__", ""))
    ]
    text = describe_error(error).removesuffix(": ")
    return f"its launcher raises {text}{places[-1]}" if places else text
