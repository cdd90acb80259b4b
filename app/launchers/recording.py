"""Recording the Triton launches that any Python code makes."""

import contextlib
import importlib
import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from types import FrameType
from typing import Any

import torch

from ..checks import interpreter
from ..compiler.compiled import digest
from ..core.triton_release import FOLD_GRID
from ..operators.request import (
    ALLOW_GLOBALS,
    DTYPE_NAMES,
    KernelRequest,
    Pointer,
    constexprs_of,
    unspecialised_of,
)
from ..operators.source import Opaque
from ..operators.source_reading import carry, is_jit_function, source_of
from ..standin.relaunch import Relaunchable

_NOT_THE_USERS = ("triton", "torch", "tiletune", "contextlib")


@dataclass(frozen=True)
class RecordedLaunch:
    request: KernelRequest
    location: str
    """`file:line` of the launch in the user's code."""
    is_trial: bool
    """Whether `triton.autotune` made it to time a config."""
    shapes: Mapping[str, tuple[int, ...]]
    """Of the arguments that are tensors."""
    tuning: str | None
    """What the trials of one autotuned launch have in common."""
    _warm_up: Callable[[], Any] = field(repr=False, compare=False)

    def compile(self) -> str:
        """Compile without launching, and return what tells the binary from others. It holds no tensor."""
        with _unrecorded():
            compiled = self._warm_up()
        return str(compiled.hash) if compiled else digest(self.request.specialisation())

    def load(self) -> None:
        """Compile, build the launcher and load the binary, none of which a graph's capture could do."""
        with _unrecorded():
            if compiled := self._warm_up():
                compiled[self.request.axes]


Around = Callable[[RecordedLaunch], contextlib.AbstractContextManager[object]]


@dataclass(frozen=True, eq=False)
class _Recorder:
    on_launch: Callable[[RecordedLaunch], None]
    run: bool
    thread: int | None
    on_failure: Callable[[RecordedLaunch, Exception], None] | None
    around: Around | None


_recorders: tuple[_Recorder, ...] = ()
_patches = contextlib.ExitStack()
_lock = threading.Lock()
_thread = threading.local()


@contextlib.contextmanager
def recording(
    on_launch: Callable[[RecordedLaunch], None],
    run: bool,
    *,
    all_threads: bool = False,
    on_failure: Callable[[RecordedLaunch, Exception], None] | None = None,
    around: Around | None = None,
) -> Iterator[None]:
    """Call `on_launch` before each launch of this thread. Without `run`, nothing is compiled or launched.

    Recordings nest: a launch goes from the innermost outwards, as far as the first that does not run it.
    `on_failure` takes the interpreter's errors, and the program then goes on. A launch runs inside the
    context that `around` gives for it.
    """
    global _recorders
    recorder = _Recorder(on_launch, run, None if all_threads else threading.get_ident(), on_failure, around)
    with _lock:
        if not _recorders:
            _intercept()
        _recorders = (recorder, *_recorders)
    try:
        yield
    finally:
        with _lock:
            _recorders = tuple(one for one in _recorders if one is not recorder)
            if not _recorders:
                _patches.close()


@contextlib.contextmanager
def _unrecorded() -> Iterator[None]:
    before, _thread.paused = getattr(_thread, "paused", False), True
    try:
        yield
    finally:
        _thread.paused = before


def _listening() -> list[_Recorder]:
    if getattr(_thread, "paused", False):
        return []
    mine = [one for one in _recorders if one.thread in (None, threading.get_ident())]
    return mine[: next((index + 1 for index, one in enumerate(mine) if not one.run), None)]


def _intercept() -> None:
    """Only while something records, so that other launches cost what they did."""
    triton = importlib.import_module("triton")
    jit_run = triton.JITFunction.run

    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _run(kernel, partial(jit_run, kernel), *args, **kwargs)

    _patch(triton.JITFunction, "run", run)
    _intercept_compiled(triton.compiler.CompiledKernel)
    if batching := sys.modules.get("triton.backends.ascend.block_batching"):
        _intercept_compiled(batching.BatchKernel)
    if module := sys.modules.get("triton.runtime.interpreter"):
        _intercept_interpreted(module.InterpretedFunction)


def _intercept_compiled(kind: Any) -> None:
    index = kind.__getitem__

    def get_item(compiled: Any, grid: Any) -> Any:
        if _listening() and is_jit_function(getattr(compiled.src, "fn", None)):
            return _from_compiled(compiled)[grid]
        return index(compiled, grid)

    _patch(kind, "__getitem__", get_item)


