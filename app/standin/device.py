"""`torch.npu`, with the chip's answers."""

import contextlib
import dis
import inspect
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

import torch

from . import chip, graphs

_MEMORY_BYTES = 64 << 30
"""The chip table has no figure for it. It is that of most A2 and A3 cards."""
_NO_EFFECT = (
    "init",
    "_lazy_init",
    "set_device",
    "set_stream",
    "synchronize",
    "empty_cache",
    "host_empty_cache",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_compile_mode",
    "set_option",
    "reset_peak_memory_stats",
    "reset_max_memory_allocated",
)
_ZERO = (
    "current_device",
    "memory_allocated",
    "max_memory_allocated",
    "memory_reserved",
    "max_memory_reserved",
)
_OF_GRAPHS = ("NPUGraph", "graph", "graph_pool_handle", "is_current_stream_capturing")


class NoStandIn(AttributeError):
    """`hasattr` is then false, so a program that has a fallback takes it."""

    def __init__(self, name: str, needs: str = "a real NPU") -> None:
        super().__init__(f"{name} has no stand-in in tiletune, and needs {needs}")


class Unusable(type):
    """What fails only when it is called. As a class, it also serves in annotations and as a base."""

    def __call__(cls, *_: object, **__: object) -> Any:
        raise NoStandIn(*cls._cause)

    # It may stand for a setting, which must not pass for true.
    __bool__ = __call__

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return unusable(*cls._cause)


def unusable(name: str, needs: str) -> Any:
    return Unusable(name, (), {"_cause": (name, needs)})


def module(name: str, members: dict[str, Any], needs: str = "a real NPU") -> ModuleType:
    """An importable module, in which any other name is an error that says so."""

    def missing(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        if _is_only_named(sys._getframe(1)):
            return unusable(f"{name}.{attribute}", needs)
        raise NoStandIn(f"{name}.{attribute}", needs)

    made = sys.modules[name] = ModuleType(name)
    vars(made).update({"__getattr__": missing, **members}, __spec__=ModuleSpec(name, None), __path__=[])
    return made


def _is_only_named(caller: FrameType) -> bool:
    """While it is imported, a library names much that no test calls. In a `try`, it has a fallback."""
    code, at = caller.f_code, caller.f_lasti
    step = dis.opname[code.co_code[at]]
    is_at_import = step == "LOAD_ATTR" and not code.co_flags & inspect.CO_OPTIMIZED
    if step != "IMPORT_FROM" and not is_at_import:
        return False
    return not any(one.start <= at < one.end for one in vars(dis.Bytecode(code))["exception_entries"])


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._time = 0.0

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        """The interpreter's, which says nothing about a device."""
        return (end._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def synchronize(self, *_: object) -> None:
        pass

    wait = reset = synchronize


class Stream(Event):
    npu_stream = 0
    wait_stream = wait_event = Event.synchronize

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event


class Scope(contextlib.AbstractContextManager[None]):
    """There is one device, and all work is done when its call returns."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass


def install() -> ModuleType:
    stream = Stream()
    amp = {
        "autocast": partial(torch.autocast, "cpu"),
        "GradScaler": partial(torch.amp.GradScaler, "cpu"),
        "custom_fwd": partial(torch.amp.custom_fwd, device_type="cpu"),
        "custom_bwd": partial(torch.amp.custom_bwd, device_type="cpu"),
    }
    capture = {name: getattr(graphs, name) for name in _OF_GRAPHS}
    npu = module(
        "torch.npu",
        {
            **{name: _always(None) for name in _NO_EFFECT},
            **{name: _always(0) for name in _ZERO},
            **{name: _always(True) for name in ("is_available", "is_initialized", "is_bf16_supported")},
            "_is_in_bad_fork": _always(False),
            **dict.fromkeys(("device", "device_of", "_DeviceGuard", "stream"), Scope),
            **capture,
            "graphs": module("torch.npu.graphs", capture),
            "device_count": _always(1),
            "get_device_name": lambda device=None: chip().name,
            "get_device_properties": _properties,
            "get_device_limit": lambda device=None: _cores(),
            "get_device_capability": _always(None),
            "mem_get_info": _always((_MEMORY_BYTES, _MEMORY_BYTES)),
            "current_stream": _always(stream),
            "default_stream": _always(stream),
            "Stream": Stream,
            "Event": Event,
            "ExternalEvent": Event,
            "default_generators": (torch.default_generator,),
            "initial_seed": torch.initial_seed,
            "get_rng_state": lambda device=None: torch.get_rng_state(),
            "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
            "get_amp_supported_dtype": _always([torch.float16, torch.bfloat16]),
            "amp": module("torch.npu.amp", amp),
            "config": SimpleNamespace(),
        },
    )
    torch.utils.backend_registration.rename_privateuse1_backend("npu")
    vars(torch)["npu"] = npu
    # torch now takes the NPU for its accelerator, and would ask C++ code that is not there for its streams.
    vars(torch._C).update(
        _get_accelerator=_always(torch.device("cpu")),
        _accelerator_getAccelerator=_always(None),
    )
    vars(torch.accelerator)["synchronize"] = _always(None)
    return npu


def _always(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer


def _cores() -> dict[str, int]:
    return {"vector_core_num": chip().vector_cores, "cube_core_num": chip().cube_cores}


def _properties(device: object = None) -> SimpleNamespace:
    return SimpleNamespace(
        name=chip().name,
        total_memory=_MEMORY_BYTES,
        L2_cache_size=chip().l2_bytes,
        multi_processor_count=chip().vector_cores,
        **_cores(),
    )
