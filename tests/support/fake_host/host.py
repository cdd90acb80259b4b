"""Hosts on which only the vendor's closed parts are fake, so that a launch takes its real path.

Triton's `JITFunction.run`, its passes, the compiler and Triton's native launcher are real. They end in a
driver library that runs nothing, and records what it is given. The Ascend host has whichever triton-ascend is
installed, and the CUDA host has upstream Triton.
"""

import importlib.util
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.compiler.compilers import compiler
from tests.support.fake_host import events
from tiletune.core.chips import cuda_chip, find_chip
from tiletune.core.triton_release import Release, installed

HERE = Path(__file__).parent
UPSTREAM_TRITON = HERE.parents[2] / ".upstream-triton"
STREAM = 0x5000
HEADERS = (
    "runtime/runtime/rt.h",
    "acl/acl.h",
    "ATen/ATen.h",
    "torch_npu/csrc/core/npu/NPUCachingAllocator.h",
    "torch_npu/csrc/core/npu/NPUWorkspaceAllocator.h",
    "torch_npu/csrc/framework/OpCommand.h",
)
# Each of CANN's last stages passes its input on, so a binary is the code that Huawei's compiler planned.
# None writes the library of host functions, which only a kernel with a workspace or a lock needs.
LAST_STAGE = """#!/bin/sh
case $1 in -print-targets) echo hiipu64; exit;; --version) exit;; esac
for argument; do
    [ "$previous" = -o ] && output=$argument
    case $argument in *.mlir | *.ll | *.o) [ "$previous" = -o ] || input=${input:-$argument};; esac
    previous=$argument
done
case $0:$output in
    *.so) ;;
    */hivmc:*) cp "$input" "${output%.o}.o" && cp "$input" "${output%.o}_reloc.o";;
    *) [ "$input" = "$output" ] || cp "$input" "$output";;
esac
"""


class Host:
    """`folder` is its own, and `shared` holds what is built once for all tests."""

    def __init__(self, folder, shared, chip, site, **environment):
        self.folder, self.chip, self.site = folder, chip, site
        self.environment = {
            "FAKE_HOST_EVENTS": str(folder / "events"),
            "FAKE_HOST_STREAM": str(STREAM),
            "TILETUNE_CACHE_DIR": str(folder / "cache"),
            "TILETUNE_LOCK_DIR": str(folder / "locks"),
            "TRITON_CACHE_DIR": str(shared / "triton"),
            "TRITON_INTERPRET": "0",
            "LD_LIBRARY_PATH": _first_in("LD_LIBRARY_PATH", shared / "lib64"),
            "PYTHONPATH": os.pathsep.join([*map(str, site), *sys.path]),
            **environment,
        }

    def enter(self, monkeypatch):
        """From now on, every child of this process is on the host."""
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)
        for folder in self.site:
            monkeypatch.syspath_prepend(folder)
        monkeypatch.delenv("TRITON_ALL_BLOCKS_PARALLEL", raising=False)

    @property
    def events(self):
        return events.read(self.folder / "events")


class AscendHost(Host):
    kind = "npu"

    def __init__(self, tmp_path_factory, chip="Ascend910B3"):
        folder, cann = (
            tmp_path_factory.mktemp("ascend"),
            _cann(tmp_path_factory.getbasetemp() / "cann-toolkit"),
        )
        self.bin = folder / "bin"
        self.bin.mkdir()
        for name in ("bisheng", "hivmc", "ld.lld"):
            _write(self.bin / name, LAST_STAGE).chmod(0o700)
        if installed() is Release.ASCEND_3_2:
            with compiler("1.0.0"):  # That of CANN 8.5. Later releases of triton-ascend bring their own.
                package = Path(importlib.util.find_spec("ascendnpuir").origin).parent
            (self.bin / "bishengir-compile").symlink_to(package / "bin" / "bishengir-compile")
        chip = find_chip(chip)
        super().__init__(
            folder,
            cann,
            chip,
            [HERE / "site", cann / "site"],
            PATH=_first_in("PATH", self.bin),
            BISHENG_INSTALL_PATH=str(self.bin),
            ASCEND_HOME_PATH=str(cann),
            ASCEND_TOOLKIT_HOME=str(cann),
            # Triton links torch_npu's library from beside its package, where ours has none.
            LIBRARY_PATH=_first_in("LIBRARY_PATH", cann / "lib64"),
            FAKE_HOST_CHIP=chip.name,
            FAKE_HOST_CUBE_CORES=str(chip.cube_cores),
        )


class CudaHost(Host):
    """Only for `process.py`, which makes torch's CPU build answer for the GPU."""

    kind = "cuda"

    def __init__(self, tmp_path_factory):
        if not UPSTREAM_TRITON.is_dir():
            (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs upstream Triton")
        driver = _cuda(tmp_path_factory.getbasetemp() / "cuda-driver")
        super().__init__(
            tmp_path_factory.mktemp("gpu"),
            driver,
            cuda_chip("NVIDIA H100", 132, 50 << 20),
            [UPSTREAM_TRITON],
            TRITON_LIBCUDA_PATH=str(driver / "lib64"),
            # Or it would load the backend that an installed triton-ascend 3.6 registers.
            TRITON_BACKENDS_IN_TREE="1",
        )


@pytest.fixture
def cann(request, tmp_path_factory, monkeypatch):
    """An Ascend host for the test's child processes. An indirect parameter names another chip."""
    host = AscendHost(tmp_path_factory, getattr(request, "param", "Ascend910B3"))
    host.enter(monkeypatch)
    return host


@cache
def _cann(home):
    _write(home / f"{platform.machine()}-linux" / "ascend_toolkit_install.info", "version=8.5.0\n")
    _write(home / "site" / "torch_npu-2.10.0.dist-info" / "METADATA", "Name: torch_npu\nVersion: 2.10.0\n")
    for name in HEADERS:
        _write(home / "include" / name, f'#include "{HERE / "native" / "cann.h"}"\n')
    _build("cann.cpp", home / "lib64" / "libruntime.so")
    for name in ("libascendcl.so", "libtorch_npu.so"):
        (home / "lib64" / name).symlink_to("libruntime.so")
    return home


@cache
def _cuda(home):
    _build("cuda.cpp", home / "lib64" / "libcuda.so.1", f"-I{UPSTREAM_TRITON}/triton/backends/nvidia/include")
    return home


def _build(source, library, *flags):
    library.parent.mkdir(parents=True)
    command = ["g++", "-std=c++17", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", *flags]
    subprocess.run([*command, HERE / "native" / source, "-o", library], check=True)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def _first_in(variable, folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
