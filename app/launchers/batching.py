"""Keeps triton-ascend 3.6 from merging the programs of a decorated function's launches by itself.

That depends on what the process ran before, so a model would not run the binary that was timed.
"""

import importlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..core.triton_release import Release, installed

_FACTOR = "block_batching_factor"
_is_inside = ContextVar("is_inside", default=False)


def unbatched(function: Callable[..., Any]) -> Callable[..., Any]:
    """A launch that gives a `block_batching_factor` of its own keeps it."""
    if installed() is not Release.ASCEND_3_6:
        return function
    _intercept()

    def call(*args: Any, **kwargs: Any) -> Any:
        token = _is_inside.set(True)
        try:
            return function(*args, **kwargs)
        finally:
            _is_inside.reset(token)

    return call


@cache
def _intercept() -> None:
    """Triton comes here only for a grid that it might merge, so other launches cost what they did."""
    batching: Any = importlib.import_module("triton.backends.ascend.block_batching")
    prepare = batching._prepare_launch

    def prepare_unbatched(kernel: Any, args: Any, options: Any, grid: Any, *others: Any, **named: Any) -> Any:
        is_left_to_triton = options.get(_FACTOR, "auto") == "auto" and _FACTOR not in kernel.arg_names
        if _is_inside.get() and is_left_to_triton:
            # As Triton does for a small grid. An option would be another key in its cache, and so a
            # second load of the binary, perhaps within a graph's capture.
            return batching._baseline_options(options), grid, None
        return prepare(kernel, args, options, grid, *others, **named)

    batching._prepare_launch = prepare_unbatched
