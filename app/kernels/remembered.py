"""Public functions that remember a call's checks, plan and compiled kernels, for the next call like it.

At decode sizes a kernel takes a few microseconds, which is less than its checks and Triton's launch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor, is_grad_enabled

from ..core.chips import Chip
from ..core.config import Config
from ..core.snapshot import family_of
from ..runtime.answers import Answer
from ..runtime.choice import Choice, record, traces
from ..runtime.dispatcher import Dispatcher
from ..runtime.process import dispatcher_for, dispatchers
from ..runtime.row_patterns import Patterns, Sample
from .autograd.context import LAUNCH, PLAIN, in_place_of, is_traced, route
from .calling import Recording, on_new_default, recording
from .devices import is_current, raw_setting
from .fallback import default_in_effect
from .formats import PrivateTest, any_private, has_formats, private_test
from .other_rows import sizes_by_length
from .replay import Replay, Sizes, replay_of

P = ParamSpec("P")
R = TypeVar("R")

MAX_CALLS = 4096
"""For each function."""

_PLAIN = frozenset(PLAIN)
_SCALARS = frozenset({int, float, bool, str, type(None)})
_SEQUENCES = frozenset({tuple, list, torch.Size})
_NEW: Any = object()
_ALIGNMENT = 16
"""Triton compiles a kernel again for an address that is not a multiple of this."""


class Constant:
    """An argument that never changes, and is remembered by its identity."""


@dataclass(slots=True, eq=False)
class _Known:
    """Calls that run the same kernels under one answer of the dispatcher."""

    chip: str
    answer: Answer
    config: Config
    """That of the answer, or else the default."""
    replay: Replay
    any_private: PrivateTest | None
    """None on a device that has no formats."""
    sizes_at: Callable[[int], Sizes | None] | None = None
    """By length, if it serves a stretch of row counts."""


_Call = tuple[_Known, Sizes, int]
"""With its row count."""


@dataclass(slots=True)
class _Memory:
    """torch 2.7 guards a dictionary that a traced closure holds, and would recompile for each new entry."""

    calls: dict[tuple[Any, ...], _Call | None] = field(default_factory=dict)
    patterns: Patterns[_Known] = field(default_factory=Patterns)

    def clear(self) -> None:
        self.calls, self.patterns = {}, Patterns()

    def keep(self, key: Any, call: _Call | None) -> None:
        if len(self.calls) >= MAX_CALLS:
            self.calls = {}
        self.calls[key] = call

    def widen(self, key: Any, known: _Known, chip: Chip) -> None:
        """Have a call serve the row counts around its own, once one like it has had other rows."""
        choice, replay = known.answer.choice, known.replay
        kind = family_of(choice.workload), chip, replay.fixed
        if found := self.patterns.learn(Sample(key, kind, (choice.workload.rows, *replay.shapes))):
            pattern, length = found
            if sizes_at := sizes_by_length(replay, pattern, length, choice, known.config, chip):
                rows = dispatcher_for(chip.name).reach(choice.workload)
                pattern.add(length, rows, replace(known, sizes_at=sizes_at))

    def still_holds(self, known: _Known, dispatcher: Dispatcher) -> bool:
        """After the dispatcher's answers have changed. If so, the call is counted."""
        if known.sizes_at:
            self.patterns.drop(lambda one: one.answer.stamp is known.answer.stamp)
            return False
        answer = dispatcher.answer(known.answer.choice.workload)
        if answer.choice != known.answer.choice:
            return False
        known.answer = answer
        return dispatcher.count(answer)


def _at_new_rows(known: _Known, length: int, rows: int) -> _Call | None:
    if (sizes := known.sizes_at(length)) is None:  # type: ignore[misc]
        return None
    known.answer.counter.widen(rows)
    return known, sizes, rows


def remembered(function: Callable[P, R], otherwise: Callable[P, R] | None = None) -> Callable[P, R]:
    """A public function of `kernels.ops`, with the same signature and values. No result is a view.

    The function may look at its tensors' layouts but not at their values, and must leave all computing to
    its operator's plan. A call that copies an input, or that runs in the interpreter, is not remembered.
    It may itself call a remembered function, and may act on the dispatcher's choice. Its checks may compare
    sizes with one another, but any other limit on the row count belongs in the operator's spec.

    `otherwise` takes the calls that PyTorch must see, such as one that is traced or needs a gradient. They
    are told apart here, since a second pass over the arguments would cost a sixth of the call.
    """
    memory = _Memory()
    on_new_default.append(memory.clear)

    def learn(key: Any, tensors: list[Tensor], counted: Choice | None, args: Any, kwargs: Any) -> Any:
        recorded = Recording(counted)
        token = recording.set(recorded)
        try:
            result = function(*args, **kwargs)
        finally:
            recording.reset(token)
        # Where two arguments share an address, the recording cannot tell which of them a kernel took.
        is_clear = len({tensor.data_ptr() for tensor in tensors}) == len(tensors)
        if is_clear and len(recorded.choices) == len(recorded.runs) == 1 and is_current(tensors[0].device):
            ((chip, choice),) = recorded.choices
            config = choice.config or default_in_effect(choice.workload, chip)
            replay = replay_of(recorded.runs[0], tensors, result)
            test = private_test(tensors) if has_formats(tensors[0].device) else None
            answer = dispatcher_for(chip.name).answer(choice.workload)
            if replay is None:
                memory.keep(key, None)
            elif answer.choice == choice:
                known = _Known(chip.name, answer, config, replay, test)
                memory.keep(key, (known, replay.sizes, choice.workload.rows))
                memory.widen(key, known, chip)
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
        found = memory.calls.get(key, _NEW)
        if found is _NEW:
            if (found := memory.patterns.find(key, _at_new_rows)) is None:
                is_plain = route(values) == LAUNCH and not any_private(tensors)
                return learn(key, tensors, None, args, kwargs) if is_plain else fallback(*args, **kwargs)
            memory.patterns.keep(memory.calls, key, found)
        elif found is None:
            return ordinary(*args, **kwargs)
        known, sizes, rows = found
        if (replay := known.replay).current_device() != replay.device:
            return ordinary(*args, **kwargs)
        if known.any_private and known.any_private(tensors):
            return ordinary(*args, **kwargs)
        dispatcher, counted = dispatchers.get(known.chip) or dispatcher_for(known.chip), None
        if dispatcher.count(known.answer) or memory.still_holds(known, dispatcher):
            given = len(tensors)
            try:
                result = replay.run(tensors, sizes)
            except Exception:  # The ordinary way meets it again, and knows what to fall back on.
                del tensors[given:]
                counted = known.answer.at(rows)
            else:
                if traces:
                    record(replace(known.answer.at(rows), config=known.config))
                return result
        memory.calls.pop(key, None)
        return learn(key, tensors, counted, args, kwargs)

    return in_place_of(function, call)


def _without_views(result: Any) -> Any:
    """Autograd does not let a view that a custom function returns be changed in place."""
    if type(result) is tuple:
        return tuple(map(_without_views, result))
    return result.detach() if type(result) is Tensor and not result.requires_grad else result
