"""A call whose default config the host's compiler refuses."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from tests.support.operator_cases import all_cases
from tiletune import kernels, runtime
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.workload import Workload
from tiletune.kernels import calling, fallback, warming
from tiletune.kernels.launch import Launch
from tiletune.kernels.operator import load_operator
from tiletune.runtime.problems import Problems

CHIP = find_chip(OFFLINE_CHIP)
WIDTH = 256


def refusal():
    from triton.compiler.errors import MLIRCompilationError

    return MLIRCompilationError("ConvertLinalgRToBinary", "error: ub overflow")


@pytest.fixture(autouse=True)
def _forgetting(monkeypatch):
    monkeypatch.setattr(fallback, "_substitutes", {})
    monkeypatch.setattr(fallback, "_problems", Problems())
    yield
    calling._plan.cache_clear()
    runtime.reset()


def launches_failing_above(rows, monkeypatch, error):
    seen, run = [], Launch.run

    def launch(self, *arguments):
        seen.append(self.values["BT"])
        if self.values["BT"] > rows:
            raise error
        run(self, *arguments)

    monkeypatch.setattr(Launch, "run", launch)
    return seen


def rows_of_the_tile_that_ran(rows):
    x, gamma = torch.randn(rows, WIDTH), torch.randn(WIDTH)
    with runtime.trace() as calls:
        y, _ = kernels.rms_norm(x, gamma)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [WIDTH], gamma, 1e-6))
    return calls[0].config.tile_rows


def test_a_smaller_tile_runs_from_then_on_and_one_warning_says_why(monkeypatch, caplog):
    seen = launches_failing_above(2, monkeypatch, refusal())
    assert [rows_of_the_tile_that_ran(rows) for rows in (9, 9, 10)] == [2, 2, 2]
    assert seen == [8, 4, 2, 2, 2]
    (warning,) = caplog.messages
    assert "does not compile here" in warning and "ub overflow" in warning


@pytest.mark.parametrize(("make_error", "most_tries"), [(refusal, 6), (lambda: RuntimeError("507035"), 1)])
def test_a_failure_that_no_tile_mends_is_raised(make_error, most_tries, monkeypatch, caplog):
    error = make_error()
    seen = launches_failing_above(0, monkeypatch, error)
    with pytest.raises(type(error)) as raised:
        rows_of_the_tile_that_ran(9)
    assert raised.value is error and len(seen) <= most_tries and not caplog.messages


def test_warmup_finds_the_smaller_tile_before_a_call_does(monkeypatch):
    workload = Workload.create("rms_norm", "fp32", (9, WIDTH))
    kernel = calling.served_plan(workload, None, CHIP).launches[0].kernel

    def compile_only(*arguments, grid, warmup, **options):
        if arguments[kernel.arg_names.index("BT")] > 4:
            raise refusal()
        return {(*grid, 1, 1): None}

    with monkeypatch.context() as patch:
        patch.setattr(kernel, "run", compile_only)
        patch.setattr(Launch, "interpreted", False)
        patch.setattr(warming, "current_device", lambda _: SimpleNamespace(type="npu"))
        patch.setattr(warming, "chip_of", lambda _: CHIP)
        patch.setattr(torch, "get_device_module", lambda _: SimpleNamespace(device=nullcontext))
        runtime.warmup([workload])
    seen = launches_failing_above(4, monkeypatch, refusal())
    assert (rows_of_the_tile_that_ran(9), seen) == (4, [4])


@pytest.mark.parametrize("case", {case.op: case for case in all_cases()}.values(), ids=lambda case: case.op)
def test_every_operator_has_a_smaller_tile_to_fall_back_on(case):
    workload = case.workload(width=4096).with_rows(4096 * case.rows)
    operator = load_operator(case.op)
    default = operator.default(workload, CHIP)
    plan = fallback.replace_default(workload, CHIP, refusal(), lambda one: operator.plan(workload, one, CHIP))
    smaller = fallback.default_in_effect(workload, CHIP)
    assert plan.launches
    assert 2 * smaller.tile_rows * smaller.tile_columns <= default.tile_rows * default.tile_columns
