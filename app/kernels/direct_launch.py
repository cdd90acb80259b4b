"""Launching a compiled kernel without `JITFunction.run`, which works out its cache key on every call.

This rests on Triton's internals, so it is done only under the releases that the tests run.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import triton

from ..core.target import package_version
from .devices import raw_setting
from .launch import Launch


@dataclass(frozen=True)
class Release:
    takes_constexprs: bool
    """Whether a kernel's launcher is given those too."""
    is_watched: Callable[[], object]
    """True while a launch hook is set, or a debugging mode that needs another binary."""


@cache
def tested_release() -> Release | None:
    # Every triton-ascend 3.2.x calls itself 3.2.0.
    ascend = package_version("triton-ascend")
    if triton.__version__ == ascend == "3.2.0":
        kernels = importlib.import_module("triton.compiler").CompiledKernel
        return Release(
            False,
            lambda: (
                kernels.launch_enter_hook is not None
                or kernels.launch_exit_hook is not None
                or raw_setting(b"TRITON_DEBUG") == b"1"
            ),
        )
    if triton.__version__ == package_version("triton") == "3.6.0":
        knobs = importlib.import_module("triton.knobs")
        runtime, compilation = knobs.runtime, knobs.compilation
        # A hook is a chain of calls, unless a tool has assigned a function or None in its place.
        return Release(
            True,
            lambda: (
                getattr(runtime.launch_enter_hook, "calls", runtime.launch_enter_hook)
                or getattr(runtime.launch_exit_hook, "calls", runtime.launch_exit_hook)
                or runtime.debug
                or compilation.instrumentation_mode
            ),
        )
    return None


def stream_getter() -> Callable[[], int]:
    """It gives the calling thread's stream on the device that is current now."""
    driver = importlib.import_module("triton.runtime").driver.active
    return partial(driver.get_current_stream, driver.get_current_device())


def is_direct(launch: Launch, compiled: Any) -> bool:
    """Whether `compiled`, which `launch.run` returned, can be launched again by its own launcher."""
    plain = type(launch.kernel) is triton.JITFunction and "stream" not in launch.options
    return plain and isinstance(compiled, getattr(launch.kernel, "CompiledKernel", ()))


def launcher_arguments(release: Release, launch: Launch, compiled: Any, bound: Sequence[Any]) -> list[Any]:
    """What follows the grid and the stream in a call of `compiled.run`, while nothing is watching."""
    pairs = zip(launch.kernel.params, bound, strict=True)
    passed = [value for parameter, value in pairs if release.takes_constexprs or not parameter.is_constexpr]
    launch_metadata = enter_hook = exit_hook = None
    return [compiled.function, compiled.packed_metadata, launch_metadata, enter_hook, exit_hook, *passed]


# It reads files, which a call must not: the first may be inside a graph capture.
tested_release()
