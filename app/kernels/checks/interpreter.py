"""Running a kernel in Triton's interpreter."""

import importlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy
import triton
import triton.language as tl

from ...core.target import package_version

# The interpreter keeps the program id in a global, so threads would corrupt each other's results.
_LOCK = threading.Lock()


def interpret(kernel: Any, grid: int, arguments: Sequence[Any]) -> None:
    # Padding lanes hold infinities, which NumPy would warn about.
    with _LOCK, numpy.errstate(all="ignore"):
        _remove_slow_paths()
        kernel[(grid,)](*arguments)


@cache
def _remove_slow_paths() -> None:
    """Three habits of triton-ascend 3.2.0 that make checks take minutes. None affects a result."""
    if not triton.__version__ == package_version("triton-ascend") == "3.2.0":
        return
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    patch_language, reduce = interpreter._patch_lang, interpreter.ReduceOps.apply_impl
    patched_modules = set()

    # It patches all of triton.language again on every call of a helper.
    def patch_language_once(function: Any) -> None:
        if function.__module__ not in patched_modules:
            patch_language(function)
            patched_modules.add(function.__module__)

    # It does not recognise its own tl.max and tl.min, and reduces element by element in Python.
    def reduce_with_numpy(self: Any, tensors: Any) -> Any:
        for name in ("_elementwise_max", "_elementwise_min"):
            if self.combine_fn.__name__.startswith(name):
                self.combine_fn = getattr(tl.standard, name)
        return reduce(self, tensors)

    interpreter._patch_lang = patch_language_once
    interpreter.ReduceOps.apply_impl = reduce_with_numpy
    # It computes overflow checks for assertions that are switched off.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)
