"""What passes the check of a user's launcher: every config that only rounds otherwise, and no other."""

import importlib
import subprocess
import sys

import pytest
import torch

from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.config import Config
from tiletune.launchers import decorated, planning
from tiletune.launchers.calls import call_cache
from tiletune.launchers.checking.verdict import INTERPRETER, Checker
from tiletune.launchers.running import Runner
from tiletune.operators import processes
from tiletune.operators.protocol import tunable_of

CHIP = find_chip(OFFLINE_CHIP)
BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
X = torch.ones(13, 32)


@pytest.fixture(scope="module", autouse=True)
def fallible(_own_operators):
    yield importlib.import_module("tests.launchers.fallible_kernels")
    del sys.modules["tests.launchers.fallible_kernels"]


@pytest.fixture
def judge(recorded):
    """Gives a function from a config's knobs to its verdict, which is "passes" for no rejection."""

    def made(name, *args):
        checker = Checker(recorded(name, *args), CHIP, INTERPRETER)
        function = decorated.functions[name]
        default = function.default(function.bind(args, {}))
        return lambda **knobs: str(checker.check(default.replace(**knobs)) or "passes")

    return made


def is_wrong(verdict):
    return verdict.startswith("wrong_output")


@pytest.mark.parametrize("name", ["sums_by_row", "sums_at_once"])
@pytest.mark.parametrize("how", ["squares", "columns", "scaled", "centred"])
@pytest.mark.parametrize(
    ("dtype", "into"), [(BF16, FP32), (BF16, None), (FP16, FP16), (FP32, BF16), (FP32, None)]
)
def test_a_sum_may_round_in_any_order_and_drop_no_rows(judge, name, how, dtype, into):
    verdict = judge(name, torch.ones(120, 64, dtype=dtype), how, into)
    assert [verdict(BT=rows) for rows in (1, 4, 128)] == ["passes"] * 3
    assert is_wrong(verdict(BT=32, floor=True))


def test_an_fp32_sum_of_bf16_values_may_not_drop_even_one_row(judge):
    assert is_wrong(judge("sums_at_once", torch.ones(513, 8, dtype=BF16), "squares", FP32)(floor=True))


@pytest.mark.parametrize("dtype", [BF16, FP32])
@pytest.mark.parametrize(
    ("how", "fault"),
    [
        ("causal", "shifted"),
        ("causal", "scaled"),
        ("mask", "lost_row"),
        ("float_mask", "lost_row"),
        ("softmax", "small_zeroed"),
        ("int8", "shifted"),
        ("fp8", "lost_row"),
        ("rounded", "lost_row"),
        ("waves", "lost_row"),
    ],
)
def test_the_tolerance_follows_each_value(judge, dtype, how, fault):
    verdict = judge("finished", torch.ones(128, 64, dtype=dtype), how)
    assert verdict(BN=16) == "passes"
    assert is_wrong(verdict(fault=fault))


def test_the_users_tolerance_wins(judge):
    assert judge("lenient", torch.ones(13, 64), "causal")(fault="scaled") == "passes"
    assert is_wrong(judge("strict", torch.ones(13, 64), "causal")(BN=16))


def test_a_right_config_costs_one_run_and_the_default_none(judge, fallible):
    verdict = judge("sums_by_row", X, "columns")
    fallible.runs.clear()
    assert [verdict(BT=rows) for rows in (4, 1, 8)] == ["passes"] * 3
    assert fallible.runs == [1, 4, 8]


@pytest.mark.parametrize(
    ("fault", "sentence"),
    [
        ("read", "copy_kernel reads outside X, at element 416"),
        ("write", "copy_kernel writes outside Y"),
        ("race", "programs of copy_kernel race on Y"),
        ("unset", "uninitialised lanes"),
        ("assert", "its launcher raises AssertionError: whole tiles only"),
    ],
)
def test_a_config_may_have_no_fault_that_the_default_lacks(judge, fault, sentence):
    verdict = judge("copied", X)
    assert verdict(BT=8) == "passes"
    assert is_wrong(found := verdict(BT=8, fault=fault)) and sentence in found


