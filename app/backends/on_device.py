"""What runs in a child that holds a device, under msprof or not."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from statistics import median

import torch

from ..checks.reference import Reference
from ..core.chips import Chip
from ..core.config import Config
from ..core.errors import CompileError
from ..core.results import HostTimes, Rejection
from ..core.workload import Workload
from ..kernels import calling
from ..kernels.families.vendor import if_available
from ..kernels.launch import Launch
from ..kernels.operator import VendorCall, load_operator
from ..kernels.remembered import remembered
from ..kernels.tensors import Tensors
from ..launchers.checking import Checker
from ..launchers.operator import is_decorated
from ..launchers.running import Runner
from ..operators.plan import Plan
from .base import PROBE_WORKLOAD
from .memory import room_for_reference
from .worker import Device

# Few enough calls that the launch queue never fills and makes the host wait.
_HOST_BURST = 20
_HOST_ROUNDS = 15


@dataclass(frozen=True)
class Site:
    """A workload on a device."""

    workload: Workload
    chip: Chip
    device: Device


Announce = Callable[[str, int, str], None]
"""Takes a launch's kernel and grid, and what tells its compiled code from that of other configs."""


@dataclass(frozen=True)
class Prepared:
    """A config that is compiled and has its inputs. Outputs last for one call, so a batch needs little."""

    run: Callable[[], object]
    run_announcing: Callable[[Announce], object]
    """`run`, with a word before each launch."""
    restore: Callable[[], object] = lambda: None
    """Puts back the inputs that a run changed. It launches no kernel."""


def reference_of(workload: Workload) -> Reference:
    # The probe runs after each failure, and must not displace the workload that is being tuned.
    return Reference(workload) if workload == PROBE_WORKLOAD else _kept_reference(workload)


@lru_cache(maxsize=1)
def _kept_reference(workload: Workload) -> Reference:
    return Reference(workload, room_for_reference(workload))


@lru_cache(maxsize=1)
def inputs_at(site: Site) -> Tensors:
    """Made on the CPU and copied, which launches no kernel that a profiler could capture."""
    if is_decorated(site.workload):
        return {}
    made = reference_of(site.workload).inputs(0)
    return {name: tensor.to(str(site.device), copy=True) for name, tensor in made.items()}


@lru_cache(maxsize=1)
def _runner_at(site: Site) -> Runner:
    return Runner(site.workload, str(site.device))


@lru_cache(maxsize=1)
def _checker_at(site: Site) -> Checker:
    return Checker(site.workload, site.chip, str(site.device))


def prepare(site: Site, config: Config, inputs: Tensors | None = None) -> Prepared:
    if is_decorated(site.workload):
        runner = _runner_at(site)
        runner.compile(config)
        return Prepared(partial(runner.run, config), partial(runner.run_announcing, config), runner.restore)
    plan = load_operator(site.workload.op).plan(site.workload, config, site.chip)
    given = inputs_at(site) if inputs is None else inputs

    def tensors() -> dict[str, torch.Tensor]:
        return {**given, **plan.allocate(str(site.device))}

    def run_announcing(announce: Announce) -> None:
        allocated = tensors()
        for launch, binary in zip(plan.launches, binaries, strict=True):
            announce(launch.name, launch.grid, binary)
            launch.run(allocated, plan.scalars)

    binaries = [_compile(launch, tensors(), plan) for launch in plan.launches]
    return Prepared(lambda: plan.run(tensors()), run_announcing)


def vendor_call(site: Site) -> VendorCall | None:
    """The vendor's call, already made once, or None where the operator or this host has none."""
    operator, inputs = load_operator(site.workload.op), inputs_at(site)
    return if_available(partial(operator.vendor_call, site.workload, inputs, site.chip))


def check(site: Site, config: Config) -> Rejection | None:
    if is_decorated(site.workload):
        rejection = _checker_at(site).check(config)
        site.device.api.synchronize()
        return rejection
    specs = load_operator(site.workload.op).inputs(site.workload)
    prepare(site, config, {name: spec.empty(str(site.device)) for name, spec in specs.items()})
    problem = reference_of(site.workload).verify(config, site.chip, str(site.device))
    site.device.api.synchronize()
    return Rejection("wrong_output", problem) if problem else None


def host_times(site: Site, config: Config) -> HostTimes:
    """Ours covers the public function's checks, the config's lookup, the allocations and the launches."""
    operator, inputs = load_operator(site.workload.op), inputs_at(site)
    ours = operator.public_call(site.workload, inputs)
    if isinstance(ours, partial):  # As users get it. It runs the default config here, at the same cost.
        ours = partial(remembered(ours.func), *ours.args, **ours.keywords)
    elif is_decorated(site.workload):
        ours = prepare(site, config).run
    calls: dict[str, Callable[[], object]] = {
        "ours": ours or partial(calling.call, site.workload, inputs, config)
    }
    _burst_us(calls["ours"], site.device)
    site.device.api.synchronize()
    try:
        if vendor := vendor_call(site):
            calls["vendor"] = vendor
    except Exception:
        pass  # The vendor refuses this workload, which `measure` reports. Ours is still wanted.
    rounds = [
        {name: _burst_us(call, site.device) for name, call in calls.items()} for _ in range(_HOST_ROUNDS)
    ]
    cost = {name: median(readings[name] for readings in rounds) for name in calls}
    return HostTimes(cost["ours"], cost.get("vendor"))


def release_memory(device: Device) -> None:
    """msprof needs twice its own process's memory, so an idle worker must hold none on the device."""
    inputs_at.cache_clear()
    _runner_at.cache_clear()
    device.api.empty_cache()


def _burst_us(call: Callable[[], object], device: Device) -> float:
    device.api.synchronize()
    began = time.perf_counter()
    for _ in range(_HOST_BURST):
        call()
    return (time.perf_counter() - began) * 1e6 / _HOST_BURST


def _compile(launch: Launch, tensors: dict[str, torch.Tensor], plan: Plan) -> str:
    arguments = launch.bind(tensors, plan.scalars)
    try:
        return str(launch.kernel.run(*arguments, grid=(launch.grid,), warmup=True, **launch.options).hash)
    except Exception as error:
        raise CompileError.of(launch.name, error) from error
