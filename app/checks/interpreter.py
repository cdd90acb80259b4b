"""Running a kernel in Triton's interpreter, mended so that it computes what the compiled kernel does."""

import importlib
import inspect
import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from ..core.errors import HostError
from ..core.target import package_version, triton_version
from ..core.triton_release import Release, ascend_release, installed
from .watch import is_watching

_REPAIRS = {
    Release.ASCEND_3_2: ".interpreter_32",
    Release.ASCEND_3_6: ".interpreter_36",
    Release.UPSTREAM_3_6: ".interpreter_36",
}
# The interpreter keeps the program id in a global, so threads would corrupt each other's results.
_LOCK = threading.RLock()


def bind(
    kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A launch's value for each parameter, in their order, and its options for the compiler."""
    signature = getattr(kernel, "signature", None) or inspect.signature(kernel.fn)
    named = {name: value for name, value in kwargs.items() if name in signature.parameters}
    try:
        bound = signature.bind(*args, **named)
    except TypeError as error:
        raise TypeError(f"{kernel.fn.__name__}: {error}") from None
    bound.apply_defaults()
    return dict(bound.arguments), {name: value for name, value in kwargs.items() if name not in named}


def has_data(tensor: Any) -> bool:
    """Meta tensors have none, and nor have those with which `torch.compile` traces."""
    return bool(tensor.untyped_storage().device.type != "meta")


@cache
def mend() -> None:
    """From here on, interpreted kernels run through `execute`. An unknown release only gets the lock."""
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    unmended = interpreter.GridExecutor.__call__

    def launch(
        executor: Any, /, *args: Any, grid: object = None, warmup: bool = False, **kwargs: Any
    ) -> None:
        if not warmup:
            for hook in getattr(executor, "pre_run_hooks", ()):
                hook(*args, **kwargs)
            execute(executor, executor.grid, bind(executor, args, kwargs)[0])

    def launch_unmended(*args: Any, **kwargs: Any) -> None:
        with _LOCK:
            unmended(*args, **kwargs)

    if installed() is None:
        interpreter.GridExecutor.__call__ = launch_unmended
        return
    interpreter.GridExecutor.__call__ = launch
    interpreter.InterpretedFunction.rewrite = lambda kernel: kernel.fn
    interpreter.InterpretedFunction.__call__ = call_helper


def execute(kernel: Any, grid: Any, values: Mapping[str, Any]) -> None:
    """Run every program of the grid. With a tensor that has no data, there is nothing to compute."""
    import numpy

    axes = (*map(operator.index, grid(dict(values)) if callable(grid) else grid), 1, 1)[:3]
    tensors = list(tensors_in(tuple(values.values())))
    if not all(map(has_data, tensors)):
        return
    # One copy of each storage, so that tensors which overlap on a device still do.
    storages = {one.untyped_storage().data_ptr(): one.untyped_storage() for one in tensors if not one.is_cpu}
    copies = {address: storage.cpu() for address, storage in storages.items()}
    interpreter, rewritten, repairs = _prepared()
    builder = interpreter.interpreter_builder
    run_programs, memory = builder.run_programs, None
    if is_watching():
        from .watch_launch import run_watched
        from .watch_memory import Memory

        memory = Memory(kernel.fn.__name__)
        run_programs = partial(run_watched, memory, repairs.SEMANTIC)

    def argument(name: str, value: Any) -> Any:
        if isinstance(value, tuple):
            parts = (argument(f"{name}[{index}]", one) for index, one in enumerate(value))
            return getattr(value, "_make", tuple)(parts)
        if isinstance(value, bool):
            return interpreter.tl.tensor(builder.get_int1(value), interpreter.tl.int1)
        if isinstance(value, float):
            return interpreter.tl.tensor(builder.get_fp32(value), interpreter.tl.float32)
        converted = interpreter._implicit_cvt(value)
        for tensor in tensors_in(value):
            original = tensor.untyped_storage()
            storage = copies.get(original.data_ptr(), original)
            pointer = storage.data_ptr() + tensor.data_ptr() - original.data_ptr()
            if memory:
                pointer = memory.tagged(name, pointer, tensor.element_size(), storage)
            getattr(converted.handle, "base", converted.handle).data[0] = pointer
        return converted

    # Padding lanes hold infinities, which NumPy would warn about.
    with _LOCK, numpy.errstate(all="ignore"):
        try:
            function = rewritten(kernel.fn)
            hints = kernel.fn.__annotations__
            arguments = {
                name: value if "constexpr" in str(hints.get(name)) else argument(name, value)
                for name, value in values.items()
            }
            builder.set_grid_dim(*axes)
            run_programs(function, arguments, axes)
        except Exception as error:
            raise interpreter.InterpreterError(repr(error)) from error
    for address, storage in storages.items():
        storage.copy_(copies[address])


def call_helper(helper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of one `triton.jit` function from another."""
    return _prepared()[1](helper.fn)(*args, **kwargs)


def tensors_in(value: Any) -> Iterator[Any]:
    """`triton.reinterpret` and a tensor descriptor have theirs as `base`."""
    if isinstance(value, tuple):
        for one in value:
            yield from tensors_in(one)
    elif hasattr(tensor := getattr(value, "base", value), "untyped_storage"):
        yield tensor


@cache
def _prepared() -> tuple[Any, Callable[[Any], Callable[..., Any]], Any]:
    """This changes `triton.language` for good, so the process can compile nothing afterwards."""
    if installed() is None and not package_version("triton-ascend"):
        raise HostError(f"tiletune cannot mend the interpreter of Triton {triton_version()}; install 3.6")
    from . import interpreter_syntax

    repairs = importlib.import_module(_REPAIRS[installed() or ascend_release()], __package__)
    repairs.patch()
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    return interpreter, interpreter_syntax.rewritten, repairs
