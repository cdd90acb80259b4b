"""Keeps triton-ascend 3.6 from merging the programs of a decorated function's launches by itself.

That depends on what the process ran before, so a model would not run the binary that was timed.
"""

import importlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from ..core.triton_release import Release, installed, without_batching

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

    def prepare_unbatched(kernel: Any, args: Any, options: Any, *others: Any, **named: Any) -> Any:
        return prepare(
            kernel, args, without_batching(options) if _is_inside.get() else options, *others, **named
        )

    batching._prepare_launch = prepare_unbatched
