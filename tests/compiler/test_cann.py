"""Verdicts by release of CANN, options of other releases, and crashes of Huawei's tools."""
# ruff: noqa: F811 (a fixture is imported)

import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl

from tests.cli.conftest import tiletune  # noqa: F401
from tests.compiler.compilers import compiler
from tests.support.releases import under_3_6, with_separate_compiler
from tiletune.backends import selection
from tiletune.compiler import screen as screen_module
from tiletune.compiler.cann import COMPILERS, cann_release, judges_for, overflows_by_cann
from tiletune.compiler.compiled import died
from tiletune.compiler.launch_options import AFTER_3_2_0, ONLY_IN_3_2
from tiletune.compiler.screen import Screen
from tiletune.core.chips import find_chip
from tiletune.core.config import Config
from tiletune.core.errors import HostError, InputError
from tiletune.core.target import Target, Toolchain
from tiletune.core.usage import ClientTarget
from tiletune.core.workload import Workload
from tiletune.launchers.recording import recording

CHIP = find_chip("910B3")
KEPT = Path(__file__).parents[2] / ".compilers"


@triton.jit
def copy_rows(X, Y, M, N: tl.constexpr):
    for row in range(M):
        places = row * N + tl.arange(0, N)
        tl.store(Y + places, tl.load(X + places))


@triton.jit
def masked_variance(X, Y, M, N: tl.constexpr):
    columns = tl.arange(0, N)
    for row in range(M):
        x = tl.load(X + row * N + columns)
        centred = tl.where(columns < M, x - tl.sum(x), 0.0)
        tl.store(Y + row, tl.sum(centred * centred))


@triton.jit
def store_pairs(X, Y, M, N: tl.constexpr):
    for start in range(0, M, N):
        rows = start + tl.arange(0, N)
        x = tl.load(X + rows, rows < M)
        tl.store(Y + rows * 2, x, rows < M)
        tl.store(Y + rows * 2 + 1, x * x, rows < M)


def launch(kernel, width, **options):
    launches, x = [], torch.empty(8, width, device="meta")
    with recording(launches.append, run=False):
        kernel[(1,)](x, x, 7, width, **options)
    return launches[0].request


def compiled(screen, *requests):
    return [result for _, result in screen.compile(requests)]


@pytest.fixture(scope="module")
def screen():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(screen_module, "MAX_PROCESSES", 1)
        with selection.open_screen(CHIP.name) as screen:
            yield screen


def test_a_launch_that_fits_only_without_double_buffering_fails_under_the_releases_that_keep_it(screen):
    doubled, single, small = compiled(
        screen, launch(copy_rows, 32768), launch(copy_rows, 32768, multibuffer=False), launch(copy_rows, 1024)
    )
    assert overflows_by_cann(doubled) == {"8.5": 262144, "9.0": 262144}
    assert str(doubled.verdict.rejection) == (
        "ub_overflow: needs 262144 bytes of the Unified Buffer (UB), which holds 196608, "
        "under CANN 8.5 (inferred) and CANN 9.0 (inferred)"
    )
    assert single.verdict.fits and small.verdict.fits and not overflows_by_cann(single)


def test_each_release_is_named_with_its_own_figure(screen):
    (result,) = compiled(screen, launch(copy_rows, 65536))
    assert overflows_by_cann(result) == {"8.5": 524288, "9.0": 524288, "9.1": 262144}
    assert re.search(
        r"262144 bytes.* CANN 9\.1; 524288 bytes under CANN 8\.5", result.verdict.rejection.detail
    )


def test_one_stage_means_single_buffers_only_on_the_hosts_of_cann_9(screen):
    (result,) = compiled(screen, launch(copy_rows, 32768, num_stages=1))
    assert overflows_by_cann(result) == {"8.5": 262144}


@with_separate_compiler
def test_the_inferred_verdicts_are_those_of_the_real_compilers(screen, monkeypatch):
    requests = [launch(copy_rows, 32768), *(launch(masked_variance, width) for width in (4096, 10240, 16384))]
    inferred = list(map(overflows_by_cann, compiled(screen, *requests)))
    with compiler("1.0.0"), compiler("1.1.0"):
        monkeypatch.setenv(COMPILERS, str(KEPT))
    with selection.open_screen(CHIP.name) as with_real:
        results = compiled(with_real, *requests)
    real = list(map(overflows_by_cann, results))
    assert results[0].verdict.rejection.detail.endswith("under CANN 8.5 and CANN 9.0")
    assert [list(one) for one in real] == [["8.5", "9.0"], [], ["8.5"], ["8.5", "9.0", "9.1"]]
    for told, true in zip(inferred, real, strict=True):
        assert told == pytest.approx(true, rel=0.3) and told.get("9.0") == true.get("9.0")


def test_a_users_configs_are_judged_by_every_release_but_its_default_is_not(screen, monkeypatch):
    request = launch(copy_rows, 32768)
    operator = SimpleNamespace(
        default=lambda *_: Config({"tile": 1}),
        requests=lambda _, config, chip: [replace(request, options={"multibuffer": config["tile"] < 3})],
    )
    monkeypatch.setattr(screen_module, "tunable_of", lambda _: operator)
    monkeypatch.setattr(screen, "_judges_all", False)
    configs = [Config({"tile": tile}) for tile in (1, 2, 3)]
    verdicts = screen.screen(Workload.create("rms_norm", "fp32", (8, 32768)), configs)
    assert [one.fits for one in verdicts] == [True, False, True]


