"""Benchmarking and autotuning for Triton norm and softmax kernels on Ascend NPUs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .launchers.autotuning.decorator import autotune
    from .launchers.tunable import tunable

__all__ = ["autotune", "tunable"]

_MODULES = {"tunable": ".launchers.tunable", "autotune": ".launchers.autotuning.decorator"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)
