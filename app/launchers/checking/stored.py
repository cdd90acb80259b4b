"""What a run stores on the objects among its arguments. It is an output, and the objects are put back."""

import copy
from collections import deque
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import Any

import torch

from ...core.config import Config
from ...core.source_names import is_library
from ..calls.autograd_context import is_context
from ..calls.context import MAX_ITEMS
from ..calls.key import tensors_in
from ..decorated import Arguments, Tuned
from .outside import OutsideTensors

_MAX_HOLDERS = 4096
"""The nearest objects and containers that are watched. `self` may lead to a whole model."""


@dataclass(frozen=True)
class Stored:
    """In place of the result of a run that has changed an object."""

    returned: object
    values: dict[str, object]
    """By path, such as `ctx.eps`."""


def restoring(function: Tuned) -> Tuned:
    """A copy whose runs leave objects as they were, so that each run gets a fresh `ctx`."""
    made = copy.copy(function)
    vars(made)["invoke"] = partial(_invoke, function)
    return made


def _invoke(function: Tuned, arguments: Arguments, config: Config) -> object:
    before = list(islice(_holders(arguments), _MAX_HOLDERS))
    # A check and a timing also restore what kernels write. Other runs launch none.
    tensors = OutsideTensors((one for _, one in tensors_in(arguments)), in_place_only=True)
    stored: dict[str, object] = {}
    try:
        with closing(tensors), nullcontext() if OutsideTensors.is_active() else tensors:
            returned = function.invoke(arguments, config)
    finally:
        for name, holder, items in before:
            now = _items(holder)
            changed = [at for at in {**now, **items} if now.get(at, now) is not items.get(at, items)]
            stored |= {f"{name}.{at}": _opened(now.get(at)) for at in changed}
            if changed:
                _put(holder, items)
    return Stored(returned, dict(sorted(stored.items()))) if stored else returned


def _holders(arguments: Arguments) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
    waiting, seen = deque(arguments.items()), set()
    while waiting:
        name, value = waiting.popleft()
        if isinstance(value, MethodType | partial):
            waiting.append((name, value.__self__ if isinstance(value, MethodType) else value.args))
        elif id(value) not in seen and (
            isinstance(value, tuple | list | dict | set | deque) or _is_the_users(value)
        ):
            seen.add(id(value))
            yield name, value, (items := _items(value))
            waiting += [(f"{name}.{at}", item) for at, item in islice(items.items(), MAX_ITEMS)]


def _is_the_users(value: object) -> bool:
    """A library's own state, such as a logger's or a kernel's, must not be turned back."""
    if isinstance(value, SimpleNamespace | torch.nn.Module) or is_context(value):
        return True
    return not (isinstance(value, type | torch.Tensor) or is_library(type(value).__module__))


def _opened(value: object) -> object:
    return _items(value) if _is_the_users(value) and not isinstance(value, tuple) else value


def _items(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, dict | set):
        return dict(holder) if isinstance(holder, dict) else {item: item for item in holder}
    if isinstance(holder, tuple | list | deque):
        return dict(enumerate(holder))
    slots = {name: getattr(holder, name) for name in _slots(holder) if hasattr(holder, name)}
    return {**getattr(holder, "__dict__", {}), **slots}


def _put(holder: Any, items: dict[Any, Any]) -> None:
    if isinstance(holder, dict | set):
        holder.clear()
        holder.update(items)
    elif isinstance(holder, list | deque):
        holder.clear()
        holder.extend(items.values())
    else:
        slots = _slots(holder)
        _put(getattr(holder, "__dict__", {}), {name: one for name, one in items.items() if name not in slots})
        for name in slots:
            if name in items:
                object.__setattr__(holder, name, items[name])
            elif hasattr(holder, name):
                object.__delattr__(holder, name)


def _slots(holder: object) -> list[str]:
    members = (
        one for kind in type(holder).__mro__ if "__slots__" in vars(kind) for one in vars(kind).items()
    )
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]
