"""`npu` tensors that live on the CPU.

The functions that take a device are wrapped. A `TorchFunctionMode` would be off in other threads, in a
backward pass and inside custom operators.
"""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.jit import _builtins as script_builtins
from torch.utils import _device

_LIKE = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
_OTHER_FACTORIES = ("normal", "empty_permuted", "from_file", "load", *(f"{name}_like" for name in _LIKE))
_METHODS = ("to", "new", "new_empty", "new_empty_strided", "new_zeros", "new_ones", "new_full", "new_tensor")
_SEE_THE_CPU = ("torch", "tiletune", "triton")
_CUDA_FUNCTIONS = (
    "current_device",
    "device",
    "empty_cache",
    "get_device_properties",
    "set_device",
    "synchronize",
)
_moved_types = {"npu"}


def install() -> None:
    # It remembers the originals, which are what `with torch.device(...)` is then shown.
    factories = {one.__name__ for one in _device._device_constructors()}
    for name in sorted({*factories, *_OTHER_FACTORIES} & vars(torch).keys()):
        original = getattr(torch, name)
        setattr(torch, name, _on_the_cpu(original))
        if scripted := script_builtins._find_builtin(original):  # type: ignore[no-untyped-call]
            script_builtins._register_builtin(getattr(torch, name), scripted)
    tensor: Any = torch.Tensor
    for name in _METHODS:
        setattr(tensor, name, _on_the_cpu(getattr(tensor, name)))
    scope: Any = _device.DeviceContext
    scope.__init__ = _on_the_cpu(scope.__init__)
    autocast: Any = torch.autocast
    autocast.__init__ = _on_the_cpu(autocast.__init__)
    vars(torch)["Generator"] = _Generator
    tensor.npu = _to_npu
    tensor.is_npu = property(lambda self: True)
    tensor.device = _Device()
    tensor.get_device = lambda self: -1 if _sees_the_cpu(sys._getframe(1)) else 0
    tensor.pin_memory = lambda self, device=None: self
    tensor.record_stream = lambda self, stream: None
    torch.nn.Module.npu = lambda self, device=None: self  # type: ignore[attr-defined]
    library: Any = torch.library.Library
    library.impl = _registering_for_the_cpu(library.impl)


def take_cuda_for_npu() -> None:
    """What importing `torch_npu.contrib.transfer_to_npu` does."""
    _moved_types.add("cuda")
    for kind in (torch.Tensor, torch.nn.Module):
        kind.cuda = kind.npu  # type: ignore[method-assign, union-attr]
    vars(torch.cuda).update({name: getattr(vars(torch)["npu"], name) for name in _CUDA_FUNCTIONS})


def _registering_for_the_cpu(register: Callable[..., None]) -> Callable[..., None]:
    """A custom operator's NPU kernel serves CPU tensors. PyTorch's own operators must keep theirs."""
    moved = set()

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        operator = (library.ns, str(op_name).rpartition("::")[2])
        if key in ("PrivateUse1", "NPU") and library.ns != "aten":
            moved.add(operator)
            overriding = {"allow_override": True} if "allow_override" in register.__code__.co_varnames else {}
            register(library, op_name, fn, "CPU", **{**options, **overriding})
        elif not (key == "CPU" and operator in moved):
            register(library, op_name, fn, dispatch_key, **options)

    return impl


def _moved(value: Any) -> Any:
    if isinstance(value, str):
        return "cpu" if value.partition(":")[0] in _moved_types else value
    return torch.device("cpu") if isinstance(value, torch.device) and value.type in _moved_types else value


def _on_the_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    takes_number_first = function.__name__ == "to"

    @functools.wraps(function)
    def moved(*args: Any, **kwargs: Any) -> Any:
        # A bare number is a device of the current accelerator.
        if type(kwargs.get("device")) is int:
            kwargs["device"] = "cpu"
        if takes_number_first and len(args) > 1 and type(args[1]) is int:
            args = (args[0], "cpu", *args[2:])
        if "pin_memory" in kwargs:
            kwargs["pin_memory"] = False
        return function(*[_moved(one) for one in args], **{name: _moved(one) for name, one in kwargs.items()})

    # So that pickle finds it.
    moved.__qualname__ = moved.__qualname__.removeprefix("_VariableFunctionsClass.")
    return moved


def _to_npu(tensor: torch.Tensor, device: object = None, non_blocking: bool = False) -> torch.Tensor:
    return tensor


class _Device:
    """Programs check that `x.device.type` is "npu". torch's own code must see where the tensor really is."""

    def __get__(self, tensor: Any, kind: type | None = None) -> Any:
        device = _REAL_DEVICE.__get__(tensor, kind)
        if tensor is None or device.type != "cpu":
            return device
        return device if _sees_the_cpu(sys._getframe(1)) else torch.device("npu", 0)


def _sees_the_cpu(caller: FrameType) -> bool:
    return (caller.f_globals.get("__name__") or "torch").partition(".")[0] in _SEE_THE_CPU


_REAL_DEVICE = vars(torch._C.TensorBase)["device"]


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class _Generator(torch.Generator, metaclass=_AnyGenerator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return torch._C.Generator(_moved(device))