def test_a_fault_of_the_defaults_excuses_only_its_like(judge):
    verdict = judge("reads_by_default", X)
    assert [verdict(), verdict(BT=8), verdict(fault="none")] == ["passes"] * 3
    assert is_wrong(verdict(fault="race"))


def test_what_this_host_lacks_is_not_the_configs_fault(judge):
    verdict = judge("copied", X)
    assert verdict(fault="lacking").startswith("unchecked") and verdict(BT=3).startswith("unchecked")


@pytest.mark.parametrize("name", ["writes_by_default", "asserts_by_default"])
def test_nothing_is_learnt_where_the_default_fails(judge, name):
    verdict = judge(name, X)
    for found in (verdict(), verdict(fault="none"), verdict(fault="value"), verdict(BT=8, fault="write")):
        assert found.startswith("unchecked: the default config")


def test_a_reference_bans_nothing_where_the_default_fails(judge):
    verdict = judge("asserts_with_a_reference", X)
    assert verdict(fault="none") == "passes"
    assert verdict().startswith("unchecked") and verdict(fault="value").startswith("unchecked")


def test_a_posted_call_bans_nothing(recorded):
    workload = recorded("copied", X)
    call_cache.save(workload, call_cache.of_width("copied", 32)[workload] | {"posted": True})
    checker = Checker(workload, CHIP, INTERPRETER)
    right, *others = (checker.check(Config(BT=8, fault=one)) for one in ("none", "value", "write", "assert"))
    assert right is None and [one.cause for one in others] == ["unchecked"] * 3
    assert "416 of 416 values differ" in others[0].detail


@pytest.mark.parametrize("rows", [8, 50])
def test_other_lengths_are_tried_as_far_as_the_default_heeds_them(judge, rows):
    verdict = judge("prefix_sums", torch.ones(rows, 32), torch.ones(rows, dtype=torch.int32))
    assert [verdict(BLOCK=8, loops=True), verdict(BLOCK=64)] == ["passes"] * 2
    assert verdict(BLOCK=8).startswith("wrong_output: with other values in lengths: result 1")


def test_other_offsets_stay_in_order(judge):
    verdict = judge("segment_sums", torch.ones(1, 64), torch.arange(17))
    assert [verdict(BLOCK=8), verdict(BLOCK=64, loops=False)] == ["passes"] * 2
    assert is_wrong(verdict(BLOCK=8, loops=False))


def test_other_indexes_stay_distinct(judge):
    verdict = judge("scattered", X, torch.arange(13), torch.ones(40, 32))
    assert verdict(BT=4) == "passes"
    assert is_wrong(verdict(BT=4, in_a_row=True))


@pytest.mark.parametrize("longest", [23, 30])
def test_other_offsets_keep_the_promise_of_a_scalar(judge, longest):
    verdict = judge(f"sequences_up_to_{longest}", torch.ones(80, 16), torch.arange(5), longest)
    assert [verdict(BT=rows) for rows in (4, 8, 64)] == ["passes"] * 3


@pytest.mark.parametrize(("scale", "layer"), [(5, 0), (6, 7)])
def test_a_scalar_that_promises_nothing_bounds_no_lengths(judge, scale, layer):
    verdict = judge(f"scaled_by_{scale}", X, torch.ones(13, dtype=torch.int32), scale, layer)
    assert verdict(BLOCK=8).startswith("wrong_output: with other values in lengths")


@pytest.mark.parametrize("how", ["float", "count"])
def test_returned_numbers_are_compared_unless_they_are_settings(judge, how):
    verdict = judge("with_numbers", X, how)
    assert verdict(BT=8) == "passes"
    assert verdict(BT=8, floor=True).startswith("wrong_output: returned value 2")


def test_a_tensor_outside_the_arguments_is_compared_and_restored(judge, fallible):
    verdict = judge("with_a_cache", X)
    assert verdict(BT=8) == "passes"
    assert verdict(BT=8, floor=True).startswith("unchecked: a tensor outside its arguments: 160 of 416")
    assert not fallible.CACHE.any()


