"""Huawei's real compiler."""

from collections import Counter

import pytest

from tests.support.releases import under_3_6
from tiletune.compiler import cache
from tiletune.compiler.screen import Screen
from tiletune.compiler.work import work_by_program
from tiletune.core.catalogue import load_plugins
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.deadline import OutOfTime
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

CHIP = find_chip(OFFLINE_CHIP)
NORM = Workload.create("layer_norm_fwd_1pass", "fp16", (16384, 1024))


@pytest.fixture(scope="module")
def screen():
    with Screen(CHIP) as screen:
        yield screen


@pytest.fixture(scope="module")
def screen_950():
    with Screen(find_chip("Ascend950PR_9599")) as screen:
        yield screen


def default(workload, chip=CHIP, **changes):
    return load_operator(workload.op).default(workload, chip).replace(**changes)


def total_work(screen, workload, config):
    ((request, compiled),) = screen.build(workload, [config])[0]
    return sum(work_by_program(compiled, request), Counter())


def test_the_default_layer_norm_is_double_buffered_and_spends_two_calls_a_row_at_most(screen):
    (verdict,) = screen.screen(NORM, [default(NORM)])
    assert (verdict.fits, verdict.multibuffer, verdict.scalar_fallback) == (True, True, False)
    assert 0.85 * CHIP.ub_bytes < verdict.ub_bytes <= CHIP.ub_bytes
    work = total_work(screen, NORM, default(NORM))
    assert (work["vector_calls"] + work["cube_calls"] + work["loads"] + work["stores"]) / NORM.rows <= 2


def test_dropped_double_buffering_is_reported(screen):
    dropped, unasked = screen.screen(NORM, [default(NORM, BT=16), default(NORM, multibuffer=False)])
    assert dropped.fits and dropped.multibuffer is False
    assert unasked.fits and unasked.multibuffer is False


def test_an_oversized_tile_is_a_ub_rejection(screen):
    workload = Workload.create("rms_norm", "fp32", (4, 32768))
    (verdict,) = screen.screen(workload, [default(workload, variant="whole_row", BLOCK_N=32768)])
    assert verdict.rejection.cause == "ub_overflow"
    assert verdict.ub_bytes > CHIP.ub_bytes
    assert f"{verdict.ub_bytes} bytes" in verdict.rejection.detail


def test_equal_code_on_an_equal_grid_has_one_hash(screen):
    changes = [{}, {"num_warps": 8, "num_stages": 3}, {"grid_multiple": 2}, {"BT": 16}]
    same, also_same, *others = [
        v.code_hash for v in screen.screen(NORM, [default(NORM, **c) for c in changes])
    ]
    assert same == also_same
    assert len({same, *others}) == 3


def test_a_config_that_cannot_serve_the_workload_says_why(screen):
    (verdict,) = screen.screen(NORM, [default(NORM, BLOCK_N=512)])
    assert "BLOCK_N of at least the width" in verdict.rejection.detail


def test_a_front_end_error_is_a_rejection_with_its_message(screen):
    load_plugins(["tests.support.faulty_plugin"])
    workload = Workload.create("faulty", "fp32", (8, 64))
    broken, right = screen.screen(workload, [default(workload, variant="not_compiling"), default(workload)])
    assert broken.rejection.cause == "compile_error"
    assert "does not compile" in broken.rejection.detail
    assert right.fits


def test_a_per_element_loop_is_scalar_fallback(screen, screen_950):
    load_plugins(["tests.compiler.gather_plugin"])
    workload = Workload.create("gather", "fp32", (64, 64))
    # The compiler of triton-ascend 3.6 gathers with a 950's threads.
    for one, is_scalar in ((screen, True), (screen_950, not under_3_6())):
        assert one.screen(workload, [default(workload, one.chip)])[0].scalar_fallback is is_scalar


def test_a_950_kernel_is_read_too(screen_950):
    config = default(NORM, screen_950.chip)
    (verdict,) = screen_950.screen(NORM, [config])
    assert (verdict.fits, verdict.multibuffer, verdict.scalar_fallback) == (True, True, False)
    # The compiler of triton-ascend 3.6 shares more buffers.
    assert (0.95 if under_3_6() else 1) * CHIP.ub_bytes < verdict.ub_bytes <= screen_950.chip.ub_bytes
    work = total_work(screen_950, NORM, config)
    assert work["store_bytes"] == 16384 * (1024 * 2 + 8)
    assert work["register_instructions"] > 16384 * 1024 / 64


def test_counted_bytes_follow_tails_and_second_passes(screen):
    workload = Workload.create("softmax", "fp16", (101, 1000))
    work = total_work(screen, workload, default(workload, variant="column_loop", BT=2, BLOCK_N=384))
    assert (work["load_bytes"], work["store_bytes"]) == (2 * 101 * 1000 * 2, 101 * 1000 * 2)


@pytest.mark.parametrize("width", [1, 123, 7168, 262144])
@pytest.mark.parametrize("op", ["layer_norm_fwd_1pass", "rms_norm", "softmax"])
def test_defaults_fit_at_extreme_widths(screen, op, width):
    attrs = {"gate": "after_norm", "ngroups": 2} if op == "layer_norm_fwd_1pass" else {}
    workload = Workload.create(op, "fp32" if width % 2 else "bf16", (100000, width), attrs)
    (verdict,) = screen.screen(workload, [default(workload)])
    assert (verdict.rejection, verdict.scalar_fallback) == (None, False)


def test_results_come_from_the_disk_cache_and_a_damaged_entry_is_compiled_again(screen, monkeypatch):
    paths = []
    load = cache.load
    monkeypatch.setattr(cache, "load", lambda key: paths.append(key.path) or load(key))
    (first,) = screen.screen(NORM, [default(NORM, BT=5)])
    with Screen(CHIP, time_limit=0) as unable_to_compile:
        assert unable_to_compile.screen(NORM, [default(NORM, BT=5)]) == [first]
    paths[0].write_bytes(paths[0].read_bytes()[:100])
    with Screen(CHIP, time_limit=0) as unable_to_compile:
        assert unable_to_compile.screen(NORM, [default(NORM, BT=5)])[0].rejection.cause == "compile_timeout"


def test_the_end_of_a_budget_is_not_blamed_on_a_config(screen):
    with pytest.raises(OutOfTime):
        screen.screen(NORM, [default(NORM, BT=7)], deadline=0)


def test_saved_ir(screen, tmp_path):
    screen.screen(NORM, [default(NORM)], save_ir=tmp_path)
    (saved,) = tmp_path.rglob("module.hivm.opt.mlir")
    assert "load_gm_to_ubuf" in saved.read_text()
