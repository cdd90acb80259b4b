"""The operations that the interpreter of each known release gets wrong, or lacks.

It keeps a bf16 value as its 16 bits, and would do integer arithmetic on them.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy
import triton.language as tl
from numpy.typing import NDArray
from triton._C.libtriton import ir
from triton.runtime import interpreter

Handle = Any
Array = NDArray[Any]

_LIBRARY: dict[str, Callable[..., Array]] = {
    "atan": numpy.arctan,
    "ilogb": lambda x: numpy.floor(numpy.log2(numpy.abs(x))),
    "isinf": numpy.isinf,
    "isnan": numpy.isnan,
    "ldexp": lambda x, exponent: numpy.ldexp(x, exponent.astype(numpy.int32)),
    "log1p": numpy.log1p,
    "pow": numpy.power,
    "recip": numpy.reciprocal,
    "relu": lambda x: numpy.maximum(x, 0),
    "round": lambda x: numpy.trunc(x + numpy.copysign(numpy.nextafter(numpy.float32(0.5), 0), x)),
    "tan": numpy.tan,
    "tanh": numpy.tanh,
}
"""Ascend's libdevice builds its other functions from these."""
_SYMBOL = re.compile(rf"__hmf_({'|'.join(_LIBRARY)})(f|Dh|Db|i)?")
_WITHOUT_WARNING = {numpy.nanmax: numpy.fmax.reduce, numpy.nanmin: numpy.fmin.reduce}
"""About a row that holds only NaN."""
_Base: Any = type(interpreter.interpreter_builder)
_Reduce: Any = interpreter.ReduceOps
_Scan: Any = interpreter.ScanOps


def patch_builder(kind: type["Builder"]) -> None:
    builder = interpreter.interpreter_builder
    builder.__class__ = kind
    # It computes overflow checks for assertions that are switched off.
    builder.options = replace(builder.options, sanitize_overflow=False)
    builder.codegen_fns["min_dot_size"] = lambda *_: (1, 1, 1)
    interpreter.ReduceOps, interpreter.ScanOps = _Reductions, _Scans
    # It builds its table again at each call. Only the types of plain scalars can be hashed.
    look_up = interpreter._get_np_dtype
    remembered = cache(look_up)
    interpreter._get_np_dtype = lambda dtype: (remembered if type(dtype) is tl.dtype else look_up)(dtype)


def _is_bf16(dtype: Any) -> bool:
    return bool(dtype.scalar.name == "bf16")


def _numbers(handle: Handle) -> Array:
    data: Array = handle.data
    return _from_bf16(data) if data.dtype == numpy.uint16 and _is_bf16(handle.dtype) else data


def _from_bf16(bits: Array) -> Array:
    return (bits.astype(numpy.uint32) << 16).view(numpy.float32)


def _to_bf16(numbers: Array) -> Array:
    """To the nearest, and a tie to the even one."""
    single = numpy.asarray(numbers, numpy.float32)
    bits = single.view(numpy.uint32)
    rounded = ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(numpy.uint16)
    rounded[numpy.isnan(single)] = 0x7FC0
    return rounded


def _handle(numbers: Array, dtype: Any) -> Handle:
    """A comparison's result is of its own type, whatever was compared."""
    if numbers.dtype == numpy.bool_:
        return interpreter.TensorHandle(numbers, tl.int1)
    return interpreter.TensorHandle(_to_bf16(numbers) if _is_bf16(dtype) else numbers, dtype.scalar)


def converted(numbers: Array, dtype: Any) -> Handle:
    kept_as = numpy.float32 if _is_bf16(dtype) else interpreter._get_np_dtype(dtype.scalar)
    return _handle(numbers.astype(kept_as), dtype)


def _integer(value: Any) -> int:
    return int(value.data.item() if isinstance(value, interpreter.TensorHandle) else value)


def _window(whole: Handle, *parts: Sequence[Any], may_overhang: bool = False) -> Any:
    """`parts` are the offsets, the sizes and the strides."""
    window = []
    for extent, *given in zip(whole.data.shape, *parts, strict=True):
        offset, size, stride = map(_integer, given)
        if offset < 0 or offset + (0 if may_overhang else size - 1) * stride >= extent:
            raise IndexError(f"a slice of {size} from {offset} passes the end of an axis of {extent}")
        window.append(slice(offset, offset + size * stride, stride))
    return tuple(window)


