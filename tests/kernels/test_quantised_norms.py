"""What the matrix does not reach in the quantised and adaptive norms: edge values, layouts and refusals."""

import math

import pytest
import torch
from torch.nn.functional import layer_norm, rms_norm

from tests.support.operator_cases import SMALL_CHIP, compare_outputs, verify
from tiletune import kernels
from tiletune.checks import reference
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.families.formats import FORMATS
from tiletune.kernels.operator import load_operator


def randn(*shape, seed=0, dtype=torch.float16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def mx_of(values, dtype=torch.float16, **options):
    """Quantises exactly these values: a row of ones is normalised already, so gamma is the result."""
    gamma = torch.as_tensor(values, dtype=torch.float32)
    x = torch.ones(1, len(gamma), dtype=dtype)
    y, scales, _ = kernels.rms_norm_dynamic_mx_quant(x, gamma, eps=0, **options)
    exact = {"y": gamma.double()[None]}
    workload = Workload.create("rms_norm_dynamic_mx_quant", dtype, x.shape, options)
    for name, stored in (("y", y.view(torch.uint8)), ("mxscale", scales.flatten(1))):
        assert load_operator(workload.op).mismatch(workload, name, stored, exact) is None
    return y[0], scales[0]


def block(*values):
    return [*values, *[0.0] * (32 - len(values))]


@pytest.mark.parametrize(
    ("peak", "scale_alg", "byte", "element"),
    [(1.0, 0, 119, 256), (1.0, 1, 119, 256), (1.9, 0, 119, 448), (1.9, 1, 120, 240), (1.75, 1, 119, 448)],
)
def test_both_mx_scale_rules_give_their_check_values(peak, scale_alg, byte, element):
    y, scales = mx_of(block(peak), out_format="e4m3fn", scale_alg=scale_alg)
    assert y.dtype == torch.float8_e4m3fn
    assert scales.tolist() == [[byte, 0]]
    assert y[0].item() == element


@pytest.mark.parametrize(("out_format", "scale_alg"), [("e2m1", 0), ("e4m3fn", 1)])
def test_mx_blocks_of_zeros_infinity_or_nan_hold_zeros(out_format, scale_alg):
    values = [*block(-0.0), *block(-1, math.inf), *block(-1, math.nan), *block(1)]
    y, scales = mx_of(values, out_format=out_format, scale_alg=scale_alg)
    assert scales.flatten()[:3].tolist() == [0, 255, 255]
    assert y.view(torch.uint8).view(4, -1).any(1).tolist() == [False, False, False, True]


def test_a_row_of_nan_leaves_the_padding_scale_zero():
    x = torch.full((1, 70), math.nan, dtype=torch.float16)
    y, scales, _ = kernels.rms_norm_dynamic_mx_quant(x, torch.ones(70))
    assert scales.tolist() == [[[255, 255], [255, 0]]]
    assert not y.any()


def test_mx_scales_at_the_ends_of_bf16():
    y, scales = mx_of([*block(1.5 * 2.0**127), *block(-(2.0**-128))], torch.bfloat16, out_format="e1m2")
    assert scales.tolist() == [[254, 0]]
    assert FORMATS["e1m2"].decoded(y)[[0, 32]].tolist() == [1.5, 0]
    # The second rule flushes nothing.
    y, scales = mx_of(
        [*block(2.0**-120), *block(2.0**-118)], torch.bfloat16, out_format="e4m3fn", scale_alg=1
    )
    assert scales.tolist() == [[0, 1]]
    assert y.float()[[0, 32]].tolist() == [128, 256]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mx_values_are_rounded_to_the_input_dtype_first(dtype):
    # The first rounds up to 4, which doubles the scale; the second down onto a tie, which goes to even.
    y, scales = mx_of(block(3.9999, 2.5001), dtype)
    assert scales.tolist() == [[127, 0]]
    assert FORMATS["e2m1"].decoded(y)[:2].tolist() == [4, 2]


@pytest.mark.parametrize(
    ("round_mode", "expected"),
    [("rint", [4, 2, -2, 0]), ("round", [4, 3, -3, 0.5]), ("floor", [4, 2, -3, 0])],
)
def test_mx_rounding_modes(round_mode, expected):
    y, _ = mx_of(block(4, 2.5, -2.5, 0.25), round_mode=round_mode)
    assert FORMATS["e2m1"].decoded(y)[:4].tolist() == expected


def test_the_mx_check_sees_a_wrong_rounding_mode_or_scale_rule():
    op = "rms_norm_dynamic_mx_quant"
    for right, wrong in (({}, {"round_mode": "floor"}), ({"out_format": "e5m2"}, {"scale_alg": 1})):
        workload = Workload.create(op, "fp16", (4, 256), right)
        inputs = load_operator(op).make_inputs(workload, seed=0)
        y, scales, rstd = kernels.rms_norm_dynamic_mx_quant(**inputs, **right, **wrong)
        outputs = {"y": y.view(torch.uint8), "mxscale": scales.flatten(1), "rstd": rstd.flatten()}
        assert "values differ" in compare_outputs(workload, inputs, outputs)


@pytest.mark.parametrize("out_format", ["int8", "e5m2"])
def test_a_row_of_zeros_has_scale_zero_and_output_zero(out_format):
    x, zeros = torch.cat([torch.ones(1, 40).half(), randn(1, 40)]), torch.zeros(40).half()
    y, scale = kernels.ada_layer_norm_quant(x, zeros, zeros, out_format=out_format)
    assert scale[0] == 0
    assert y.float().abs().amax(1).tolist() == [0, FORMATS[out_format].largest]


@pytest.mark.parametrize("variant", ["whole_row", "column_loop"])
def test_nan_reaches_the_rows_scale_and_padding_does_not(variant):
    operator, workload = (
        load_operator("ada_layer_norm_quant"),
        Workload.create("ada_layer_norm_quant", "fp16", (2, 70)),
    )
    config = operator.default(workload, SMALL_CHIP).replace(
        variant=variant, BLOCK_N=96 if variant == "whole_row" else 32
    )
    plan = operator.plan(workload, config, SMALL_CHIP)
    # With this mean, padding that was normalised would be 100 deviations out.
    x, zeros = randn(2, 70) + 100, torch.zeros(1, 70).half()
    x[1, 3] = math.nan
    out = plan.allocate("cpu")
    plan.run({"x": x, "scale": zeros, "shift": zeros, **out})
    expected = layer_norm(x.double(), [70]).abs().amax(1) / 127
    torch.testing.assert_close(out["quant_scale"].double(), expected, rtol=1e-4, atol=0, equal_nan=True)


def test_dynamic_mode_quantises_the_smoothed_values():
    x1, x2, gamma, beta = randn(2, 3, 48), randn(2, 3, 48, seed=1), randn(48, seed=2), randn(48, seed=3)
    smooth = torch.linspace(0.1, 4, 48)
    y1, y2, x, scales1, scales2 = kernels.add_layer_norm_quant(x1, x2, gamma, beta, scales1=smooth)
    assert (y2, x, scales2) == (None, None, None)
    assert (y1.dtype, y1.shape, scales1.shape) == (torch.int8, x1.shape, (2, 3))
    expected = layer_norm(x1.float() + x2.float(), [48], gamma.float(), beta.float()) * smooth
    assert ((y1 - expected / scales1[..., None]).abs() < 0.501).all()
    assert (y1.abs().amax(-1) == 127).all()


def test_static_quantisers_may_mix_one_element_with_one_per_column():
    x, gamma, zero_points = (
        randn(3, 2, 6),
        randn(2, 6, seed=1),
        torch.arange(12, dtype=torch.int32).view(2, 6),
    )
    y, _ = kernels.rms_norm_quant(x, gamma, torch.tensor([0.05]), zero_points1=zero_points)
    expected = rms_norm(x.double(), [2, 6], gamma.double(), 1e-6) / 0.05 + zero_points
    assert torch.equal(y, expected.round().clamp(-128, 127).to(torch.int8))


def test_int4_rows_are_padded_with_zeros_to_whole_int32():
    ones = torch.ones(10)
    y, _ = kernels.rms_norm_quant(ones.expand(2, 3, 10), ones, ones, zero_points1=ones, out_format="int4")
    assert (y.dtype, y.shape) == (torch.int32, (2, 3, 2))
    assert y[1, 2].tolist() == [0x22222222, 0x22]


@pytest.mark.parametrize("leading", [(), (2,), (2, 3)])
def test_modulation_follows_any_batch_dimensions_and_may_be_a_slice(leading):
    x = randn(*leading, 3, 24, dtype=torch.float32)
    shift, scale = randn(*leading, 1, 48, seed=1, dtype=torch.float32).chunk(2, -1)
    y, mean, rstd = kernels.ada_layer_norm(x, scale, shift.squeeze(-2))
    torch.testing.assert_close(y, layer_norm(x, [24]) * (1 + scale) + shift)
    torch.testing.assert_close(mean, x.mean(-1, keepdim=True))
    assert rstd.shape == mean.shape


def test_an_empty_batch_gives_empty_outputs():
    y, scale = kernels.ada_layer_norm_quant(randn(0, 4, 8), randn(0, 8), randn(0, 8))
    assert (y.shape, scale.shape) == ((0, 4, 8), (0, 4))


def test_a_check_in_chunks_finds_each_rows_sequence(monkeypatch):
    monkeypatch.setattr(reference, "CHUNK_ELEMENTS", 4 * 16)
    workload = Workload.create("ada_layer_norm", "fp32", (15, 16), {"batch": 5})
    config = load_operator(workload.op).default(workload, SMALL_CHIP).replace(BT=2)
    assert verify(workload, config, SMALL_CHIP, "cpu") is None


def test_the_composed_baseline_computes_the_same_modulation():
    operator = load_operator("ada_layer_norm")
    workload = Workload.create("ada_layer_norm", "fp32", (6, 16), {"batch": 2, "has_weight": True})
    inputs = operator.make_inputs(workload, seed=0)
    y = operator.vendor_call(workload, inputs, SMALL_CHIP)()
    torch.testing.assert_close(y.flatten(0, 1), operator.reference(workload, inputs, range(6))["y"])


X, V = randn(2, 8), randn(8)


@pytest.mark.parametrize(
    ("op", "arguments", "options", "message"),
    [
        ("rms_norm_quant", (X, V, V), {"out_format": "hifloat8"}, "hifloat8 is not supported: no spec"),
        ("ada_layer_norm_quant", (X, V, V), {"out_format": "hifloat8"}, "hifloat8 is not supported"),
        ("ada_layer_norm_quant", (X, V, V), {"out_format": "int4"}, "out_format"),
        ("ada_layer_norm_quant", (X.float(), V, V), {}, "x must be fp16 or bf16"),
        ("ada_layer_norm", (V, V, V), {}, "x must have shape"),
        ("ada_layer_norm", (X, X, V), {}, "scale must have shape"),
        ("rms_norm_quant", (X, V, None), {}, "scales1 must be a tensor"),
        ("rms_norm_quant", (X, V, V), {"zero_points2": V}, "zero_points2 needs scales2"),
        ("rms_norm_quant", (X.float(), V, V), {}, "scales1 must be fp32"),
        ("rms_norm_quant", (X[:, :7], V[:7], V[:7]), {"out_format": "int4"}, "must be even"),
        ("add_layer_norm_quant", (X, X, V, V), {"quant_mode": "static"}, "needs scales1"),
        ("add_layer_norm_quant", (X, X, V, V), {"quant_mode": "both"}, "quant_mode"),
        ("add_layer_norm_quant", (X, X, V, V), {"scales2": V}, "scales2 needs scales1"),
        ("add_layer_norm_quant", (X, X, V, V), {"scales1": V, "zero_points1": V}, "neither zero_points1"),
        ("add_layer_norm_quant", (X, X, X, X), {}, "gamma must have one dimension"),
        ("add_layer_norm_quant", (X.float(), X.float(), V, V), {}, "x1 and x2 in fp16 or bf16"),
        (
            "add_layer_norm_quant",
            (X, X, V, V),
            {"quant_mode": "static", "scales1": V, "scales2": V, "zero_points1": V},
            "both zero_points1 and zero_points2",
        ),
        ("rms_norm_dynamic_mx_quant", (X, V), {"scale_alg": 1}, "scale_alg=1 needs"),
        ("rms_norm_dynamic_mx_quant", (X, V), {"scale_alg": 2}, "scale_alg"),
        ("rms_norm_dynamic_mx_quant", (X, V), {"out_format": "e5m2", "round_mode": "floor"}, "round_mode"),
        ("rms_norm_dynamic_mx_quant", (X, X), {}, "gamma must have shape"),
        ("rms_norm_dynamic_mx_quant", (X[:, :7], V[:7]), {}, "must be even"),
    ],
)
def test_a_bad_combination_is_refused_with_its_cause(op, arguments, options, message):
    with pytest.raises(InputError, match=message):
        getattr(kernels, op)(*arguments, **options)


def test_a_tile_may_not_end_inside_a_pair_of_mx_blocks():
    workload = Workload.create("rms_norm_dynamic_mx_quant", "bf16", (4, 256))
    operator = load_operator(workload.op)
    config = operator.default(workload, SMALL_CHIP).replace(variant="column_loop", BLOCK_N=96)
    with pytest.raises(InputError, match="BLOCK_N must be a multiple of 64"):
        operator.plan(workload, config, SMALL_CHIP)
