from dataclasses import make_dataclass
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget

import tiletune
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.config import Config
from tiletune.core.results import Measurement, Rejection, Trial, Verdict
from tiletune.core.workload import Workload
from tiletune.launchers import planning
from tiletune.launchers.checking.verdict import INTERPRETER, Checker
from tiletune.launchers.running import Runner
from tiletune.tuner.trial_log import describe_failures

CHIP = find_chip(OFFLINE_CHIP)
X, WEIGHT = torch.ones(13, 32, dtype=torch.bfloat16), torch.ones(32, dtype=torch.bfloat16)


def verdicts(workload, knob, *values, **others):
    checker = Checker(workload, CHIP, INTERPRETER)
    return [checker.check(Config({knob: value}, **others)) for value in values]


def causes(rejections):
    return [rejection and rejection.cause for rejection in rejections]


def test_right_configs_pass_in_place_too(recorded):
    assert verdicts(recorded("plain_norm", X, WEIGHT, WEIGHT), "BT", 1, 4, 8, multibuffer=False) == [None] * 3
    assert verdicts(recorded("in_place_norm", X, WEIGHT), "BT", 1, 4, 8) == [None] * 3


def test_rows_that_a_config_leaves_out_are_found(recorded):
    right, wrong = verdicts(recorded("capped_norm", X, WEIGHT), "BT", 8, 4)
    assert right is None
    assert wrong.cause == "wrong_output" and "result 1: 160 of 416 values differ; at [8, 0]" in wrong.detail


def test_a_reference_outranks_the_default(recorded):
    found = verdicts(recorded("wrong_by_default", X, WEIGHT), "BT", 2, 8)
    assert causes(found) == ["wrong_output", None]


def test_other_harm_is_wrong_and_what_cannot_be_run_is_unchecked(recorded):
    changed, overrun, unknown = verdicts(
        recorded("faulty_norm", X, WEIGHT), "fault", "input", "overrun", "unknown"
    )
    assert str(changed) == "wrong_output: x: it changed this argument, and the default config does not"
    assert str(overrun).startswith("wrong_output: scale_kernel writes outside Y, at element 416 (")
    assert unknown.cause == "unchecked" and "the interpreter cannot run" in unknown.detail


def test_a_default_that_differs_from_itself_blames_no_config(recorded):
    assert causes(verdicts(recorded("unsteady", X, WEIGHT), "BT", 2)) == ["unchecked"]


def test_nan_from_random_values_is_no_pass(recorded):
    assert causes(verdicts(recorded("root_norm", X[:8], WEIGHT), "BT", 4, 2)) == [None, "wrong_output"]


def test_atomics_and_scratch_that_follows_the_tile(recorded):
    workload = recorded("bias_grad", X)
    assert verdicts(workload, "BT", 2, 8, "default", atomic=True) == [None] * 3
    assert verdicts(workload, "BT", 2, 8, atomic=False) == [None] * 2


def test_a_kernel_is_checked_and_timed_on_zeroed_and_restored_arguments(recorded):
    grid = lambda meta: (-(-13 // meta["BT"]), 2)  # noqa: E731
    workload = recorded("summed_rows", X, WEIGHT.float(), 13, 32, grid=grid)
    assert verdicts(workload, "BT", 4, 8) == [None] * 2
    runner = Runner(workload, "cpu")
    for _ in range(2):
        runner.run(Config(BT=4))
        torch.testing.assert_close(runner.arguments["OUT"], runner.arguments["X"].float().sum(0))
        runner.restore()


def test_launches_are_recorded_for_each_config(recorded):
    workload = recorded("bias_grad", X)
    assert [one["BT"] for one in planning.space_of(workload).candidates[::2]] == ["default", 2, 4, 8]
    configs = [Config(BT=2, atomic=False), Config(BT=8, atomic=True), Config(BT=64, atomic=True)]
    two, one, refused = planning.record(workload, configs, "cpu")
    assert [request.axes for request in (*two, *one)] == [(7, 2, 1), (1, 2, 1), (2, 2, 1)]
    assert "BT=64 is not among its choices" in refused


def test_a_launcher_that_reads_values_is_planned_on_real_tensors(user):
    workload = Workload.create("pick_with_inputs", "fp32", "10x32", {"labels": "int64:m"})
    [[request]] = planning.record(workload, [Config(BT=2)], "cpu")
    assert (request.name, request.grid) == ("pick_kernel", 5)


def test_the_trials_of_tritons_autotuner_are_no_launches_of_a_config(user, recorded, monkeypatch):
    # In 3.6 it asks for the target, which a device or the stand-in would give.
    driver = SimpleNamespace(get_current_target=lambda: GPUTarget("npu", "Ascend910B3", 0))
    monkeypatch.setitem(vars(triton.runtime.driver), "_active", driver)
    configs = [triton.Config({"BN": 16}), triton.Config({"BN": 32})]
    kernel = triton.autotune(configs, ["BT"], do_bench=lambda run, **_: run() or [1.0])(user.column_sums)

    @tiletune.tunable({"BT": (2, 4)})
    def around(x, *, BT=4):
        kernel[(1, 1)](x, torch.empty_like(x), *x.shape, BT=BT, ATOMIC=False)

    [launches] = planning.record(recorded("around", X), [Config(BT=2)], "cpu")
    assert [one.arguments["BN"] for one in launches] == [16]


def test_a_launcher_that_refuses_its_own_default_is_told_what_would_help(recorded):
    @tiletune.tunable({"BT": (2,)})
    def refusing(x, *, BT=64):
        assert BT < 64
        return x + 1

    [unchecked] = verdicts(recorded("refusing", X), "BT", 2)
    trials = [
        Trial(Config(BT=rows), Verdict(), Measurement(rejection=rejection))
        for rows, rejection in ((64, Rejection("compile_error", "refused")), (2, unchecked))
    ]
    assert describe_failures(trials).endswith("give the decorator a `reference`")


@pytest.mark.parametrize(
    ("name", "packed", "cause"),
    [
        ("in_a_dataclass", make_dataclass("Output", ["y"]), "wrong_output"),
        ("in_a_number", lambda y: y.nan_to_num().sum().item(), "wrong_output"),
        ("never_written", torch.empty_like, "unchecked"),
    ],
)
def test_a_config_never_passes_for_want_of_anything_to_compare(user, recorded, name, packed, cause):
    @tiletune.tunable({"BT": (4,)}, name=name)
    def packing(x, weight, *, BT=8):
        return packed(user.capped_norm(x, weight, BT=BT))

    assert causes(verdicts(recorded(name, X, WEIGHT), "BT", 4)) == [cause]
