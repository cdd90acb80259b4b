"""One plain function per operator, on NPU or CUDA tensors, or CPU tensors under TRITON_INTERPRET=1.

Each is defined beside its operator's kernels, and imported on first use. `autograd` adds its derivatives and
its custom operator.
"""

import importlib
import threading
from typing import Any

from ..core.catalogue import BUILTIN_SPECS

_MODULES = {spec.name: spec.implementation.partition(":")[0] for spec in BUILTIN_SPECS}
__all__ = list(_MODULES)
_defining = threading.Lock()


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .autograd.public import public_function

    function = getattr(importlib.import_module(_MODULES[name]), name)
    with _defining:  # PyTorch refuses an operator's second definition.
        if name not in globals():
            globals()[name] = public_function(function)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
