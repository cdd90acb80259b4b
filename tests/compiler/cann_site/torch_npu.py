"""Takes the place of torch_npu and of CANN's runtime library. Triton and Huawei's compiler stay real.

`CANN_BEHAVIOUR` lists what is different about the host, and each event is a line in the file `CANN_EVENTS`.
"""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from triton.backends import backends
from triton.backends.ascend import driver, utils

BEHAVIOUR = os.environ["CANN_BEHAVIOUR"].split()
opened = False


def note(event):
    with Path(os.environ["CANN_EVENTS"]).open("a") as events:
        print(event, file=events)


def open_device(*_):
    global opened
    opened = True
    note("opened")
    return 0


def core_count():
    if "tells_nothing_unopened" in BEHAVIOUR and not opened:
        raise SystemError("rtGetAiCoreCount failed")
    return 20


def start_runtime(self):
    if "wrong_cann" in BEHAVIOUR:
        raise RuntimeError("Failed to compile npu_utils.cpp, error: no such enum member")
    self.npu_utils_mod = SimpleNamespace(get_arch=lambda: "Ascend910B3", get_aicore_num=core_count)


torch.npu = SimpleNamespace(set_device=open_device, current_device=open_device)
torch.get_device_module = lambda kind: getattr(torch, kind)
sys.modules["torch_npu._C"] = SimpleNamespace(_npu_getCurrentRawStream=open_device)
# Triton loads its backend's files by path, so each class exists twice.
loaded = backends["ascend"]
loaded.driver.is_active = classmethod(lambda _: True)
for names in (vars(driver), loaded.driver.__init__.__globals__):
    names["NPUUtils"].__init__ = start_runtime
    names["NPULauncher"].__init__ = lambda self, source, metadata: note(f"launcher {source.name}")

if own_compiler := os.environ.get("TRITONS_OWN_COMPILER"):
    # As from triton-ascend 3.2.1. The stages of 3.2.0 expect the path alone.
    utils._get_npucompiler_path = lambda: (own_compiler, dict(os.environ))
    loaded.compiler.__init__.__globals__.update(
        _get_npucompiler_path=lambda: own_compiler,
        _check_bishengir_api_change=lambda: False,
        _check_bishengir_is_regbased=lambda: False,
    )
