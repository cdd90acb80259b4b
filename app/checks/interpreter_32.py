"""The repairs that only the interpreter of triton-ascend 3.2 needs."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy
import triton.language as tl
from triton.runtime import interpreter

from . import interpreter_operations as operations
from .interpreter_operations import Handle
from .interpreter_syntax import patch_language

SEMANTIC = sys.modules.get("triton.triton_patch.language.semantic", tl.semantic)
"""What has the `load` that `tl.load` calls."""
_BUILDER = interpreter.interpreter_builder
_Block: Any = interpreter.BlockPointerHandle


def patch() -> None:
    loops = [tl.parallel] if hasattr(tl, "parallel") else []
    patch_language({"_builder": _BUILDER}, partial(_to_tensor, check_type=False), loops)
    operations.patch_builder(_Builder)
    # It has a GPU's rules for tl.dot.
    _BUILDER.options = replace(
        _BUILDER.options, default_dot_input_precision="ieee", allowed_dot_input_precisions=("ieee", "hf32")
    )
    interpreter.BlockPointerHandle = _BlockPointer
    # Ascend's extensions expect a literal as a tl.constexpr, which only the compiler makes of it.
    if ascend := sys.modules.get("triton.triton_patch.language.semantic"):
        for name, position in (("extract_slice", 1), ("insert_slice", 2), ("get_element", 1)):
            setattr(ascend, name, partial(_with_tensor_offsets, getattr(ascend, name), position))
        vars(ascend)["compile_hint"] = lambda tensor, name, value, builder: builder.create_annotation_mark(
            tensor.handle, name, value
        )


def _to_tensor(value: Any, check_type: bool = True) -> Any:
    return tl.semantic.to_tensor(value, _BUILDER, check_type)


def _with_tensor_offsets(function: Callable[..., Any], position: int, *args: Any) -> Any:
    return function(*args[:position], list(map(_to_tensor, args[position])), *args[position + 1 :])


class _Builder(operations.Builder):
    def get_int1_ty(self) -> Any:
        return tl.int1

    def get_all_ones_value(self, type: Any) -> Handle:
        return operations.converted(numpy.array([-1]), type)

    def create_tanh(self, arg: Handle) -> Handle:
        return self.unary_op(arg, numpy.tanh)

    def create_mod(self, lhs: Handle, rhs: Handle) -> Handle:
        return self.binary_op(lhs, rhs, numpy.remainder)

    def create_gather(self, src: Handle, index: Handle, axis: int) -> Handle:
        return interpreter.TensorHandle(numpy.take_along_axis(src.data, index.data, axis), src.dtype.scalar)

    def create_custom_op_for_inter_core_sync(self, *_: object) -> None:
        """Programs run one by one."""


class _BlockPointer(_Block):  # type: ignore[misc]
    def materialize_pointers(self, checked_axes: Sequence[int]) -> tuple[Handle, Handle]:
        """It checks only the far end of an axis."""
        pointers, mask = super().materialize_pointers(checked_axes)
        for axis in checked_axes:
            numpy.moveaxis(mask, axis, 0)[: max(0, -self.offsets[axis].data.item())] = False
        return pointers, interpreter.TensorHandle(mask, tl.int1)
