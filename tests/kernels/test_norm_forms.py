"""The fused residual addition, and LayerNorm with parameters of another shape than it normalises."""

import pytest
import torch
from torch.nn.functional import layer_norm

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