@pytest.mark.parametrize("name", ["positive", "positive_with_a_reference"])
def test_a_launcher_that_validates_its_inputs_is_checked_planned_and_timed(judge, recorded, name):
    verdict = judge(name, X)
    assert verdict(BT=8) == "passes" and is_wrong(verdict(fault="value"))
    workload, config = recorded(name, X), Config(BT=8, fault="none")
    [[request]] = planning.record(workload, [config], "cpu")
    assert request.grid == 2 and (Runner(workload, "cpu").arguments["x"] > 0).all()


def test_a_fault_of_a_tile_that_follows_the_dtype_is_not_rounding(judge):
    assert is_wrong(judge("by_bytes", torch.ones(264, 16, dtype=BF16))(BYTES=32))


def test_a_verdict_holds_no_integer_of_an_output(judge):
    assert judge("finished", torch.ones(8, 64), "int8")(fault="shifted").endswith("differ; at [1, 0]")


def test_fresh_tensors_are_guarded_under_the_stand_in():
    program = """
from tiletune import standin
standin.install("Ascend910B3")
import torch
from tiletune.launchers.checking.effects import _Poisoning
x = torch.ones(4)
with _Poisoning(0x7F) as poisoning:
    torch.empty(4), torch.empty_like(x), torch.zeros(4), torch.zeros_like(x), x.new_empty(4), x.new_zeros(4)
print(len(poisoning.margins))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "6"


def test_a_call_that_needs_gradients_is_checked(judge):
    verdict = judge("with_gradients", X.clone().requires_grad_())
    assert verdict(BT=8) == "passes" and is_wrong(verdict(fault="value"))


@pytest.fixture(scope="module")
def _child():
    yield
    processes.release(CHIP)


@pytest.fixture
def watch(_child):
    def watched(workload, **knobs):
        suits = workload.rows // 2, 2 * workload.rows
        return str(tunable_of(workload.op).watch(workload, Config(**knobs), CHIP, suits) or "passes")

    return watched


def test_a_winner_is_watched_at_a_few_rows_with_a_tail(recorded, watch):
    workload = recorded("copied", torch.ones(128, 32))
    right, wrong, stray = (watch(workload, BT=8, fault=one) for one in ("none", "value", "read"))
    assert right == wrong == "passes"  # Values are the device's to judge.
    assert stray.startswith("wrong_output: at 65 rows: copy_kernel reads outside X")


def test_a_winner_is_watched_at_its_own_rows_if_the_default_takes_no_others(recorded, watch):
    for name in ("asserts_by_default", "asserts_with_a_reference"):
        workload = recorded(name, torch.ones(12, 32))
        assert watch(workload, BT=2, fault="assert") == "passes"
        assert "reads outside X" in watch(workload, BT=8, fault="read")


def test_a_fault_on_a_posted_call_loses_without_a_ban(recorded, watch):
    workload = recorded("copied", torch.ones(32, 16))
    call_cache.save(workload, call_cache.of_width("copied", 16)[workload] | {"posted": True})
    assert watch(workload, BT=8, fault="race").startswith("unchecked: at 17 rows")


def test_a_winner_is_judged_only_at_rows_that_it_would_serve(recorded, watch):
    assert watch(recorded("shifted", torch.ones(256, 4)), BT=64) == "passes"
    assert is_wrong(watch(recorded("shifted", torch.ones(64, 4)), BT=64))


def test_a_tall_tile_is_watched_with_several_programs(recorded, watch):
    assert "race on Y" in watch(recorded("tall", torch.ones(1024, 4)), BT=512, fault="race")


def test_a_watch_that_cannot_run_says_so(recorded, watch, caplog):
    assert watch(recorded("copied", X), BT=8, fault="lacking") == "passes"
    assert "were not watched" in caplog.text


@pytest.mark.parametrize("dtype", [BF16, FP32])
def test_values_on_a_threshold_may_round_apart(judge, dtype):
    for how in ("rounded", "int8", "fp8"):
        assert judge("finished", torch.ones(32, 2048, dtype=dtype), how)(BN=16) == "passes"
