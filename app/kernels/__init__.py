"""One plain function per operator, on NPU or CUDA tensors, or CPU tensors under TRITON_INTERPRET=1.

Each is defined beside its operator's kernels, and imported on first use.
"""

import importlib
from typing import Any

from ..core.catalogue import BUILTIN_SPECS

_MODULES = {spec.name: spec.implementation.partition(":")[0] for spec in BUILTIN_SPECS}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
