"""Public functions on the fake hosts, from the call to the bytes that the driver gets."""
# ruff: noqa: F811 (a fixture is imported)

import pytest

from tests.support.fake_host.host import STREAM
from tests.support.fake_host.launches import assert_ran, serve, watch
from tests.support.fake_host.process import host, on_the_host  # noqa: F401
from tests.support.operator_cases import all_cases, one_config_per_variant
from tiletune import runtime
from tiletune.kernels.operator import load_operator

CASES = {str(case): case for case in all_cases()}
FULLEST = {case.op: name for name, case in CASES.items()}
"""Each operator's last case, which switches the most on."""
QUICK = ("nll_loss", "sparse_softmax_cross_entropy")


def three_calls(host, case, config):
    """The first is recorded, the second replays it through Triton, and the third is launched directly."""
    workload, operator = case.workload(), load_operator(case.op)
    plan, calls = operator.plan(workload, config, host.chip), []
    for seed in range(3):
        inputs = operator.make_inputs(workload, seed)
        calls.append(call := watch(case.call, workload, inputs))
        assert_ran(host, call, plan, inputs | call.result)
        assert {one.stream for one in call.launches} == {STREAM}
    assert len({tuple(one.binary for one in call.launches) for call in calls}) == 1
    assert len({repr([(one.shape, one.dtype) for one in call.result.values()]) for call in calls}) == 1
    assert [call.through_triton for call in calls] == [len(plan.launches)] * 2 + [0], calls
    return calls


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in CASES]
)
@on_the_host
def test_an_untuned_call_reaches_the_driver_with_its_arguments(host, name):
    case = CASES[name]
    serve(host)
    _, *later = three_calls(host, case, load_operator(case.op).default(case.workload(), host.chip))
    assert not any(call.loads for call in later)


@pytest.mark.slow
@pytest.mark.parametrize("op", FULLEST)
@on_the_host
def test_each_variant_is_served_and_after_a_warmup_compiles_nothing(host, op):
    case = CASES[FULLEST[op]]
    workload = case.workload()
    for config in one_config_per_variant(load_operator(op), workload, host.chip):
        serve(host, {workload: config})
        warming = watch(runtime.warmup, [workload])
        assert [choice.config for choice in warming.result] == [config] and not warming.launches
        assert not any(call.loads for call in three_calls(host, case, config)), config