class Builder(_Base):  # type: ignore[misc]
    def run_programs(self, function: Callable[..., Any], arguments: dict[str, Any], axes: Any) -> None:
        for program in itertools.product(*map(range, axes)):
            self.set_grid_idx(*program)
            function(**arguments)

    def get_bf16(self, value: float) -> Handle:
        return _handle(numpy.array([value], numpy.float32), tl.bfloat16)

    def cast_impl(self, src: Handle, dst_type: Any) -> Handle:
        result = converted(_numbers(src), dst_type)
        if dst_type.scalar.is_int():
            result.set_attr("cast_from", src)
        return result

    def create_fp_to_fp(self, src: Handle, dst_type: Any, rounding_mode: Any) -> Handle:
        if _is_bf16(dst_type) and not src.dtype.scalar.is_fp8() and rounding_mode != ir.ROUNDING_MODE.RTZ:
            return self.cast_impl(src, dst_type)
        return super().create_fp_to_fp(src, dst_type, rounding_mode)

    def unary_op(self, arg: Handle, op: Callable[..., Array]) -> Handle:
        return _handle(op(_numbers(arg)), arg.dtype)

    def binary_op(self, lhs: Handle, rhs: Handle, op: Callable[..., Array]) -> Handle:
        return _handle(op(_numbers(lhs), _numbers(rhs)), lhs.dtype)

    def ternary_op(self, lhs: Handle, rhs: Handle, other: Handle, op: Callable[..., Array]) -> Handle:
        return _handle(op(_numbers(lhs), _numbers(rhs), _numbers(other)), other.dtype)

    def create_fma(self, x: Handle, y: Handle, z: Handle) -> Handle:
        return self.ternary_op(x, y, z, lambda a, b, c: a * b + c)

    def create_rsqrt(self, arg: Handle) -> Handle:
        return self.unary_op(arg, lambda x: 1 / numpy.sqrt(x))

    def create_erf(self, arg: Handle) -> Handle:
        import torch

        return converted(torch.from_numpy(_numbers(arg).astype(numpy.float64)).erf().numpy(), arg.dtype)

    def create_dot(self, a: Handle, b: Handle, d: Handle, *options: Any) -> Handle:
        a, b = (self.cast_impl(one, tl.float32) if _is_bf16(one.dtype) else one for one in (a, b))
        return super().create_dot(a, b, d, *options)

    def create_atomic_rmw(
        self, operation: Any, ptr: Handle, val: Handle, mask: Handle, *order: Any
    ) -> Handle:
        """It has no 16-bit floats, and takes a float's maximum as an integer's."""
        name = operation.name
        combine = {"FADD": numpy.add, "MAX": numpy.maximum, "MIN": numpy.minimum}.get(name)
        if combine is None or not val.dtype.scalar.is_floating() or (name, val.data.itemsize) == ("FADD", 4):
            return super().create_atomic_rmw(operation, ptr, val, mask, *order)
        old = numpy.zeros(ptr.data.shape, val.data.dtype)
        waiting = numpy.broadcast_to(mask.data, old.shape).copy()
        # Lanes that share an address take turns.
        while waiting.any():
            lanes = numpy.flatnonzero(waiting)
            turn = numpy.zeros(old.shape, bool)
            turn.flat[lanes[numpy.unique(ptr.data.flat[lanes], return_index=True)[1]]] = True
            now = interpreter.TensorHandle(turn, tl.int1)
            found = self.create_masked_load(ptr, now, None, None, None, False)
            self.create_masked_store(ptr, self.binary_op(found, val, combine), now, None, None)
            old[turn], waiting[turn] = found.data[turn], False
        return interpreter.TensorHandle(old, val.dtype.scalar)

    def create_extern_elementwise(
        self, _library: str, _path: str, symbol: str, arguments: Sequence[Handle], result: Any, _pure: bool
    ) -> Handle:
        known = _SYMBOL.fullmatch(symbol)
        if known is None:
            raise NotImplementedError(f"the interpreter has no {symbol}")
        return converted(_LIBRARY[known[1]](*map(_numbers, arguments)), result)

    def create_extract_slice(self, whole: Handle, *window: Sequence[Any]) -> Handle:
        """Kernels let a last slice pass the end, and mask its store. On a device the rest is anything."""
        inside = whole.data[_window(whole, *window, may_overhang=True)]
        shape = tuple(map(_integer, window[1]))
        if inside.shape == shape:
            return interpreter.TensorHandle(inside.copy(), whole.dtype.scalar)
        # These show in a maximum, a minimum and a sum.
        junk = [numpy.inf, -numpy.inf] if whole.dtype.scalar.is_floating() else [127, -127]
        result = converted(numpy.resize(junk, shape), whole.dtype)
        result.data[tuple(map(slice, inside.shape))] = inside
        return result

    def create_insert_slice(self, whole: Handle, part: Handle, *window: Sequence[Any]) -> Handle:
        result = whole.clone()
        result.data[_window(whole, *window)] = part.data
        return result

    def create_extract_scalar(self, whole: Handle, indexes: Sequence[Any]) -> Handle:
        return interpreter.TensorHandle(
            whole.data[tuple(map(_integer, indexes))].reshape(1), whole.dtype.scalar
        )

    def create_flip(self, src: Handle, axis: int) -> Handle:
        return interpreter.TensorHandle(numpy.flip(src.data, axis).copy(), src.dtype.scalar)

    def create_sort(self, src: Handle, axis: int, descending: bool) -> Handle:
        ascending = self.unary_op(src, lambda x: numpy.sort(x, axis))
        return self.create_flip(ascending, axis) if descending else ascending

    def create_annotation_mark(self, handle: Handle, name: str, value: object) -> None:
        """Only one hint changes a result: a cast is told afterwards to saturate."""
        if name == "overflow_mode" and value == "saturate" and "cast_from" in handle.attr:
            limits, given = numpy.iinfo(handle.data.dtype), _numbers(handle.attr["cast_from"])
            handle.data = given.astype(numpy.float64).clip(limits.min, limits.max).astype(limits.dtype)


