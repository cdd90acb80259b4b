"""Triton on the stand-in: a driver with the chip's answers, and jit functions that run in the interpreter."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import eq
from types import ModuleType
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from ..checks import interpreter
from ..core.triton_release import Release, ascend_release
from . import chip, graphs, release_32, release_36
from .relaunch import Relaunchable

_RELEASES = {Release.ASCEND_3_2: release_32.install, Release.ASCEND_3_6: release_36.install}


class _Utils:
    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {"max_shared_mem": 1, "num_aicore": chip().cube_cores, "num_vectorcore": chip().vector_cores}

    def get_arch(self) -> str:
        return chip().name

    def get_aicore_num(self) -> int:
        return chip().cube_cores

    def get_aivector_core_num(self) -> int:
        return chip().vector_cores

    def get_device_core(self) -> tuple[int, int]:
        return chip().cube_cores, chip().vector_cores


class _Driver:
    utils = _Utils()

    def __init__(self, npu: ModuleType) -> None:
        self.get_current_device, self.set_current_device = npu.current_device, npu.set_device
        self.get_device_interface = lambda: npu

    def get_current_target(self) -> Any:
        return GPUTarget("npu", chip().name, 0)

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("npu", 0)

    def get_benchmarker(self) -> Callable[..., Any]:
        return _call_once


def install(npu: ModuleType) -> None:
    _RELEASES[ascend_release()](_Driver(npu))
    vars(sys.modules["triton.backends.ascend.driver"])["NPUUtils"] = _Utils
    # vLLM turns Triton off unless exactly one driver is active.
    for name, backend in triton.backends.backends.items():
        backend.driver.is_active = staticmethod(partial(eq, name, "ascend"))
    for name in ("do_bench", "do_bench_npu", "do_bench_cudagraph"):
        setattr(triton.testing, name, _call_once)
    for name in ("triton.backends.ascend", "triton.backends.ascend.testing"):
        if hasattr(sys.modules.get(name), "do_bench_npu"):
            vars(sys.modules[name])["do_bench_npu"] = _call_once
    interpreter.mend()
    # Wrappers such as FlagGems' libentry look for a JITFunction, which the interpreter's own class is not.
    triton.jit = vars(sys.modules["triton.runtime.jit"])["jit"] = _jit
    triton.JITFunction.run, triton.JITFunction.__call__ = _run, interpreter.call_helper


def _jit(fn: Any = None, *, options: object = None, **arguments: Any) -> Any:
    if options:
        arguments["bishengir_option"] = options
    return triton.JITFunction(fn, **arguments) if fn else lambda fn: triton.JITFunction(fn, **arguments)


def _run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Relaunchable:
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    values, options = interpreter.bind(kernel, args, kwargs)
    options.pop("stream", None)
    if not warmup:
        axes = tuple(grid(dict(values)) if callable(grid) else grid)
        # A replay launches it anew, so that a recording watches it with the new values too.
        again = partial(_launch, kernel, axes, options)
        with graphs.launching(again, tuple(values.values())):
            interpreter.execute(kernel, axes, values)
    return Relaunchable(
        kernel, {one.name: values[one.name] for one in kernel.params if one.is_constexpr}, options
    )


def _launch(kernel: Any, grid: tuple[int, ...], options: Mapping[str, Any], *args: Any) -> None:
    hooks, kernel.pre_run_hooks = kernel.pre_run_hooks, []
    try:
        kernel.run(*args, grid=grid, warmup=False, **options)
    finally:
        kernel.pre_run_hooks = hooks


def _call_once(fn: Any, *_: object, quantiles: Sequence[float] | None = None, **__: object) -> Any:
    """Nothing can be timed, so everything gets the same figure."""
    if isinstance(fn, list):
        return [_call_once(one) for one in fn]
    fn()
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0
