"""Whether a call that failed has changed anything, so that the default may not run in its place."""

import functools
import random
import sys
from collections.abc import Callable
from typing import Any

launches = [0]
"""How many Triton launches this process has made since `count_launches`."""
_counters: set[object] = set()


def count_launches() -> bool:
    """False if they were not all counted so far, as after other code has replaced a method of Triton's.

    A kernel may write to any tensor, and PyTorch does not see it. Triton's own hooks cost far more.
    """
    launching: list[tuple[Any, str]] = []
    if triton := sys.modules.get("triton"):
        launching += [(triton.JITFunction, "run"), (triton.compiler.CompiledKernel, "__getitem__")]
    if interpreter := sys.modules.get("triton.runtime.interpreter"):
        launching.append((interpreter.GridExecutor, "__call__"))
    uncounted = [(kind, method) for kind, method in launching if getattr(kind, method) not in _counters]
    for kind, method in uncounted:
        _counters.add(counted := _counted(getattr(kind, method)))
        setattr(kind, method, counted)
    return not uncounted


def watch_generators(device: Any) -> Callable[[], bool]:
    """Gives the test whether random numbers have been drawn since. It is too slow for every call."""
    torch = sys.modules["torch"]
    of_device = getattr(torch.get_device_module(device), "get_rng_state", None)

    def states() -> tuple[object, list[Any]]:
        return random.getstate(), [torch.get_rng_state(), *([of_device(device)] if of_device else [])]

    def has_drawn() -> bool:
        pythons, torchs = states()
        return pythons != before[0] or not all(map(torch.equal, torchs, before[1]))

    before = states()
    return has_drawn


def _counted(launch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(launch)
    def counted(*args: Any, **kwargs: Any) -> Any:
        result = launch(*args, **kwargs)
        launches[0] += 1
        return result

    return counted
