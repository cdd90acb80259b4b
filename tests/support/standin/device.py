"""A device made of CPU tensors and Triton's interpreter. A Triton kernel takes 10 + BT microseconds on it.

Behaviours: `devices` (how many), `soc`, `dead` (every launch faults), `wrong` (no launch writes), and
`by_tile_rows`, which maps a BT to `abort`, `hang`, `fault`, `no_stores` or `no_compile`. With `traced_only`,
those strike only inside a trace. With `formula`, PyTorch computes our RMSNorm in place of the interpreter,
which is too slow for a model's shapes, and the vendor's takes 25 microseconds. With `no_reporting`, a launch
outside a trace fails in a process that has traced.
"""

import math
import os
import subprocess
import time
from functools import partial
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode

from tests.support.releases import under_3_6
from tests.support.standin import state

HOST_GAP_US = 30.0
"""What a launch costs the host, for which an idle GPU waits."""


class Stream:
    clock_us = 0.0
    held_launches = 0
    """How many more launches the host can queue before the device catches up."""
    faulted = False
    cold_l2 = False
    current = 0
    trace = None
    """The launches since the profiler started, while it runs."""
    reports = False
    """Triton's launchers turn their reporting on at the first trace, and never turn it off."""


def launched(name, grid, time_us, binary=None):
    if Stream.faulted or state.behaviour().get("dead"):
        Stream.faulted = True
        raise RuntimeError("vector core exception, error code 507035")
    if Stream.reports and Stream.trace is None and state.behaviour().get("no_reporting"):
        raise RuntimeError("this launch pays for the profiler's reporting")
    Stream.held_launches -= 1
    launch = {"name": name, "grid": grid, "us": time_us, "binary": binary, "on": Stream.current}
    Stream.clock_us += time_us if Stream.cold_l2 else time_us / 2
    Stream.clock_us += HOST_GAP_US if Stream.held_launches < 0 else 0
    if log := os.environ.get("STANDIN_LAUNCH_LOG"):
        state.append(log, launch)
    if Stream.trace is not None:
        Stream.trace.append(launch)


class Event:
    def __init__(self, enable_timing):
        assert enable_timing

    def record(self):
        self.at_us = Stream.clock_us

    def query(self):
        return Stream.held_launches < 0

    def elapsed_time(self, end):
        return (end.at_us - self.at_us) / 1000


class _OnTheCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        def moved(value):
            return "cpu" if isinstance(value, str) and value.startswith(("npu:", "cuda:")) else value

        if function is torch.Tensor.sum and args[0].nbytes >= 2 * _properties(0).L2_cache_size:
            Stream.cold_l2 = True
        if function is torch.nn.functional.rms_norm and state.behaviour().get("formula"):
            return launched("RmsNorm", 40, 25.0)
        return function(*map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()})


def _properties(index):
    name = state.behaviour().get("soc", "Ascend910B3")
    cores = {"multi_processor_count": 4, "vector_core_num": 6, "cube_core_num": 3}
    return SimpleNamespace(name=name, **cores, L2_cache_size=1 << 16, uuid=f"standin{index}")


def _synchronize():
    if Stream.faulted:
        raise RuntimeError("vector core exception, error code 507035")
    Stream.held_launches, Stream.cold_l2 = 0, False


def _misbehave(how):
    if how == "abort":
        os.abort()
    elif how == "hang":
        sleeper = subprocess.Popen(["sleep", "600"])
        state.append(state.folder() / "pids", [os.getpid(), sleeper.pid])
        time.sleep(600)
    elif how == "fault":
        Stream.faulted = True


def _rms_norm(x_ptr, gamma_ptr, y_ptr, rstd_ptr, eps, **_):
    if not y_ptr.storage_offset():
        return  # Only a check reads the outputs, and it puts guards before them.
    for x, y, rstd in zip(x_ptr.split(16), y_ptr.split(16), rstd_ptr.split(16), strict=True):
        rstd.copy_((x.float().square().mean(1) + eps).rsqrt())
        y.copy_(x * rstd[:, None] * gamma_ptr)


