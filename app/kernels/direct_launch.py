"""Launching a compiled kernel without `JITFunction.run`, which works out its cache key on every call.

This rests on Triton's internals, so it is done only under the versions that the tests run.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import triton

from ..core.target import triton_version
from ..core.triton_release import Release, installed
from .devices import raw_setting
from .launch import Launch


@dataclass(frozen=True)
class Convention:
    """How a release of Triton calls a kernel's launcher."""

    takes_constexprs: bool
    is_watched: Callable[[], object]
    """True while a launch hook is set, or a debugging mode that needs another binary."""


@cache
def tested_convention() -> Convention | None:
    # The two differ where another Triton has overwritten this one. Also, every 3.2.x calls itself 3.2.0.
    match installed(), triton_version(), triton.__version__:
        case Release.ASCEND_3_2, "3.2.0", "3.2.0":
            return Convention(False, _watch_of_3_2())
        case Release.ASCEND_3_6, "3.6.0.post4", "3.6.0":
            # In this mode Triton may launch another specialisation, with other arguments and another grid.
            reuses = raw_setting(b"TRITON_ASCEND_ENABLE_DYNAMIC_REUSE") not in (None, b"0")
            return None if reuses else Convention(True, _watch_of_3_6())
        case Release.UPSTREAM_3_6, "3.6.0", "3.6.0":
            return Convention(True, _watch_of_3_6())
    return None


def _watch_of_3_2() -> Callable[[], object]:
    kernels = importlib.import_module("triton.compiler").CompiledKernel
    return lambda: (
        kernels.launch_enter_hook is not None
        or kernels.launch_exit_hook is not None
        or raw_setting(b"TRITON_DEBUG") == b"1"
    )


def _watch_of_3_6() -> Callable[[], object]:
    knobs = importlib.import_module("triton.knobs")
    runtime, compilation = knobs.runtime, knobs.compilation

    def is_watched() -> object:
        enter, leave = runtime.launch_enter_hook, runtime.launch_exit_hook
        try:
            hooks = enter.calls or leave.calls
        except AttributeError:  # A tool has assigned a function or None in place of a chain of calls.
            hooks = getattr(enter, "calls", enter) or getattr(leave, "calls", leave)
        return hooks or runtime.debug or compilation.instrumentation_mode

    return is_watched


def stream_getter() -> Callable[[], int]:
    """It gives the calling thread's stream on the device that is current now."""
    driver = importlib.import_module("triton.runtime").driver.active
    return partial(driver.get_current_stream, driver.get_current_device())


def is_direct(launch: Launch, compiled: Any) -> bool:
    """Whether `compiled`, which `launch.run` returned, can be launched again by its own launcher.

    A `BatchKernel` of triton-ascend 3.6 cannot: it is no `CompiledKernel`, and picks a binary at each launch.
    """
    plain = type(launch.kernel) is triton.JITFunction and "stream" not in launch.options
    return plain and isinstance(compiled, getattr(launch.kernel, "CompiledKernel", ()))


def launcher_arguments(
    convention: Convention, launch: Launch, compiled: Any, bound: Sequence[Any]
) -> list[Any]:
    """What follows the grid and the stream in a call of `compiled.run`, while nothing is watching."""
    pairs = zip(launch.kernel.params, bound, strict=True)
    passed = [value for one, value in pairs if convention.takes_constexprs or not one.is_constexpr]
    launch_metadata = enter_hook = exit_hook = None
    return [compiled.function, compiled.packed_metadata, launch_metadata, enter_hook, exit_hook, *passed]


# It reads files, which a call must not: the first may be inside a graph capture.
tested_convention()
