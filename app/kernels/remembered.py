"""Public functions that remember what an earlier call like this one launched."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def remembered(function: Callable[P, R]) -> Callable[P, R]:
    """A public function of ``kernels.ops``, with the same signature and results."""
    return function