class _Reductions(_Reduce):  # type: ignore[misc]
    combine_fn: Any

    def apply_impl(self, tensors: Any) -> Any:
        # It does not recognise triton-ascend's own tl.max and its kin, and would reduce element by element.
        function = self.combine_fn.fn
        if function.__module__.startswith("triton."):
            if function.__name__ == "_elementwise_max_propagate_nan":
                return self.min_max(tensors[0], numpy.max)
            name = function.__name__.removesuffix("_default").replace("_fast", "_left")
            self.combine_fn = getattr(tl.standard, name, self.combine_fn)
        return super().apply_impl(tensors)

    def generic_reduce(self, tensors: Any) -> Any:
        """Halves are combined whole, in their order."""
        shape = tensors[0].handle.data.shape
        axis = 0 if self.axis is None else int(self.axis) % len(shape)
        rows = [
            numpy.moveaxis(one.handle.data.reshape(-1) if self.axis is None else one.handle.data, axis, 0)
            for one in tensors
        ]
        while (count := len(rows[0])) > 1:
            paired = count - count % 2
            halves = ([one[start:paired:2] for one in rows] for start in (0, 1))
            combined = _combine(self, tensors, *halves)
            rows = [numpy.concatenate([new, old[paired:]]) for new, old in zip(combined, rows, strict=True)]
        kept = [1 if self.axis is None or index == axis else n for index, n in enumerate(shape)]
        results = [
            self.to_tensor(row.reshape(kept) if self.keep_dims else row[0], one.dtype)
            for row, one in zip(rows, tensors, strict=True)
        ]
        return results[0] if len(results) == 1 else tuple(results)

    def min_max(self, tensor: Any, val_reduce_op: Any, idx_reduce_op: Any = None) -> Any:
        functions = _WITHOUT_WARNING.get(val_reduce_op, val_reduce_op), idx_reduce_op
        if not _is_bf16(tensor.dtype):
            return super().min_max(tensor, *functions)
        found = super().min_max(tensor.to(tl.float32), *functions)
        return (found[0].to(tl.bfloat16), found[1]) if isinstance(found, tuple) else found.to(tl.bfloat16)

    def sum(self, tensor: Any) -> Any:
        """16-bit floats are added in fp32, as on a device."""
        numbers = _numbers(tensor.handle)
        total = numpy.sum(numbers, self.axis, _accumulator(numbers), keepdims=self.keep_dims)
        result = converted(numpy.atleast_1d(total), tensor.dtype)
        return self.to_tensor(result.data.reshape(total.shape), tensor.dtype)

    def to_tensor(self, data: Any, dtype: Any) -> Any:
        return super().to_tensor(
            numpy.asarray(data).astype(interpreter._get_np_dtype(dtype), copy=False), dtype
        )


class _Scans(_Scan):  # type: ignore[misc]
    def generic_scan(self, tensors: Any) -> Any:
        rows = [numpy.moveaxis(one.handle.data, self.axis, 0).copy() for one in tensors]
        reach = 1
        while reach < len(rows[0]):
            combined = _combine(self, tensors, [one[:-reach] for one in rows], [one[reach:] for one in rows])
            for row, new in zip(rows, combined, strict=True):
                row[reach:] = new
            reach *= 2
        pairs = zip(rows, tensors, strict=True)
        return [self.to_tensor(numpy.moveaxis(row, 0, self.axis), one.dtype) for row, one in pairs]

    def cumsum(self, tensor: Any) -> Any:
        return self._running(numpy.cumsum, tensor)

    def cumprod(self, tensor: Any) -> Any:
        return self._running(numpy.cumprod, tensor)

    def _running(self, function: Callable[..., Array], tensor: Any) -> Any:
        numbers = _numbers(tensor.handle)
        result = converted(function(numbers, self.axis, _accumulator(numbers)), tensor.dtype)
        return [self.to_tensor(result.data, tensor.dtype)]


def _accumulator(numbers: Array) -> Any:
    return numpy.float32 if numbers.dtype == numpy.float16 else None


def _combine(operation: Any, tensors: Any, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
    pairs = zip((*left, *right), (*tensors, *tensors), strict=True)
    results = operation.combine_fn(*(operation.to_tensor(data, one.dtype) for data, one in pairs))
    return [one.handle.data for one in (results if isinstance(results, tuple) else (results,))]
