"""The screen of a device host: the real `triton.compile` and compiler, on the fake host's CANN."""
# ruff: noqa: F811 (a fixture is imported)

import pytest

from tests.support.fake_host.host import cann  # noqa: F401
from tests.support.releases import under_3_6
from tiletune.compiler import screen as screen_module
from tiletune.compiler.bishengir import packaged_compiler
from tiletune.compiler.screen import Screen
from tiletune.core.errors import HostError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

NORM = Workload.create("rms_norm", "bf16", (4096, 1024))
only_3_2 = pytest.mark.skipif(under_3_6(), reason="this is particular to triton-ascend 3.2")
# From 3.2.1, Triton has a compiler of its own. The stages of 3.2.0 expect its path alone.
OWN_COMPILER = """
import os
from triton.backends import backends
from triton.backends.ascend import utils

utils._get_npucompiler_path = lambda: ({path!r}, dict(os.environ))
backends["ascend"].compiler.__init__.__globals__.update(
    _get_npucompiler_path=lambda: {path!r},
    _check_bishengir_api_change=lambda: False,
    _check_bishengir_is_regbased=lambda: False,
)
"""


@pytest.fixture(autouse=True)
def _one_worker(monkeypatch):
    monkeypatch.setattr(screen_module, "MAX_PROCESSES", 1)


def default(host):
    return load_operator(NORM.op).default(NORM, host.chip)


@pytest.mark.parametrize(
    "cann", ["Ascend910B3", pytest.param("Ascend910_9382", marks=pytest.mark.slow)], indirect=True
)
def test_a_host_gets_ub_figures_and_a_launcher_with_its_device_closed(cann):
    with Screen(cann.chip, host_compiler=True) as screen:
        fits, too_big = screen.screen(NORM, [default(cann), default(cann).replace(BT=64)])
        assert (fits.fits, fits.multibuffer, fits.scalar_fallback) == (True, True, False)
        assert cann.chip.ub_bytes / 2 < fits.ub_bytes <= cann.chip.ub_bytes
        assert too_big.rejection.cause == "ub_overflow" and too_big.ub_bytes > cann.chip.ub_bytes
        assert len(list(cann.folder.glob("cache/triton/*/*/*launcher*.so"))) == 1
        assert cann.events == []

        (cann.bin / ("bisheng" if under_3_6() else "hivmc")).unlink()
        with pytest.raises(HostError, match="the compiler cannot run"):
            screen.screen(NORM, [default(cann).replace(BT=2)])


@only_3_2
@pytest.mark.slow
def test_no_cache_answers_with_the_binary_of_another_grid_setting(cann, monkeypatch):
    with Screen(cann.chip, host_compiler=True) as screen:
        (plain,) = screen.screen(NORM, [default(cann)])
        monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "1")
        screen.close()
        (folded,) = screen.screen(NORM, [default(cann)])
    assert folded.fits and folded.code_hash != plain.code_hash
    assert len(list(cann.folder.rglob("*.npubin"))) == 2


@only_3_2
def test_the_compiler_is_tritons_own_and_the_device_opens_only_if_it_must(cann, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(OWN_COMPILER.format(path=str(packaged_compiler())))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("FAKE_HOST_SILENT_UNTIL_OPEN", "1")
    with Screen(cann.chip, host_compiler=True) as screen:
        [[(_, compiled)]] = screen.build(NORM, [default(cann)])
    assert "call @load_gm_to_ubuf" in compiled.hivm, "1.0.0, which is on PATH, makes no library calls"
    assert [one.event for one in cann.events] == ["open"]


def test_a_driver_that_cannot_start_is_no_configs_fault(cann, tmp_path, monkeypatch):
    (tmp_path / "rt.h").write_text("#error no such enum member\n")
    monkeypatch.setenv("CC", str(tmp_path / "c++"))
    (tmp_path / "c++").write_text(f'#!/bin/sh\nexec g++ -include "{tmp_path}/rt.h" -Wfatal-errors "$@"\n')
    (tmp_path / "c++").chmod(0o700)
    with (
        Screen(cann.chip, host_compiler=True) as screen,
        pytest.raises(HostError, match=r"(?s)driver cannot start.*no such enum member"),
    ):
        screen.screen(NORM, [default(cann)])
