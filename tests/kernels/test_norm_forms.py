"""The fused residual addition, the unit offset, and parameters of another shape than is normalised."""

from functools import partial

import pytest
import torch
from torch.nn.functional import layer_norm

from tests.support.operator_cases import SMALL_CHIP
from tiletune import kernels
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_add_rms_norm_equals_the_two_steps_bit_for_bit(dtype):
    x1, x2, gamma = (
        torch.randn(2, 3, 50).to(dtype),
        torch.randn(2, 3, 50).to(dtype),
        torch.randn(50).to(dtype),
    )
    expected = (*kernels.rms_norm(x1 + x2, gamma), x1 + x2)
    torch.testing.assert_close(kernels.add_rms_norm(x1, x2, gamma), expected, rtol=0, atol=0)


def test_the_unit_offset_is_added_in_fp32():
    """In bf16, 1 + gamma would be exactly 1."""
    x, gamma = torch.randn(3, 50), torch.full((50,), 2.0**-10, dtype=torch.bfloat16)
    expected = kernels.rms_norm(x, 1 + gamma.float())[0]
    torch.testing.assert_close(kernels.rms_norm(x, gamma, unit_offset=True)[0], expected, rtol=0, atol=0)
    torch.testing.assert_close(kernels.add_rms_norm(x, 0 * x, gamma, unit_offset=True)[0], expected)


@pytest.mark.parametrize("op", ["rms_norm", "add_rms_norm"])
def test_the_baseline_has_the_offset_and_the_bias(op):
    workload = Workload.create(op, "fp32", (3, 50), {"unit_offset": True, "has_bias": True})
    operator = load_operator(op)
    inputs = operator.make_inputs(workload, 0)
    y = operator.vendor_call(workload, inputs, SMALL_CHIP)()
    torch.testing.assert_close(y, operator.reference(workload, inputs, range(3))["y"].float())


@pytest.mark.parametrize("shape", [(3, 16), (1, 16), (2, 3, 16), (16,)])
@pytest.mark.parametrize("out_format", ["int8", "int4"])
def test_rms_norm_quant_takes_parameters_of_one_row(shape, out_format):
    x, gamma, beta, scales = torch.randn(shape), torch.randn(16), torch.randn(16), torch.rand(16) + 0.1
    quantise = partial(kernels.rms_norm_quant, x, out_format=out_format)
    expected = quantise(gamma, scales, beta=beta)[0]
    assert torch.equal(quantise(gamma[None], scales, beta=beta)[0], expected)
    assert torch.equal(quantise(gamma[None], scales[None], beta=beta[None])[0], expected)


@pytest.mark.parametrize(
    ("shape", "norm_axes", "param_axes"),
    [((2, 3, 5), 1, 2), ((2, 3, 5), 1, 3), ((2, 3, 5), 2, 1), ((2, 3, 5), 3, 1), ((1, 2, 4100), 2, 1)],
)
def test_parameters_span_more_or_fewer_axes_than_the_norm(shape, norm_axes, param_axes):
    x, weight, bias = torch.randn(shape), torch.randn(shape[-param_axes:]), torch.randn(shape[-param_axes:])
    y, mean, rstd = torch.native_layer_norm(x, shape[-norm_axes:], None, None, 1e-5)
    actual = kernels.layer_norm(x, shape[-norm_axes:], weight, bias)
    torch.testing.assert_close(actual, (y * weight + bias, mean, rstd))
    only_bias = kernels.layer_norm(x, shape[-norm_axes:], None, bias)[0]
    torch.testing.assert_close(only_bias, layer_norm(x, shape[-norm_axes:]) + bias)


def test_the_reference_finds_a_rows_parameters_in_any_chunk():
    workload = Workload.create("layer_norm", "fp32", (6, 4), {"param_rows": 3})
    operator = load_operator("layer_norm")
    inputs = operator.make_inputs(workload, 0)
    chunk = operator.reference(workload, inputs | {"x": inputs["x"][2:]}, range(2, 6))
    torch.testing.assert_close(chunk["y"], operator.reference(workload, inputs, range(6))["y"][2:])


def test_parameters_must_be_alike_and_end_the_shape_of_x():
    x = torch.ones(2, 3, 4)
    with pytest.raises(InputError, match=r"weight has shape \[12\], which is not the end of \[2, 3, 4\]"):
        kernels.layer_norm(x, 4, torch.ones(12))
    with pytest.raises(InputError, match=r"bias must have shape \[3, 4\]"):
        kernels.layer_norm(x, 4, torch.ones(3, 4), torch.ones(4))


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"param_rows": 4}, "not a multiple of param_rows=4"),
        ({"param_repeats": 3}, "param_repeats=3 does not divide"),
        ({"param_rows": 2, "param_repeats": 2}, "cannot both"),
        ({"param_rows": 2, "has_weight": False, "has_bias": False}, "need a weight or a bias"),
    ],
)
def test_impossible_parameter_shapes_are_refused(attrs, message):
    with pytest.raises(InputError, match=message):
        Workload.create("layer_norm", "fp16", (6, 8), attrs)
