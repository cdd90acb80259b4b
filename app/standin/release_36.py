"""What the stand-in needs under triton-ascend 3.6 alone."""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import triton


def install(driver: object) -> None:
    def first_use() -> object:
        """As on a host, this makes Ascend's autotuner `triton.autotune`."""
        importlib.import_module("triton.backends.ascend.runtime")
        return driver

    vars(sys.modules["triton.runtime.driver"])["_create_driver"] = first_use
    vars(triton.runtime.driver).update(_default=None, _active=None)
    # That autotuner's pool of compilers has nothing to do here, and fails on a machine with one core.
    os.environ["TRITON_AUTOTUNE_PARALLEL_COMPILE"] = "0"
    # A kernel's hash would refuse the interpreter's functions. A real mistake fails the compile, later.
    finder = sys.modules["triton.runtime.jit"].DependenciesFinder
    finder.record_reference = _ignoring_refusals(finder.record_reference)


def _ignoring_refusals(record: Callable[..., None]) -> Callable[..., None]:
    def lenient(*args: object) -> None:
        with suppress(RuntimeError):
            record(*args)

    return lenient
