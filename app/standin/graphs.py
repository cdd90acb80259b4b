"""Graph capture and replay.

A capture runs its work, to learn the shapes, and then undoes it. A replay repeats the operators and launches
on the same memory.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from ..checks.interpreter import has_data, tensors_in

_ALLOCATIONS = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
_thread = threading.local()
_pools = itertools.count(1)


def is_current_stream_capturing() -> bool:
    return hasattr(_thread, "capture")


def graph_pool_handle() -> tuple[int, int]:
    """Each graph keeps its own tensors, so a pool is only a name."""
    return 0, next(_pools)


class NPUGraph:
    def __init__(self) -> None:
        self._pool = graph_pool_handle()
        self._steps: list[Callable[[], object]] | None = None

    def capture_begin(self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global") -> None:
        if is_current_stream_capturing():
            raise RuntimeError("a graph is already being captured")
        if self._steps is not None:
            raise RuntimeError("this NPUGraph already holds a graph; call reset() or make a new one")
        self._pool = pool or self._pool
        _thread.capture = _Capture().__enter__()  # type: ignore[no-untyped-call]

    def capture_end(self) -> None:
        if not is_current_stream_capturing():
            raise RuntimeError("capture_end() was called without capture_begin()")
        capture = vars(_thread).pop("capture")
        capture.__exit__(None, None, None)
        capture.undo()
        self._steps = capture.steps

    def replay(self) -> None:
        if self._steps is None:
            raise RuntimeError("replay() was called without a preceding capture")
        # The steps were recorded below autograd and autocast.
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for step in self._steps:
                step()

    def reset(self) -> None:
        self._steps = None

    def pool(self) -> tuple[int, int]:
        return self._pool


@contextlib.contextmanager
def graph(
    npu_graph: NPUGraph,
    pool: tuple[int, int] | None = None,
    stream: object = None,
    auto_dispatch_capture: bool = False,
    capture_error_mode: str = "global",
) -> Iterator[None]:
    npu_graph.capture_begin(pool, capture_error_mode)
    try:
        yield
    finally:
        npu_graph.capture_end()


@contextlib.contextmanager
def launching(again: Callable[..., object], arguments: tuple[Any, ...]) -> Iterator[None]:
    """Around a kernel's launch, whose writes torch cannot see. A replay calls `again(*arguments)`."""
    if not is_current_stream_capturing():
        yield
        return
    with _disable_current_modes():
        _thread.capture.save(list(tensors_in(arguments)))
        _thread.capture.steps.append(partial(again, *_pinned(arguments)))
        yield


class _Capture(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[Callable[[], object]] = []
        self._before: dict[torch.UntypedStorage, torch.UntypedStorage | None] = {}
        """What each storage held, or None for one that the capture made."""
        self._random_state = torch.get_rng_state()

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if key := _python_kernel(operator):
            # Its own steps are captured, since a replay runs none of the program's code.
            with self:
                return operator._op_dk(key, *args, **kwargs)
        given = _tensors((args, kwargs))
        # Read ones too: some operators, such as batch norm, write without saying so.
        self.save(given)
        result = operator(*args, **kwargs)
        held = {one.untyped_storage() for one in given}
        made = {i: one for i, one in enumerate(_tensors(result)) if one.untyped_storage() not in held}
        self._before.update((one.untyped_storage(), None) for one in made.values())
        name = operator.overloadpacket.__name__
        if name == "lift_fresh":  # Of `torch.tensor`, whose values later steps may overwrite.
            self.steps.append(partial(_pinned(result).copy_, result.clone()))
        elif torch.Tag.inplace_view in operator.tags or name in _ALLOCATIONS:
            pass
        elif made or operator._schema.is_mutable:
            self.steps.append(partial(_repeat, operator, *_pinned((args, kwargs, made))))
        return result

    def save(self, tensors: list[torch.Tensor]) -> None:
        for storage in (one.untyped_storage() for one in tensors if has_data(one)):
            if storage not in self._before:
                self._before[storage] = storage.clone()  # type: ignore[no-untyped-call]

    def undo(self) -> None:
        torch.set_rng_state(self._random_state)
        for storage, saved in self._before.items():
            if saved is not None:
                now, before = (torch.empty(0, dtype=torch.uint8).set_(one) for one in (storage, saved))
                # It may have grown, as an `out` does. One that is mapped from a file may be read-only.
                if not torch.equal(now := now[: len(before)], before):
                    now.copy_(before)


def _repeat(
    operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any], outputs: Mapping[int, torch.Tensor]
) -> None:
    results = _tensors(operator(*args, **kwargs))
    for index, output in outputs.items():
        if output.shape != results[index].shape:
            raise RuntimeError(f"a graph cannot hold {operator}, whose shape depends on its input's values")
        output.copy_(results[index])


def _python_kernel(operator: Any) -> Any:
    """The dispatch key of a custom operator's kernel, if that is written in Python."""
    if operator.namespace != "aten":
        prefix = f"{operator.namespace}/{operator.__name__.removesuffix('.default')}/"
        for key in ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd", ""):
            if prefix + key in torch.library._impls:
                return torch._C.DispatchKey.CPU
    return None


def _tensors(value: object) -> list[torch.Tensor]:
    return [one for one in tree_leaves(value) if isinstance(one, torch.Tensor)]


def _pinned(value: Any) -> Any:
    """A graph holds addresses, so it does not follow a tensor that gets another shape or storage."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, value)
