"""A built-in operator, or a plugin's, behind the tuner's protocol."""

import importlib
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch

from ..checks.reference import CHUNK_ELEMENTS, Reference
from ..core.chips import Chip
from ..core.config import Config
from ..core.deadline import ensure_time_left, seconds_left
from ..core.errors import CompileError
from ..core.host_memory import USABLE, ensure_room, host_memory
from ..core.results import Rejection
from ..core.workload import Workload
from ..isolation import ChildCrash, ChildFailure, ChildTimeout
from ..operators import processes
from ..operators.plan import Launch, Plan
from ..operators.protocol import Announce, OnDevice, Prepared, Tunable
from ..operators.request import KernelRequest, requests_of
from ..operators.tensors import Tensors
from . import calling
from .families.vendor import if_available
from .operator import candidates, load_operator
from .remembered import remembered

_CHECKED_CORES = 2
"""The interpreter runs programs one by one, so it plays a small chip."""
_COPIES = 3
"""A tensor, its copy on the device or in the interpreter, and the one that is read back."""
_REFERENCE_BYTES = 64
"""For each element of a chunk: the float64 reference, its intermediate results and the comparison."""
_KEPT_SHARE = 1 / 16
"""A host may have a worker for each of eight devices."""
_MOST_KEPT = 8 << 30


class BuiltIn(Tunable):
    def default(self, workload: Workload, chip: Chip) -> Config:
        return load_operator(workload.op).default(workload, chip)

    def candidates(self, workload: Workload, chip: Chip) -> list[Config]:
        return candidates(workload, chip)

    def requests(self, workload: Workload, config: Config, chip: Chip) -> list[KernelRequest]:
        return requests_of(load_operator(workload.op).plan(workload, config, chip))

    def min_bytes(self, workload: Workload) -> int:
        return load_operator(workload.op).min_bytes(workload)

    def host_bytes(self, workload: Workload) -> int:
        return _host_bytes(workload)

    def check_offline(
        self, workload: Workload, config: Config, chip: Chip, time_limit: float, deadline: float | None
    ) -> Rejection | None:
        child, limit = processes.interpreter(chip, _import_interpreter), seconds_left(deadline, time_limit)
        try:
            return _wrong_output(child.call(verify_sample, workload, config, chip, timeout=limit))
        except ChildTimeout as error:
            ensure_time_left(deadline)
            return Rejection("timeout", str(error))
        except (ChildCrash, ChildFailure) as error:
            return Rejection("crash", str(error))

    def on_device(self, workload: Workload, chip: Chip, device: str) -> OnDevice:
        return _OnDevice(workload, chip, device)

    def warm_up(self, workload: Workload, config: Config | None, chip: Chip, device: torch.device) -> None:
        if config is None:
            calling.with_default(workload, chip, partial(_load, device))
        else:
            _load(device, calling.served_plan(workload, config, chip))


class _OnDevice(OnDevice):
    def __init__(self, workload: Workload, chip: Chip, device: str) -> None:
        self._workload, self._chip, self._device = workload, chip, device
        self._operator, self._reference = load_operator(workload.op), kept_reference(workload)

    @cached_property
    def _inputs(self) -> Tensors:
        return {name: one.to(self._device, copy=True) for name, one in self._reference.inputs(0).items()}

    def load_inputs(self) -> object:
        return self._inputs

    def release(self) -> None:
        vars(self).pop("_inputs", None)

    def check(self, config: Config) -> Rejection | None:
        specs = self._operator.inputs(self._workload)
        self._prepare(config, {name: spec.empty(self._device) for name, spec in specs.items()})
        return _wrong_output(self._reference.verify(config, self._chip, self._device))

    def prepare(self, config: Config) -> Prepared:
        return self._prepare(config, self._inputs)

    def model_call(self, config: Config) -> Callable[[], object]:
        """The public function runs the default config here, at the same cost."""
        public = self._operator.public_call(self._workload, self._inputs)
        if isinstance(public, partial):
            return partial(remembered(public.func), *public.args, **public.keywords)
        return public or partial(calling.call, self._workload, self._inputs, config)

    def vendor_call(self) -> Callable[[], object] | None:
        return if_available(partial(self._operator.vendor_call, self._workload, self._inputs, self._chip))

    def _prepare(self, config: Config, inputs: Tensors) -> Prepared:
        plan = self._operator.plan(self._workload, config, self._chip)

        def tensors() -> dict[str, torch.Tensor]:
            return {**inputs, **plan.allocate(self._device)}

        def run_announcing(announce: Announce) -> None:
            allocated = tensors()
            for launch, binary in zip(plan.launches, binaries, strict=True):
                announce(launch.name, launch.grid, binary)
                launch.run(allocated, plan.scalars)

        binaries = []
        for launch in plan.launches:
            given = tensors()
            try:
                binaries.append(str(_compiled(launch, given, plan).hash))
            except Exception as error:
                raise CompileError.of(launch.name, error) from error
        return Prepared(lambda: plan.run(tensors()), run_announcing)


def kept_reference(workload: Workload) -> Reference:
    """It keeps test inputs and results from one check to the next, as far as this host has room."""
    memory = host_memory()
    room = min(_MOST_KEPT, _KEPT_SHARE * memory, USABLE * memory - _host_bytes(workload))
    return Reference(load_operator(workload.op), workload, int(max(0, room)))


def verify_sample(workload: Workload, config: Config, chip: Chip) -> str | None:
    """On rows enough for two programs, of which the first takes a second trip, onto a tail tile."""
    operator = load_operator(workload.op)
    sample = operator.with_rows(workload, _CHECKED_CORES * config.tile_rows + (config.tile_rows + 1) // 2)
    ensure_room(sample, _host_bytes(sample))
    small = replace(chip, vector_cores=_CHECKED_CORES)
    return Reference(operator, sample).verify(config.replace(grid_multiple=1), small, "cpu")


def _host_bytes(workload: Workload) -> int:
    operator = load_operator(workload.op)
    specs = [*operator.inputs(workload).values(), *operator.outputs(workload).values()]
    largest = max(math.prod(spec.shape) for spec in specs)
    chunk = min(largest, max(CHUNK_ELEMENTS, largest // workload.rows))
    return _COPIES * sum(spec.nbytes for spec in specs) + _REFERENCE_BYTES * chunk


def _wrong_output(problem: str | None) -> Rejection | None:
    return Rejection("wrong_output", problem) if problem else None


def _import_interpreter(_chip: str) -> None:
    importlib.import_module("triton.runtime.interpreter")


def _compiled(launch: Launch, tensors: Tensors, plan: Plan) -> Any:
    arguments = launch.bind(tensors, plan.scalars)
    return launch.kernel.run(*arguments, grid=(launch.grid,), warmup=True, **launch.options)


def _load(device: torch.device, plan: Plan) -> None:
    """With no launch and no device memory."""
    tensors = {name: spec.empty("meta") for name, spec in plan.tensors.items()}
    with nullcontext() if device.type == "cpu" else torch.get_device_module(device).device(device):
        for launch in plan.launches:
            if not launch.interpreted and device.type != "cpu":
                # Indexing builds the launcher and loads the binary, which a capture could not do.
                _compiled(launch, tensors, plan)[launch.grid, 1, 1]
