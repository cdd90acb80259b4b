"""The `ctx` of an `autograd.Function`, in forms that a key can read and a description can make again."""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ...core.errors import InputError

SAVED = "saved_tensors"


class StillPacked(InputError):
    """A key needs saved tensors, which under checkpointing can be unpacked only once."""


class _Proxy:
    """It unpacks the saved tensors when they are first asked for, and passes all else on."""

    __slots__ = ("_ctx", "_unpacked")
    _ctx: Any
    _unpacked: dict[str, Any]

    def __init__(self, ctx: Any) -> None:
        object.__setattr__(self, "_ctx", ctx)
        object.__setattr__(self, "_unpacked", {})

    def __getattr__(self, name: str) -> Any:
        if name != SAVED:
            return getattr(self._ctx, name)
        if not self._unpacked:
            self._unpacked[SAVED] = self._ctx.saved_tensors
        return self._unpacked[SAVED]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._ctx, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._ctx, name)


def is_context(value: object) -> bool:
    """PyTorch's own, a proxy or a stand-in."""
    autograd = sys.modules.get("torch.autograd.function")
    return autograd is not None and isinstance(value, (_Proxy, autograd.FunctionCtx))


def is_packed(value: object) -> bool:
    """Whether it is PyTorch's own."""
    return is_context(value) and hasattr(type(value), SAVED)


def proxy_for(value: Any) -> Any:
    """Any other value than PyTorch's own `ctx` is its own."""
    return _named(type(value).__name__, _Proxy)(value) if is_packed(value) else value


def readable(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With a proxy for each `ctx`. The launcher must get it too, or it unpacks the saved tensors again."""
    return {name: proxy_for(value) for name, value in arguments.items()}


def state_of(ctx: Any) -> dict[str, Any]:
    """What a launcher can read of it. It unpacks nothing, so make the call's `Context` first."""
    own, unpacked = (ctx._ctx, ctx._unpacked) if isinstance(ctx, _Proxy) else (ctx, {})
    state = {"needs_input_grad": getattr(own, "needs_input_grad", ()), **vars(own), **unpacked}
    return dict(sorted(state.items()))


def stand_in(name: str, state: Mapping[str, Any]) -> Any:
    """It has the key of the `ctx` whose type has this name, and keeps what is saved as attributes."""
    ctx = _named(name, sys.modules["torch.autograd.function"].FunctionCtx)()
    vars(ctx).update(state)
    return ctx


@lru_cache(1024)
def _named(name: str, base: type) -> Any:
    return type(name, (base,), {"__slots__": ()})
