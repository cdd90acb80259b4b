"""Public functions that remember a call's checks, plan and compiled kernels, for the next call like it.

At decode sizes a kernel takes a few microseconds, which is less than its checks and Triton's launch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor, is_grad_enabled

from ..core.config import Config
from ..runtime.choice import Choice, record, traces
from ..runtime.process import dispatcher_for
from .autograd.context import LAUNCH, PLAIN, in_place_of, is_traced, route
from .calling import Recording, on_new_default, recording
from .devices import is_current, raw_setting
from .fallback import default_in_effect
from .formats import PrivateTest, any_private, has_formats, private_test
from .replay import Replay, replay_of

P = ParamSpec("P")
R = TypeVar("R")

MAX_CALLS = 4096
"""For each function."""

_PLAIN = frozenset(PLAIN)
_SCALARS = frozenset({int, float, bool, str, type(None)})
_SEQUENCES = frozenset({tuple, list, torch.Size})
_ALIGNMENT = 16
"""Triton compiles a kernel again for an address that is not a multiple of this."""


class Constant:
    """An argument that never changes, and is remembered by its identity."""


@dataclass(slots=True, eq=False)
class _Known:
    chip: str
    choice: Choice
    config: Config
    """That of the choice, or else the default."""
    replay: Replay
    any_private: PrivateTest | None
    """None on a device that has no formats."""


@dataclass(slots=True)
class _Memory:
    """torch 2.7 guards a dictionary that a traced closure holds, and would recompile for each new entry."""

    calls: dict[tuple[Any, ...], _Known | None]


def remembered(function: Callable[P, R], otherwise: Callable[P, R] | None = None) -> Callable[P, R]:
    """A public function of `kernels.ops`, with the same signature and values. No result is a view.

    The function may look at its tensors' layouts but not at their values, and must leave all computing to
    its operator's plan. A call that copies an input, or that runs in the interpreter, is not remembered.
    It may itself call a remembered function, and may act on the dispatcher's choice.

    `otherwise` takes the calls that PyTorch must see, such as one that is traced or needs a gradient. They
    are told apart here, since a second pass over the arguments would cost a sixth of the call.
    """
    memory = _Memory({})
    on_new_default.append(memory.calls.clear)

    def learn(key: Any, tensors: list[Tensor], counted: Choice | None, args: Any, kwargs: Any) -> Any:
        recorded = Recording(counted)
        token = recording.set(recorded)
        try:
            result = function(*args, **kwargs)
        finally:
            recording.reset(token)
        if len(memory.calls) >= MAX_CALLS:
            memory.calls.clear()
        # Where two arguments share an address, the recording cannot tell which of them a kernel took.
        is_clear = len({tensor.data_ptr() for tensor in tensors}) == len(tensors)
        if is_clear and len(recorded.choices) == len(recorded.runs) == 1 and is_current(tensors[0].device):
            ((chip, choice),) = recorded.choices
            config = choice.config or default_in_effect(choice.workload, chip)
            replay = replay_of(recorded.runs[0], tensors, result)
            test = private_test(tensors) if has_formats(tensors[0].device) else None
            memory.calls[key] = _Known(chip.name, choice, config, replay, test) if replay else None
        return _without_views(result)

    def ordinary(*args: Any, **kwargs: Any) -> Any:
        return _without_views(function(*args, **kwargs))

    fallback: Callable[..., Any] = otherwise or ordinary

    def call(*args: Any, **kwargs: Any) -> Any:
        # A remembered caller that is recording needs to see the ordinary way.
        if is_traced() or recording.get() is not None:
            return fallback(*args, **kwargs)
        # All that the checks and Triton can depend on. Sizes and strides follow from it, and so does
        # whether they are 1 or a multiple of 16. Nested tuples are the quickest to build.
        key: Any = raw_setting(b"TILETUNE_CHIP")
        values = args
        if kwargs:
            key, values = (key, *kwargs), (*args, *kwargs.values())
        tensors, has_grad = [], is_grad_enabled()
        try:
            for value in values:
                if (kind := type(value)) in _PLAIN:
                    if (has_grad and value.requires_grad) or value.is_neg():
                        key = None
                        break
                    tensors.append(value)
                    strides = value.is_contiguous() or value.stride()
                    key = key, value.dtype, value.device, value.data_ptr() % _ALIGNMENT, strides, value.shape
                elif kind in _SCALARS or isinstance(value, Constant):
                    key = key, kind, value  # 1, 1.0 and True are equal, but the checks tell them apart.
                elif kind in _SEQUENCES and _SCALARS.issuperset(kinds := tuple(map(type, value))):
                    key = key, kind, kinds, *value
                else:
                    key = None
                    break
        except (TypeError, RuntimeError):  # PyTorch's, for a tensor that has no address or no strides.
            key = None
        if key is None:
            return fallback(*args, **kwargs)
        known = memory.calls.get(key)
        if known is None and key not in memory.calls:
            is_plain = route(values) == LAUNCH and not any_private(tensors)
            return learn(key, tensors, None, args, kwargs) if is_plain else fallback(*args, **kwargs)
        if known is None or (replay := known.replay).current_device() != replay.device:
            return ordinary(*args, **kwargs)
        if known.any_private and known.any_private(tensors):
            return ordinary(*args, **kwargs)
        choice = dispatcher_for(known.chip).answer(known, known.choice.workload)
        if choice is known.choice or choice == known.choice:
            known.choice, given = choice, len(tensors)
            try:
                result = replay.run(tensors)
            except Exception:  # The ordinary way meets it again, and knows what to fall back on.
                del tensors[given:]
            else:
                if traces:
                    record(replace(choice, config=known.config))
                return result
        memory.calls.pop(key, None)
        return learn(key, tensors, choice, args, kwargs)

    return in_place_of(function, call)


def _without_views(result: Any) -> Any:
    """Autograd does not let a view that a custom function returns be changed in place."""
    if type(result) is tuple:
        return tuple(map(_without_views, result))
    return result.detach() if type(result) is Tensor and not result.requires_grad else result
