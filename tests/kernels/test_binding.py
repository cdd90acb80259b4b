"""What a plugin's kernel is given, and what its author is told when a name is wrong."""

import pytest
import torch
import triton
import triton.language as tl

from tests.support.operator_cases import SMALL_CHIP, all_cases, one_config_per_variant
from tests.support.releases import under_3_6
from tiletune.core.chips import cuda_chip
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.launch import Launch, row_launch
from tiletune.kernels.operator import load_operator
from tiletune.kernels.parameters import check_parameters
from tiletune.kernels.tensors import TensorSpec
from tiletune.operators.plan import Plan
from tiletune.operators.request import requests_of


@triton.jit
def shift_kernel(x_ptr, x_stride, bias_ptr, y_ptr, scale, N: tl.constexpr = 4):
    row, cols = tl.program_id(0), tl.arange(0, N)
    y = tl.load(x_ptr + row * x_stride + cols) * scale
    if bias_ptr is not None:
        y += tl.load(bias_ptr + cols)
    tl.store(y_ptr + row * N + cols, y)


def test_a_lacking_tensor_is_none_and_a_parameter_keeps_its_default():
    x, y = torch.ones(2, 4), torch.zeros(2, 4)
    Launch(shift_kernel, 2, {}).run({"x": x, "y": y}, {"scale": 3.0})
    assert torch.equal(y, 3 * x)


def test_a_parameter_that_nothing_binds_is_named():
    with pytest.raises(InputError, match=r"parameter scale of shift_kernel.*has x_ptr, scael"):
        Launch(shift_kernel, 1, {}).bind({"x": torch.ones(1, 4)}, {"scael": 1.0})


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ("x bais", "y", "bias_ptr of shift_kernel.*bais_ptr"),
        ("x Bias", "y", "bias_ptr of shift_kernel.*Bias_ptr"),
        ("x bias", "out", "y_ptr of shift_kernel.*out_ptr"),
        ("hidden", "y", "x_ptr of shift_kernel.*hidden_ptr"),
    ],
)
def test_a_misspelt_pointer_is_named(inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        check_parameters([Launch(shift_kernel, 1, {})], inputs.split(), outputs.split(), [])


def test_a_misspelt_stride_is_named():
    @triton.jit
    def kernel(input_ptr, inptu_stride): ...

    with pytest.raises(InputError, match=r"inptu_stride of kernel.*input_stride"):
        check_parameters([Launch(kernel, 1, {})], ["input"], [], [])


@pytest.mark.parametrize("inputs", ["x", "x bias", "x weight", "x bias2"])
def test_an_optional_pointer_and_an_ignored_input_are_no_misspelling(inputs):
    assert check_parameters([Launch(shift_kernel, 1, {})], inputs.split(), ["y"], ["scratch"]) is None


def test_no_built_in_variant_is_taken_for_a_misspelling():
    for case in all_cases():
        operator, workload = load_operator(case.op), case.workload()
        for config in one_config_per_variant(operator, workload, SMALL_CHIP):
            assert operator.plan(workload, config, SMALL_CHIP).launches


@pytest.mark.parametrize("chip", [SMALL_CHIP, cuda_chip("NVIDIA H100", 2, 1 << 20)], ids=["npu", "cuda"])
def test_a_config_needs_none_of_the_usual_keys(chip):
    launch = row_launch(shift_kernel, Workload.create("softmax", "fp32", (5, 4)), Config(variant="one"), chip)
    options = {"block_batching_factor": 1} if chip.is_ascend and under_3_6() else {}
    assert launch == Launch(shift_kernel, 2, {"N": 4}, options)
    matrix = TensorSpec((5, 4), "fp32")
    (request,) = requests_of(Plan({"x": matrix}, {"y": matrix}, {}, (launch,), {"scale": 1.0}))
    assert request.options == options