def _hook_triton():
    import triton

    kernel_type = type(triton.jit(_synchronize))
    initialise = kernel_type.__init__

    def binary_and_rows(kernel, args, options):
        given = {**dict(zip(kernel.arg_names, args, strict=False)), **options}
        values = {name: arg for name, arg in given.items() if name.isupper() and not hasattr(arg, "data_ptr")}
        return repr(values), values.get("BT", 1)

    def fault_for(rows):
        if Stream.trace is None and state.behaviour().get("traced_only"):
            return None
        return state.behaviour().get("by_tile_rows", {}).get(str(rows))

    def run(kernel, grid, args, options):
        """A profiled launch is only timed, and those that a trace adds have no result."""
        name = kernel.fn.__name__
        if Stream.trace is not None or "STANDIN_LAUNCH_LOG" in os.environ or name.startswith("tiletune_"):
            return
        if name == "rms_norm_kernel" and state.behaviour().get("formula"):
            _rms_norm(**dict(zip(kernel.arg_names, args, strict=True)))
        else:
            kernel.interpret(*args, grid=grid, warmup=False, **options)

    def compile_only(self, *args, grid, warmup, **options):
        if not warmup:
            return __getitem__(self, grid)(*args, **options)
        binary, rows = binary_and_rows(self, args, options)
        if fault_for(rows) == "no_compile":
            raise RuntimeError("error: 'hivm.hir.vcast' op is not supported")
        (state.folder() / "triton_cache").write_text(os.environ["TRITON_CACHE_DIR"])
        return SimpleNamespace(hash=binary, kernel=f"{binary}{options}", asm={}, src=None, metadata=None)

    def __init__(self, *args, **options):
        initialise(self, *args, **options)
        self.interpret = self.run
        self.run, self.warmup = partial(compile_only, self), partial(compile_only, self, warmup=True)

    def __getitem__(self, grid):
        def launch(*args, **options):
            binary, rows = binary_and_rows(self, args, options)
            _misbehave(fault_for(rows))
            if not state.behaviour().get("wrong") and fault_for(rows) != "no_stores":
                run(self, grid, args, options)
            axes = grid(dict(zip(self.arg_names, args, strict=False)) | options) if callable(grid) else grid
            launched(self.fn.__name__, math.prod(axes), 10.0 + rows, binary)

        return launch

    kernel_type.__init__, kernel_type.__getitem__ = __init__, __getitem__
    triton.JITFunction.run = compile_only  # A user's kernel is rebuilt from its source as one of these.
    cann = SimpleNamespace(get_arch=lambda: _properties(0).name, get_aicore_num=lambda: 3)
    utils = SimpleNamespace(npu_utils_mod=cann)
    driver = SimpleNamespace(get_current_target=lambda: None, launcher_cls=lambda *_: None, utils=utils)
    triton.runtime.driver.set_active(driver)
    if under_3_6():  # Its compile path reads a real compiler's files, and builds a native helper.
        from triton.backends.ascend.driver import NPUUtils

        from tiletune.compiler.ascend_36 import Ascend36, Compiler

        NPUUtils._build_or_get_cached_so = lambda _: None
        Ascend36._compile, Ascend36.build_launcher = Compiler._compile, Compiler.build_launcher


def install(kind):
    assert os.environ["TRITON_INTERPRET"] == "0", "a real device would have been handed interpreted kernels"
    os.environ["TRITON_INTERPRET"] = "1"
    _hook_triton()
    _OnTheCpu().__enter__()
    api = {
        "is_available": lambda: True,
        "device_count": lambda: state.behaviour().get("devices", 4),
        "set_device": lambda index: setattr(Stream, "current", index),
        "get_device_properties": _properties,
        "synchronize": _synchronize,
        "empty_cache": lambda: None,
        "Event": Event,
        "_sleep": lambda cycles: setattr(Stream, "held_launches", cycles >> 20),
    }
    if kind == "npu":
        torch.npu = SimpleNamespace(**api)
    else:
        vars(torch.cuda).update(api)
        torch.version.cuda = "12.8"
