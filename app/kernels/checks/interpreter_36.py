"""The repairs that only the interpreter of Triton 3.6 needs, upstream and in triton-ascend."""

import importlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import triton.language as tl
from triton.runtime import interpreter

from ...core.triton_release import Release, installed
from . import interpreter_operations as operations
from .interpreter_syntax import call_instead, patch_language

_SEMANTIC = interpreter.interpreter_semantic


def patch() -> None:
    is_ascend = installed() is Release.ASCEND_3_6
    operations.patch_builder(_AscendBuilder if is_ascend else operations.Builder)
    loops = _patch_extensions() if is_ascend else []
    patch_language({"_semantic": _SEMANTIC}, partial(_SEMANTIC.to_tensor, check_type=False), loops)
    # Builtins pass their `_semantic` on to this, and the interpreter's version takes none.
    check = tl.core.static_assert
    tl.core.static_assert = lambda *args, _semantic=None, **kwargs: check(*args, **kwargs)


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