def _intercept_interpreted(kind: Any) -> None:
    """In Triton 3.2, `run` is an attribute of each instance, and indexing does not go through it."""
    if os.environ.get("TRITON_INTERPRET") == "1":
        interpreter.mend()
    class_run, index = vars(kind).get("run"), kind.__getitem__

    def get_run(kernel: Any) -> Any:
        return partial(_run, kernel, vars(kernel).get("run") or partial(class_run, kernel))

    def get_item(kernel: Any, grid: Any) -> Any:
        def launch(*args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            return index(kernel, grid)(*args, **kwargs)

        return partial(_run, kernel, launch, grid=grid, warmup=False)

    _patch(kind, "run", property(get_run, lambda kernel, run: vars(kernel).update(run=run)))
    _patch(kind, "__getitem__", get_item)


def _patch(kind: type, name: str, replacement: object) -> None:
    if name in vars(kind):
        _patches.callback(setattr, kind, name, vars(kind)[name])
    else:
        _patches.callback(delattr, kind, name)
    setattr(kind, name, replacement)


def _run(
    kernel: Any, proceed: Callable[..., Any], /, *args: Any, grid: Any, warmup: bool, **kwargs: Any
) -> Any:
    recorders = _listening()
    if not recorders:
        return proceed(*args, grid=grid, warmup=warmup, **kwargs)
    values, options = interpreter.bind(kernel, args, kwargs)
    options.pop("stream", None)
    launch = None
    if not warmup:
        grid = tuple(grid(dict(values)) if callable(grid) else grid)
        if request := _request(kernel, values, options, grid):
            location, tuning = _origin(kernel, request)
            shapes = {name: tuple(one.shape) for name, one in values.items() if isinstance(one, torch.Tensor)}
            warm_up = partial(_warm_up, kernel, request, options)
            launch = RecordedLaunch(request, location, tuning is not None, shapes, tuning, warm_up)
            for recorder in recorders:
                recorder.on_launch(launch)
    compiled = None
    if recorders[-1].run:
        try:
            with _unrecorded(), contextlib.ExitStack() as contexts:
                for recorder in recorders:
                    if launch and recorder.around:
                        contexts.enter_context(recorder.around(launch))
                compiled = proceed(*args, grid=grid, warmup=warmup, **kwargs)
        except sys.modules["triton"].InterpreterError as error:
            handlers = [recorder.on_failure for recorder in recorders if recorder.on_failure]
            if not (launch and handlers):
                raise
            handlers[0](launch, error)
    return Relaunchable(
        kernel, {name: values[name] for name in sorted(constexprs_of(kernel))}, options, compiled
    )


def _warm_up(kernel: Any, request: KernelRequest, options: Mapping[str, Any]) -> Any:
    return kernel.run(*request.values().values(), grid=request.axes, warmup=True, **options)


def _from_compiled(compiled: Any) -> Relaunchable:
    """A wrapper has kept this from a launch before the recording began."""
    # A `BatchKernel` holds the binary that was asked for, and one with merged programs.
    asked = getattr(compiled, "baseline", compiled)
    kernel, metadata, given = asked.src.fn, asked.metadata, asked.src.constants
    # Triton 3.2 keys them by name, and later releases by position.
    keys = {name: name if name in given else (index,) for index, name in enumerate(kernel.arg_names)}
    constants = {name: given[keys[name]] for name in constexprs_of(kernel)}
    defaults = sys.modules["triton.compiler"].make_backend(metadata.target).parse_options({})
    options = {
        one.name: value
        for one in fields(defaults)
        if one.init
        and isinstance(value := getattr(metadata, one.name, None), int | str)
        and value != getattr(defaults, one.name)
        and one.name not in ("kernel_name", "parallel_mode", "stream")
    }
    return Relaunchable(kernel, constants, options, compiled)


def _request(
    kernel: Any, values: Mapping[str, Any], options: Mapping[str, Any], grid: tuple[Any, ...]
) -> KernelRequest | None:
    """None for an empty grid."""
    if not 1 <= len(grid) <= 3:
        raise ValueError(f"a grid has one to three axes, and that of {kernel.fn.__name__} has {len(grid)}")
    first, second, third = (*map(operator.index, grid), 1, 1)[:3]
    if min(first, second, third) <= 0:
        return None
    every_option = {**options, **(getattr(kernel, "bishengir_option", None) or {})}
    carried: dict[str, Any] = {name: carry(value, _argument) for name, value in values.items()}
    return KernelRequest(
        kernel.fn.__module__,
        kernel.fn.__name__,
        carried,
        constexprs_of(kernel),
        unspecialised_of(kernel),
        {name: value for name, value in every_option.items() if value is not None},
        first * second * third,
        (second, third),
        source_of(kernel),
        {name: os.environ[name] for name in (FOLD_GRID, ALLOW_GLOBALS) if name in os.environ},
    )


def _argument(value: Any) -> object:
    if not hasattr(value, "data_ptr"):
        return source_of(value) if is_jit_function(value) else Opaque(type(value).__name__)
    name = str(value.dtype).removeprefix("torch.")
    dtype = DTYPE_NAMES.get(name, name)
    # `triton.reinterpret` wraps a tensor.
    tensor = value if isinstance(value, torch.Tensor) else getattr(value, "base", None)
    if tensor is None:
        return Pointer(dtype, 0, 0, value.data_ptr() % 16 == 0)
    size = tensor.element_size()
    address = tensor.data_ptr() if interpreter.has_data(tensor) else int(tensor.storage_offset()) * size
    elements = math.prod(
        n if stride else min(n, 1) for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return Pointer(dtype, tensor.stride(0) if tensor.ndim else 0, elements * size, address % 16 == 0)


def _origin(kernel: Any, request: KernelRequest) -> tuple[str, str | None]:
    """The first frame of the user's outside the kernel's wrappers, and the tuning if one is timing."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        frames.append(frame)
        frame = frame.f_back
    start = max((index + 1 for index, one in enumerate(frames) if _wraps(one, kernel)), default=0)
    users = (one for one in frames[start:] if _package(one) not in _NOT_THE_USERS)
    site = next(users, frames[-1])
    location = f"{site.f_code.co_filename}:{site.f_lineno}"
    if not any(one.f_code.co_name in ("_bench", "_batch_bench") for one in frames[:start]):
        return location, None
    # What the outermost wrapper was given is the user's, and the rest is the config's.
    outer = frames[start - 1].f_locals
    names = [*kernel.arg_names[: len(outer.get("args", ()))], *outer.get("kwargs", ())]
    return location, digest(repr((location, request.source, [request.arguments.get(name) for name in names])))


def _wraps(frame: FrameType, kernel: Any) -> bool:
    if frame.f_code.co_name not in ("run", "<lambda>"):
        return False
    wrapper = frame.f_locals.get("self")
    while hasattr(wrapper, "arg_names") and wrapper is not kernel:
        wrapper = getattr(wrapper, "fn", None)
    return wrapper is kernel


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
