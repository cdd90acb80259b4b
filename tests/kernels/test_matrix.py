"""Every operator and variant, in the interpreter."""

import pytest
import torch

from tests.support.operator_cases import (
    SMALL_CHIP,
    all_cases,
    compare_outputs,
    one_config_per_variant,
    verify,
)
from tiletune import runtime
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.chips import cuda_chip, find_chip
from tiletune.core.errors import InputError
from tiletune.kernels import calling
from tiletune.kernels.operator import load_operator

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES, ids=str)
GPU = cuda_chip("NVIDIA H100", 132, 50 << 20)


def flat(outputs, specs):
    """Public outputs in the operator's own shapes and storage types."""
    assert outputs.keys() == specs.keys()
    stored = {name: spec.empty("meta").dtype for name, spec in specs.items()}
    for name, tensor in outputs.items():
        assert tensor.dtype == stored[name] or tensor.element_size() == 1 or stored[name] == torch.uint8
    return {name: tensor.view(stored[name]).reshape(specs[name].shape) for name, tensor in outputs.items()}


def check_public_call(case, workload, relayout=lambda tensor: tensor):
    operator = load_operator(case.op)
    inputs = operator.make_inputs(workload, seed=3)
    outputs = case.call(workload, {name: relayout(tensor.clone()) for name, tensor in inputs.items()})
    assert compare_outputs(workload, inputs, flat(outputs, operator.outputs(workload))) is None


@pytest.mark.parametrize("spec", BUILTIN_SPECS, ids=lambda spec: spec.name)
def test_the_matrix_reaches_every_variant_and_attribute(spec):
    operator, cases = load_operator(spec.name), [case for case in CASES if case.op == spec.name]
    workloads = [case.workload(width=width) for case in cases for width in case.widths]
    variants = {config.variant for workload in workloads for config in operator.space(workload, SMALL_CHIP)}
    assert variants == set(spec.variants)
    assert {name for case in cases for name in case.attrs} == {
        attribute.name for attribute in spec.attributes
    }


@every_case
def test_each_variant_matches_the_reference(case):
    shapes = [(dtype, case.widths[0]) for dtype in case.all_dtypes] + [
        (None, width) for width in case.widths[1:]
    ]
    for dtype, width in shapes:
        workload = case.workload(dtype, width)
        for config in one_config_per_variant(load_operator(case.op), workload, SMALL_CHIP):
            assert verify(workload, config, SMALL_CHIP, "cpu") is None, (workload, config)


@every_case
def test_the_public_function_gives_every_output_under_the_workloads_key(case, monkeypatch):
    workload, seen = case.workload(), []
    plan = calling._plan
    monkeypatch.setattr(calling, "_plan", lambda *args: seen.append(args[0]) or plan(*args))
    check_public_call(case, workload)
    assert seen == [workload]


def column_major(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)


def slice_of_wider(tensor):
    return torch.cat([torch.full_like(tensor, 99), tensor], -1)[..., tensor.shape[-1] :]


def every_other(tensor):
    return tensor.repeat_interleave(2, -1)[..., ::2]


@every_case
@pytest.mark.parametrize("relayout", [column_major, slice_of_wider, every_other])
def test_strided_inputs(case, relayout, monkeypatch):
    monkeypatch.setattr(calling, "chip_of", lambda device: SMALL_CHIP)
    check_public_call(case, case.workload(), relayout)


@every_case
def test_an_input_without_rows_gives_outputs_without_rows(case):
    operator, workload = load_operator(case.op), case.workload().with_rows(0)
    outputs = case.call(workload, operator.make_inputs(workload, seed=0))
    sizes = {name: spec.empty("meta").numel() for name, spec in operator.outputs(workload).items()}
    assert {name: tensor.numel() for name, tensor in outputs.items()} == sizes


@pytest.mark.parametrize("case", [case for case in CASES if case.pytorch], ids=str)
def test_outputs_match_pytorch(case):
    operator, workload = load_operator(case.op), case.workload(case.all_dtypes[-1])
    inputs = operator.make_inputs(workload, seed=4)
    ours = case.call(workload, inputs)
    widened = {
        name: tensor.double() if tensor.is_floating_point() else tensor for name, tensor in inputs.items()
    }
    for name, expected in case.pytorch(workload, widened).items():
        tolerance = 2e-4 if ours[name].dtype == torch.float32 else 2e-2
        torch.testing.assert_close(ours[name].double(), expected.double(), rtol=tolerance, atol=tolerance)


@every_case
def test_a_wrong_dtype_is_refused_by_name(case):
    workload = case.workload()
    inputs = load_operator(case.op).make_inputs(workload, seed=0)
    for name, tensor in inputs.items():
        with pytest.raises(InputError, match=rf"\b{name}\b"):
            case.call(workload, {**inputs, name: tensor.to(torch.complex64)})


@every_case
def test_a_wrong_shape_is_refused_by_name(case):
    workload = case.workload()
    _, *others = (inputs := load_operator(case.op).make_inputs(workload, seed=0))
    for name in others:
        longer = torch.cat([inputs[name], inputs[name][..., :1].repeat_interleave(7, -1)], -1)
        with pytest.raises(InputError, match=rf"\b{name}\b"):
            case.call(workload, {**inputs, name: longer})


@every_case
@pytest.mark.parametrize("chip", [find_chip("Ascend910B3"), GPU], ids=lambda chip: chip.name)
def test_a_space_starts_with_the_default_and_can_be_planned(case, chip):
    operator = load_operator(case.op)
    workload = operator.with_rows(case.workload(), 70000)
    space = operator.space(workload, chip)
    assert space[0] == operator.default(workload, chip)
    assert len(set(space)) == len(space)
    for key in ("BT", "grid_multiple", "multibuffer", "num_warps", "num_stages"):
        assert len({config[key] for config in space}) > 1
    for config in space[::37]:
        for launch in operator.plan(workload, config, chip).launches:
            assert 1 <= launch.grid <= chip.max_grid
            assert len(launch.name) <= 49, "a model profile keeps only the last 49 characters"


@every_case
def test_the_call_that_host_costs_are_taken_from_is_the_workloads_own(case):
    operator, workload = load_operator(case.op), case.workload()
    call = operator.public_call(workload, operator.make_inputs(workload, seed=0))
    with runtime.trace() as choices:
        if call:
            call()
    assert [choice.workload for choice in choices] == ([workload] if call else [])