@pytest.mark.slow
def test_check_judges_by_every_release_or_by_the_named_one(tiletune):
    command = (
        "check",
        "layer_norm_fwd_1pass",
        "--shape",
        "16384x1024",
        "--config",
        "BT=16",
        "--chip",
        CHIP.name,
    )
    every, old, new = (
        tiletune(*command, *flags, "--json") for flags in ([], ["--cann=9.0.0"], ["--cann=9.1"])
    )
    assert (every.status, old.status, new.status) == (1, 1, 0)
    assert re.findall(r"CANN (\S+)", every.json[0]["reason"]) == ["8.5", "9.0"]
    assert re.findall(r"CANN (\S+)", old.json[0]["reason"]) == ["9.0"]
    assert new.json[0]["multibuffer"] is False


@pytest.mark.slow
def test_a_champion_records_the_named_release_and_is_served_as_any_estimate(tiletune):
    flags = "--chip", CHIP.name, "--backend", "offline", "--trials", 2, "--cann", "8.5.1", "--json"
    finished = tiletune("tune", "rms_norm", "--shape", "64x128", *flags)
    assert finished.status == 0, finished.err
    target = finished.json[0]["target"]
    toolchain = Toolchain(target["triton"], target["cann"], target["compiler"])
    assert toolchain.named_cann == "8.5"
    host = replace(Screen(CHIP).toolchain, cann="8.5.0")
    assert ClientTarget(host).fits(Target(CHIP.name, toolchain, target["kernel_hash"]))


@pytest.mark.parametrize("version", ["8.5", "8.5.1", " 8.5.0.alpha002", "8.5.RC1"])
def test_a_full_version_names_its_release(version):
    assert cann_release(version) == "8.5"


@pytest.mark.parametrize("version", ["", "8", "8.3.RC1", "8.50", "9.2", "latest"])
def test_another_version_is_refused_with_the_choices(version):
    with pytest.raises(InputError, match=r"give 8\.5, 9\.0, 9\.1"):
        selection.open_screen(CHIP.name, version)


def test_a_release_that_does_not_know_the_chip_judges_nothing_and_cannot_be_named():
    chip = find_chip("950PR_9599")
    assert [one.release for one in judges_for(chip)] == ["9.0", "9.1"]
    with pytest.raises(InputError, match=r"CANN 8\.5 does not know Ascend950PR_9599"):
        judges_for(chip, "8.5")


@with_separate_compiler
def test_an_older_compiler_does_not_speak_for_a_later_one(monkeypatch, tmp_path):
    with compiler("1.1.0"):
        assert list(map(str, judges_for(CHIP))) == ["CANN 8.5 (inferred)", "CANN 9.0"]
        with pytest.raises(HostError, match=r"ascendnpu-ir==1\.2\.0"):
            judges_for(CHIP, "9.1")
    monkeypatch.setenv(COMPILERS, str(tmp_path))
    with pytest.raises(HostError, match="holds no compiler"):
        judges_for(CHIP)


def test_a_host_judges_only_as_its_own_release(monkeypatch):
    identity = SimpleNamespace(chip=CHIP, toolchain=Toolchain("3.2.0", "8.5.0"), serial="npu-0")
    worker = SimpleNamespace(identity=identity, close=lambda: None)
    monkeypatch.setattr(selection, "_first_worker", lambda *_: (None, worker))
    with selection.open_screen(None, "8.5.1") as screen:
        assert screen.on_host and not screen.judges
    for opening in (
        lambda: selection.open_screen(None, "9.1"),
        lambda: selection.open_backend("auto", cann="9.1"),
    ):
        with pytest.raises(InputError, match=r"CANN 8\.5\.0, so it cannot judge as CANN 9\.1"):
            opening()


def test_an_option_of_another_release_is_ignored_and_a_misspelt_one_is_not(screen):
    name = "num_consumer_groups" if under_3_6() else "enable_ubuf_saving"
    request = launch(copy_rows, 1024)
    other, unset, misspelt = compiled(
        screen, *(replace(request, options=one) for one in ({name: 1}, {"unit_flag": None}, {f"{name}x": 1}))
    )
    assert other.verdict.fits and list(other.ignored_options) == [name]
    assert unset.verdict.fits and not unset.ignored_options
    assert f"{name}x" in misspelt.verdict.rejection.detail and not misspelt.crashed


def test_the_lists_of_options_follow_the_releases():
    from triton.backends.ascend.compiler import NPUOptions

    known = set(NPUOptions.__dataclass_fields__)
    own, foreign = (AFTER_3_2_0, ONLY_IN_3_2) if under_3_6() else (ONLY_IN_3_2, AFTER_3_2_0)
    assert known.issuperset(own) and known.isdisjoint(foreign)


@pytest.mark.skipif(under_3_6(), reason="its front end compiles this")
def test_a_crash_of_the_front_end_is_not_blamed_on_the_kernel(screen):
    (result,) = compiled(screen, launch(store_pairs, 4))
    detail = result.verdict.rejection.detail
    assert result.crashed and detail.startswith("triton-adapter-opt, the front end of Triton, crashed")
    assert "stride 2" in detail and "0x" not in detail


def test_a_compile_that_ends_its_process_crashed_unless_it_was_stopped():
    crash = died(
        "the process was killed by signal 11. Assertion failed\nStack dump:\n #0 0x55c0 (libtriton.so)"
    )
    assert crash.crashed and crash.verdict.rejection.detail.startswith("libtriton, the front end")
    assert "Assertion failed" in crash.verdict.rejection.detail and "0x" not in crash.verdict.rejection.detail
    assert not died("the process was killed by signal 9.").crashed
