"""Running a kernel in Triton's interpreter, mended so that it computes what the compiled kernel does."""

import importlib
import inspect
import itertools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

# The interpreter keeps the program id in a global, so threads would corrupt each other's results.
_LOCK = threading.RLock()


def interpret(kernel: Any, grid: int | tuple[int, ...], arguments: Sequence[Any]) -> None:
    mend()
    with _LOCK:
        kernel[grid if isinstance(grid, tuple) else (grid,)](*arguments)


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
    """From here on, interpreted kernels run through `execute`. Other releases than 3.2 are left alone."""
    if not importlib.import_module("triton").__version__.startswith("3.2."):
        return
    interpreter: Any = importlib.import_module("triton.runtime.interpreter")

    def launch(
        executor: Any, /, *args: Any, grid: object = None, warmup: bool = False, **kwargs: Any
    ) -> None:
        if not warmup:
            execute(executor, executor.grid, bind(executor, args, kwargs)[0])

    interpreter.GridExecutor.__call__ = launch
    interpreter.InterpretedFunction.rewrite = lambda kernel: kernel.fn
    interpreter.InterpretedFunction.__call__ = call_helper


def execute(kernel: Any, grid: Any, values: Mapping[str, Any]) -> None:
    """Run every program of the grid. With a tensor that has no data, there is nothing to compute."""
    import numpy

    axes = (*map(operator.index, grid(dict(values)) if callable(grid) else grid), 1, 1)[:3]
    tensors = {name: _tensor_in(value) for name, value in values.items() if hasattr(value, "data_ptr")}
    if not all(map(has_data, tensors.values())):
        return
    # One copy of each storage, so that tensors which overlap on a device still do.
    storages = {
        one.untyped_storage().data_ptr(): one.untyped_storage() for one in tensors.values() if not one.is_cpu
    }
    copies = {address: storage.cpu() for address, storage in storages.items()}
    interpreter, rewritten = _prepared()
    builder = interpreter.interpreter_builder

    def argument(name: str, value: Any) -> Any:
        if "constexpr" in str(kernel.fn.__annotations__.get(name)):
            return value
        converted = interpreter._implicit_cvt(value)
        if name in tensors and (address := tensors[name].untyped_storage().data_ptr()) in copies:
            converted.handle.data[0] = copies[address].data_ptr() + value.data_ptr() - address
        elif isinstance(value, bool | float):
            dtype = interpreter.tl.int1 if isinstance(value, bool) else interpreter.tl.float32
            handle = builder.get_int1(value) if isinstance(value, bool) else builder.get_fp32(value)
            return interpreter.tl.tensor(handle, dtype)
        return converted

    # Padding lanes hold infinities, which NumPy would warn about.
    with _LOCK, numpy.errstate(all="ignore"):
        try:
            function = rewritten(kernel.fn)
            arguments = {name: argument(name, value) for name, value in values.items()}
            builder.set_grid_dim(*axes)
            for program in itertools.product(*map(range, axes)):
                builder.set_grid_idx(*program)
                function(**arguments)
        except Exception as error:
            raise interpreter.InterpreterError(repr(error)) from error
    for address, storage in storages.items():
        storage.copy_(copies[address])


def call_helper(helper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of one `triton.jit` function from another."""
    return _prepared()[1](helper.fn)(*args, **kwargs)


def _tensor_in(value: Any) -> Any:
    """`triton.reinterpret` wraps a tensor."""
    return value if hasattr(value, "untyped_storage") else value.base


@cache
def _prepared() -> tuple[Any, Callable[[Any], Callable[..., Any]]]:
    """This changes `triton.language` for good, so the process can compile nothing afterwards."""
    from . import interpreter_operations, interpreter_syntax

    interpreter: Any = importlib.import_module("triton.runtime.interpreter")
    interpreter_syntax.patch_language()
    interpreter_operations.patch_builder()
    return interpreter, interpreter_syntax.rewritten
