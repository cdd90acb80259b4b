"""The repairs that only the interpreter of Triton 3.6 needs, upstream and in triton-ascend."""

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import triton.language as tl
from triton.runtime import interpreter

from ..core.triton_release import Release, installed
from . import interpreter_operations as operations
from .interpreter_syntax import call_instead, patch_language

_SEMANTIC = interpreter.interpreter_semantic
SEMANTIC = type(_SEMANTIC)
"""What has the `load` that `tl.load` calls."""


def patch() -> None:
    is_ascend = installed() is Release.ASCEND_3_6
    operations.patch_builder(_AscendBuilder if is_ascend else operations.Builder)
    loops = _patch_extensions() if is_ascend else []
    patch_language({"_semantic": _SEMANTIC}, partial(_SEMANTIC.to_tensor, check_type=False), loops)
    # Builtins pass their `_semantic` on to this, and the interpreter's version takes none.
    check = tl.core.static_assert
    tl.core.static_assert = lambda *args, _semantic=None, **kwargs: check(*args, **kwargs)
    _remember_shapes()


def _remember_shapes() -> None:
    """Building the same few shapes for each value would take a third of the interpreter's time."""
    make_type, make_tensor = tl.block_type.__init__, tl.tensor.__init__
    known: dict[object, dict[str, Any]] = {}

    def block_type(self: Any, element_ty: Any, shape: Any) -> None:
        if (key := (element_ty.name, *shape)) not in known:
            make_type(self, element_ty, shape)
            known[key] = dict(vars(self))
        vars(self).update(known[key], element_ty=element_ty)

    def tensor(self: Any, handle: Any, type: Any) -> None:
        if type.name not in known:
            make_tensor(self, None, type)
            known[type.name] = dict(vars(self))
        vars(self).update(known[type.name], handle=handle, type=type, dtype=type.scalar)

    tl.block_type.__init__, tl.tensor.__init__ = block_type, tensor


def _patch_extensions() -> list[object]:
    """Returns their kinds of loop."""
    cann = importlib.import_module("triton.language.extra.cann")
    call_instead(cann.extension.scope, lambda *_, **__: nullcontext())
    # The portable libdevice has only empty functions, for which the compiler takes Ascend's.
    for name, empty in vars(importlib.import_module("triton.language.extra.libdevice")).items():
        if callable(empty) and hasattr(cann.libdevice, name):
            call_instead(empty, getattr(cann.libdevice, name))
    return [cann.extension.parallel]


class _AscendBuilder(operations.Builder):
    def patch_extensions(self, *_: object) -> None:
        """Triton would replace them in their modules, where the reader of sources must find them."""

    def get_string_attr(self, value: str) -> str:
        return value

    def run_programs(self, function: Callable[..., Any], arguments: dict[str, Any], axes: Any) -> None:
        """A kernel that asks which of a pair of vector cores it is on runs on both."""
        self.execute_with_sub_vec_simulation(function, arguments, axes)
