"""Takes the place of torch_npu. As there, asking about the device or its stream opens the device."""

import contextlib
import ctypes
import os
import sys
from types import ModuleType, SimpleNamespace

import torch

version = SimpleNamespace(git_version="fake")
_runtime = ctypes.CDLL("libruntime.so")


def set_device(_):
    _runtime.rtSetDevice(0)


def _opening(answer):
    def ask(*_):
        set_device(0)
        return answer()

    return ask


def _properties():
    cubes = int(os.environ["FAKE_HOST_CUBE_CORES"])
    return SimpleNamespace(
        name=os.environ["FAKE_HOST_CHIP"], cube_core_num=cubes, vector_core_num=2 * cubes, L2_cache_size=0
    )


npu = ModuleType("torch_npu.npu")
vars(npu).update(
    is_available=lambda: True,
    _is_in_bad_fork=lambda: False,
    manual_seed_all=lambda _: None,
    device_count=lambda: 1,
    set_device=set_device,
    device=contextlib.nullcontext,
    current_device=_opening(lambda: 0),
    get_device_properties=_opening(_properties),
    is_current_stream_capturing=lambda: False,
    synchronize=_opening(lambda: None),
    empty_cache=lambda: None,
)
_C = sys.modules["torch_npu._C"] = ModuleType("torch_npu._C")
_C._npu_getCurrentRawStream = _opening(lambda: int(os.environ["FAKE_HOST_STREAM"]))

torch.utils.rename_privateuse1_backend("npu")
torch._register_device_module("npu", npu)
