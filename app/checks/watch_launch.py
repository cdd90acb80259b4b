"""Attaches the watch to the interpreter for one launch, so that other launches pay nothing for it."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy
from triton._C.libtriton import interpreter as native
from triton.runtime import interpreter

from . import watch_lanes as lanes
from .interpreter_operations import Handle
from .watch_memory import Memory, untagged

_BUILDER: Any = interpreter.interpreter_builder


def run_watched(
    memory: Memory, semantic: Any, function: Callable[..., Any], arguments: dict[str, Any], axes: Any
) -> None:
    """`semantic` is what has this release's `load`."""
    with ExitStack() as undo:
        launch = _Launch(memory, semantic, undo)
        _BUILDER.run_programs(partial(launch.run_program, function), arguments, axes)


class _Launch:
    def __init__(self, memory: Memory, semantic: Any, undo: ExitStack) -> None:
        self._memory, self._undo = memory, undo
        self._follows_lanes = False
        for name in ("load", "store", "atomic_rmw", "atomic_cas"):
            self._replace(native, name, getattr(memory, name))
        load = semantic.load
        self._replace(semantic, "load", lambda *args, **kwargs: self._load(load, args, kwargs))
        own: dict[str, Callable[..., Any]] = {
            "create_ptr_to_int": self._address,
            "create_masked_store": self._store,
            "create_atomic_rmw": self._atomic_rmw,
            "create_atomic_cas": self._atomic_cas,
            "create_custom_op_for_inter_core_sync": self._sync,
            "sync_block_all": partial(self._sync, "sync_block_all"),
        }
        for name, method in own.items():
            setattr(_BUILDER, name, method)
            undo.callback(delattr, _BUILDER, name)

    def run_program(self, function: Callable[..., Any], /, **arguments: Any) -> None:
        # The second of a pair of vector cores runs the whole grid again, the part that they share included.
        if not any(_BUILDER.grid_idx):
            self._memory.forget_accesses()
        self._memory.order.begin_program()
        function(**arguments)

    def _replace(self, owner: Any, name: str, value: Any) -> None:
        self._undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _load(self, load: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The builder cannot tell that `other` was left out: it is given zeros, which no release promises."""
        given = dict(zip(_parameters(load), args, strict=False), **kwargs)
        self._memory.is_volatile = given["is_volatile"]
        result = load(*args, **kwargs)
        self._memory.is_volatile = False
        if self._memory.last_mask is not None and given["other"] is None and not given["padding_option"]:
            self._follow_lanes()
            lanes.mark(result.handle, ~self._memory.last_mask)
        return result

    def _follow_lanes(self) -> None:
        if not self._follows_lanes:
            self._follows_lanes = True
            self._replace(_BUILDER, "__class__", lanes.following(_BUILDER.__class__))
            for name in ("ReduceOps", "ScanOps"):
                self._replace(interpreter, name, lanes.following_rows(getattr(interpreter, name)))

    def _address(self, pointers: Handle, dtype: Any) -> Handle:
        """A kernel may store an address, or compare it with one that the launcher passed."""
        result = type(_BUILDER).create_ptr_to_int(_BUILDER, pointers, dtype)
        result.data = untagged(result.data).view(result.data.dtype)
        return result

    def _store(self, pointers: Handle, values: Handle, mask: Handle, *hints: Any) -> None:
        self._check_lanes(pointers, values, mask)
        type(_BUILDER).create_masked_store(_BUILDER, pointers, values, mask, *hints)

    def _atomic_rmw(self, operation: Any, pointers: Handle, values: Handle, mask: Handle, *order: Any) -> Any:
        self._check_lanes(pointers, values, mask)
        # Those on floats may be made of a load and a store.
        self._memory.is_atomic = values.dtype.scalar.is_floating()
        old = type(_BUILDER).create_atomic_rmw(_BUILDER, operation, pointers, values, mask, *order)
        self._memory.is_atomic = False
        return old

    def _atomic_cas(self, pointers: Handle, expected: Handle, values: Handle, *order: Any) -> Any:
        for one in (expected, values):
            self._check_lanes(pointers, one, _BUILDER.get_int1(True))
        return type(_BUILDER).create_atomic_cas(_BUILDER, pointers, expected, values, *order)

    def _check_lanes(self, pointers: Handle, values: Handle, mask: Handle) -> None:
        if self._follows_lanes and (unset := lanes.stored(pointers, values, mask)) is not None:
            self._memory.report("uninitialised", pointers.data.view(numpy.int64).item(unset.argmax()))

    def _sync(self, name: str, *_: object) -> None:
        """Programs that wait for each other at a barrier cannot be judged one by one."""
        if name == "sync_block_all":
            self._memory.sees_races = False


@cache
def _parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)
