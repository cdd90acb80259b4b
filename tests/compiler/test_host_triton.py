"""The screen of a device host: the real `triton.compile` and compiler, on a stand-in for CANN's runtime."""

import os
from pathlib import Path

import pytest

from tests.compiler.compilers import compiler
from tiletune.compiler import screen as screen_module
from tiletune.compiler.bishengir import packaged_compiler
from tiletune.compiler.screen import Screen
from tiletune.core.chips import find_chip
from tiletune.core.errors import HostError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

CHIP = find_chip("Ascend910B3")
NORM = Workload.create("rms_norm", "bf16", (4096, 1024))
DEFAULT = load_operator(NORM.op).default(NORM, CHIP)
# The binary is the module that it is given.
LAST_STAGE = """#!/bin/sh
[ "$1" = --version ] && exit
for output; do [ "$previous" = -o ] && break; previous=$output; done
cp "$1" "${output%.o}.o" && cp "$1" "${output%.o}_reloc.o"
"""


@pytest.fixture
def cann(tmp_path, monkeypatch):
    """The folder of a CANN 8.5, whose compiler is 1.0.0."""
    with compiler("1.0.0"):
        (tmp_path / "bishengir-compile").symlink_to(packaged_compiler())
    (tmp_path / "hivmc").write_text(LAST_STAGE)
    (tmp_path / "hivmc").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("BISHENG_INSTALL_PATH", str(tmp_path))
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CANN_EVENTS", str(tmp_path / "events"))
    monkeypatch.setenv("CANN_BEHAVIOUR", "")
    monkeypatch.delenv("TRITON_ALL_BLOCKS_PARALLEL", raising=False)
    monkeypatch.syspath_prepend(Path(__file__).with_name("cann_site"))
    monkeypatch.setattr(screen_module, "MAX_PROCESSES", 1)
    return tmp_path


def test_a_host_compiles_and_builds_the_launcher_with_its_device_closed(cann, monkeypatch):
    with Screen(CHIP, host_compiler=True) as screen:
        fits, too_big = screen.screen(NORM, [DEFAULT, DEFAULT.replace(BT=64)])
        assert (fits.fits, fits.multibuffer, fits.scalar_fallback) == (True, True, False)
        assert CHIP.ub_bytes / 2 < fits.ub_bytes <= CHIP.ub_bytes
        assert too_big.rejection.cause == "ub_overflow" and too_big.ub_bytes > CHIP.ub_bytes
        assert (cann / "events").read_text() == "launcher rms_norm_kernel\n"

        # Neither our cache nor Triton's may answer with the binary of the other setting.
        monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
        screen.close()
        (folded,) = screen.screen(NORM, [DEFAULT])
        assert folded.fits and folded.code_hash != fits.code_hash
        assert len(list(cann.rglob("*.npubin"))) == 2

        (cann / "hivmc").unlink()
        with pytest.raises(HostError, match="the compiler cannot run"):
            screen.screen(NORM, [DEFAULT.replace(BT=2)])


def test_the_compiler_is_tritons_own_and_the_device_opens_only_if_it_must(cann, monkeypatch):
    monkeypatch.setenv("TRITONS_OWN_COMPILER", str(packaged_compiler()))
    monkeypatch.setenv("CANN_BEHAVIOUR", "tells_nothing_unopened")
    with Screen(CHIP, host_compiler=True) as screen:
        [[(_, compiled)]] = screen.build(NORM, [DEFAULT])
    assert "call @load_gm_to_ubuf" in compiled.hivm, "1.0.0, which is on PATH, makes no library calls"
    assert (cann / "events").read_text().startswith("opened")


def test_a_driver_that_cannot_start_is_no_configs_fault(cann, monkeypatch):
    monkeypatch.setenv("CANN_BEHAVIOUR", "wrong_cann")
    with (
        Screen(CHIP, host_compiler=True) as screen,
        pytest.raises(HostError, match=r"driver cannot start.*no such enum member"),
    ):
        screen.screen(NORM, [DEFAULT])
