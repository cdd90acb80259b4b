"""Follows the lanes that a load left unset through the interpreter's operations.

A value with such lanes has an array of flags among its attributes. The numbers stay as they are.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy
import triton.language as tl
from triton.runtime import interpreter

from .interpreter_operations import Array, Handle

_UNSET = "unset"
_Operation = Callable[..., Any]
_Rule = Callable[..., Any]
"""From an operation's arguments to the flags of its result."""
_MOVES = {
    "broadcast", "cat", "expand_dims", "extract_scalar", "extract_slice", "flip", "insert_slice", "join",
    "reshape", "splat", "split", "trans", "unsplat",
}  # fmt: skip
"""These only move lanes about, so they can move the flags too."""
_NOT_VALUES = ("store", "scatter", "index_put", "block_ptr", "advance", "descriptor", "tensor_pointer")


def mark(handle: Handle, unset: Array) -> None:
    if numpy.count_nonzero(unset):
        shape = handle.data.shape
        if unset.shape != shape:
            unset = (
                unset.reshape(shape) if unset.size == handle.data.size else numpy.broadcast_to(unset, shape)
            )
        handle.attr[_UNSET] = unset | handle.attr[_UNSET] if _UNSET in handle.attr else unset


def stored(pointers: Handle, values: Handle, mask: Handle) -> Array | None:
    """The lanes of a store whose value, address or mask is unset, if there are any."""
    if not _any_unset((pointers, values, mask)):
        return None
    lanes: Array = ((_flags(pointers) | _flags(values)) & numpy.asarray(mask.data, bool)) | _flags(mask)
    return lanes if numpy.count_nonzero(lanes) else None


@cache
def following(builder: type) -> type:
    """A subclass of the builder, whose operations pass the flags on."""
    names = [name for name in dir(builder) if name.startswith("create_")]
    return type(
        builder.__name__,
        (builder,),
        {
            name: _followed(name.removeprefix("create_"), getattr(builder, name))
            for name in names
            if not any(word in name for word in _NOT_VALUES)
        },
    )


@cache
def following_rows(operations: Any) -> type:
    """The same for the class of reductions, or of scans."""

    def apply_impl(self: Any, tensors: Any) -> Any:
        results = operations.apply_impl(self, tensors)
        if _any_unset(handles := [one.handle for one in tensors]):
            unset, axis = _lanewise(*handles), None if self.axis is None else int(self.axis)
            if not hasattr(self, "reverse"):
                unset = unset.any(axis)
            elif self.reverse:
                unset = numpy.flip(numpy.logical_or.accumulate(numpy.flip(unset, axis), axis or 0), axis)
            else:
                unset = numpy.logical_or.accumulate(unset, axis or 0)
            for one in results if isinstance(results, tuple | list) else (results,):
                mark(one.handle, numpy.asarray(unset))
        return results

    return type(operations.__name__, (operations,), {"apply_impl": apply_impl})


def _followed(name: str, operation: _Operation) -> _Operation:
    rule = _RULES.get(name, _lanewise)

    def followed(builder: Any, *args: Any, **kwargs: Any) -> Any:
        result = operation(builder, *args, **kwargs)
        if result is None or not _any_unset(args):
            return result
        if name not in _MOVES:
            mark(result, rule(*args))
            return result
        moved = operation(builder, *map(_as_flags, args), **kwargs)
        for one, flags in zip(result, moved, strict=True) if name == "split" else [(result, moved)]:
            mark(one, flags.data)
        return result

    return followed


def _any_unset(values: Any) -> bool:
    for one in values:
        if type(one) is interpreter.TensorHandle:
            if _UNSET in one.attr:
                return True
        elif type(one) is list and _any_unset(one):
            return True
    return False


def _flags(handle: Handle) -> Any:
    """`other` may be None, and a block pointer's mask a bare array."""
    return getattr(handle, "attr", {}).get(_UNSET, numpy.False_)


def _all_flags(handle: Handle) -> Array:
    return numpy.broadcast_to(_flags(handle), handle.data.shape)


def _as_flags(value: Any) -> Any:
    is_handle = type(value) is interpreter.TensorHandle
    return interpreter.TensorHandle(_all_flags(value), tl.int1) if is_handle else value


def _lanewise(*args: Any) -> Any:
    found = [one.attr[_UNSET] for one in args if type(one) is interpreter.TensorHandle and _UNSET in one.attr]
    return reduce(numpy.logical_or, found)


def _unless_decided(is_deciding: Callable[[Array], Array]) -> _Rule:
    """For integers only: an unset float may be NaN, which outlasts a product with zero."""

    def rule(left: Handle, right: Handle) -> Any:
        decided = (is_deciding(left.data) & ~_flags(left)) | (is_deciding(right.data) & ~_flags(right))
        return _lanewise(left, right) & ~decided

    return rule


def _dot(a: Handle, b: Handle, total: Handle, *_: object) -> Any:
    if a.dtype.scalar.is_int():
        pairs = [(_all_flags(a), _flags(b) | (b.data != 0)), (a.data != 0, _all_flags(b))]
        return _flags(total) | (sum(x.astype(numpy.float32) @ y.astype(numpy.float32) for x, y in pairs) > 0)
    return _flags(total) | _all_flags(a).any(-1, keepdims=True) | _all_flags(b).any(-2, keepdims=True)


def _loaded(pointers: Handle, mask: Handle, other: Handle, *_: object) -> Any:
    return _flags(mask) | numpy.where(mask.data, _flags(pointers), _flags(other))


def _counted(values: Handle, _bins: int, mask: Handle = None) -> Any:
    return ((_flags(values) & (True if mask is None else mask.data != 0)) | _flags(mask)).any()


def _nothing(*_: object) -> Any:
    return numpy.False_


_RULES: dict[str, _Rule] = {
    "select": lambda test, yes, no: _flags(test) | numpy.where(test.data, _flags(yes), _flags(no)),
    "and": _unless_decided(lambda data: data == 0),
    "mul": _unless_decided(lambda data: data == 0),
    "or": _unless_decided(lambda data: ~data == 0),
    "dot": _dot,
    "masked_load": _loaded,
    "histogram": _counted,
    "sort": lambda values, axis, _descending: _flags(values).any(axis, keepdims=True),
    "gather": lambda src, at, axis: _flags(at) | numpy.take_along_axis(_all_flags(src), at.data, axis),
    "extern_elementwise": lambda _library, _path, _symbol, operands, *_: _lanewise(*operands),
    "index_select_simd": _nothing,
    "gather_out_to_ub": _nothing,
}
