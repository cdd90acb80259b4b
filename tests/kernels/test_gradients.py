"""What is particular to the gradients of the norms."""

import pytest
import torch
from torch.nn.functional import layer_norm

from tests.support.operator_cases import SMALL_CHIP, compare_outputs, verify
from tiletune import kernels
from tiletune.core.catalogue.gradients import VARIANTS
from tiletune.core.chips import cuda_chip, find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.operators.request import requests_of

OPS = ("layer_norm_grad", "rms_norm_grad", "rms_norm_grad_quant")
CHIP = find_chip("Ascend910B3")
every_variant = pytest.mark.parametrize("variant", VARIANTS)


def small_tiles(workload, variant):
    """Several trips, strips and lanes, with a tail on each."""
    columns = 64 if variant.startswith("whole_row") else 16
    default = load_operator(workload.op).default(workload, SMALL_CHIP)
    return default.replace(variant=variant, BT=2, BLOCK_N=columns, STRIP_BT=3, STRIP_N=32, grid_multiple=2)


def run(workload, config, inputs, **scalars):
    plan = load_operator(workload.op).plan(workload, config, SMALL_CHIP)
    tensors = {name: tensor.fill_(99) for name, tensor in plan.allocate("cpu").items()}
    plan.run(inputs | tensors, **scalars)
    return {name: tensors[name] for name in plan.outputs}


@every_variant
@pytest.mark.parametrize("op", OPS)
def test_many_small_tiles_are_right_and_repeat_bit_for_bit(op, variant):
    workload = Workload.create(op, "fp32", (11, 40))
    config, inputs = small_tiles(workload, variant), load_operator(op).make_inputs(workload, 0)
    first, second = run(workload, config, inputs), run(workload, config, inputs)
    assert compare_outputs(workload, inputs, first) is None
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@every_variant
@pytest.mark.parametrize("mask", ["110", "101", "010", "001"])
def test_the_other_output_masks(mask, variant):
    workload = Workload.create("layer_norm_grad", "fp16", (4, 20), {"output_mask": mask})
    assert verify(workload, small_tiles(workload, variant), SMALL_CHIP, "cpu") is None


@every_variant
def test_padding_rows_stay_out_of_the_sums_when_eps_is_zero(variant):
    workload = Workload.create("layer_norm_grad", "fp32", (1, 2), {"has_variance": True, "has_weight": False})
    saved = {"x": torch.tensor([[-2.0, 2]]), "mean": torch.zeros(1), "variance": torch.tensor([4.0])}
    out = run(workload, small_tiles(workload, variant), {"dy": torch.tensor([[3.0, 5]]), **saved}, eps=0.0)
    assert (out["dweight"].tolist(), out["dbias"].tolist()) == ([-3, 5], [3, 5])


def test_gradients_over_two_axes_from_the_forward_kernels_statistics():
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in ((2, 3, 4, 5), (4, 5), (4, 5)))
    dy = torch.randn(2, 3, 4, 5)
    _, mean, rstd = kernels.layer_norm(x.detach(), (4, 5))
    for given, used in ((weight.detach(), weight), (None, torch.ones(4, 5, requires_grad=True))):
        expected = torch.autograd.grad(layer_norm(x, (4, 5), used, bias), (x, used, bias), dy)
        actual = kernels.layer_norm_grad(dy, x.detach(), mean, rstd, given)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_no_rows_give_sums_of_zero_and_an_empty_mask_gives_nothing():
    x, statistic, weight = torch.empty(0, 8), torch.empty(0, 1), torch.ones(8)
    assert kernels.rms_norm_grad(x, x, statistic, weight)[1].tolist() == [0] * 8
    assert kernels.layer_norm_grad(x, x, statistic, statistic, weight, output_mask=[False] * 3) == (None,) * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rstd": None}, "either rstd or variance"),
        ({"variance": torch.ones(2, 3)}, "either rstd or variance"),
        ({"rstd": torch.ones(3, 2)}, r"rstd must have one value per row, as in \[2, 3, 1\]"),
        ({"mean": torch.ones(2, 3).half()}, "mean must be fp32"),
        ({"output_mask": (True, True)}, "output_mask"),
        ({"output_mask": "110"}, "output_mask"),
    ],
)
def test_wrong_arguments_are_named(changes, message):
    x, statistic = torch.ones(2, 3, 4), torch.ones(2, 3)
    with pytest.raises(InputError, match=message):
        kernels.layer_norm_grad(x, x, **{"mean": statistic, "rstd": statistic, "weight": None, **changes})


@pytest.mark.parametrize("typed", ["110", 110, (True, True, False), "true,true,false", [1, 1, 0]])
def test_every_spelling_of_a_mask_gives_one_key(typed):
    workload = Workload.create("layer_norm_grad", "fp16", "8x8", {"output_mask": typed})
    assert workload.key == "layer_norm_grad fp16 8x8 output_mask=110"


def test_quantised_dx_rounds_ties_to_even_and_saturates():
    # With x = 0, dx is dy.
    dy = torch.tensor([[1.0, 3, 5, -1, -3, 1000, -1000]])
    saved = dy, torch.zeros(1, 7), torch.ones(1), torch.ones(7)
    dx, _ = kernels.rms_norm_grad_quant(*saved, torch.tensor([2.0]))
    assert dx.tolist() == [[0, 2, 2, 0, -2, 127, -128]]
    offset = torch.tensor([1], dtype=torch.int32)
    dx, _ = kernels.rms_norm_grad_quant(*saved, torch.tensor(0.5), offset=offset, div_mode=False)
    assert dx.tolist() == [[2, 2, 4, 0, 0, 127, -128]]


@pytest.mark.parametrize("op", OPS)
def test_a_dx_without_its_slope_term_fails_the_check(op):
    operator, workload = load_operator(op), Workload.create(op, "fp32", (3, 40))
    inputs, config = operator.make_inputs(workload, 0), operator.default(workload, SMALL_CHIP)
    wrong = run(workload, config, inputs | {"x": torch.zeros(3, 40)})["dx"]
    assert compare_outputs(workload, inputs, run(workload, config, inputs) | {"dx": wrong}).startswith("dx")


@pytest.mark.parametrize("op", ["layer_norm_grad", "rms_norm_grad"])
def test_the_vendor_call_gives_the_same_gradients(op):
    operator, workload = load_operator(op), Workload.create(op, "fp32", (5, 24))
    inputs = operator.make_inputs(workload, 0)
    outputs = dict(
        zip(operator.outputs(workload), operator.vendor_call(workload, inputs, CHIP)(), strict=True)
    )
    assert compare_outputs(workload, inputs, outputs) is None


@every_variant
def test_a_new_row_count_does_not_compile_again(variant):
    operator, workload = load_operator("layer_norm_grad"), Workload.create("layer_norm_grad", "fp16", (1, 64))
    plans = [
        operator.plan(workload.with_rows(m), small_tiles(workload, variant), CHIP) for m in (1, 16, 9001)
    ]
    assert len({tuple(request.specialisation() for request in requests_of(plan)) for plan in plans}) == 1


def test_a_row_that_fits_is_read_by_one_launch():
    operator, workload = (
        load_operator("rms_norm_grad"),
        Workload.create("rms_norm_grad", "bf16", (8192, 4096)),
    )
    for chip in (CHIP, cuda_chip("NVIDIA H100", 132, 50 << 20)):
        plan = operator.plan(workload, operator.default(workload, chip), chip)
        assert ["dy_ptr" in launch.kernel.arg_names for launch in plan.launches] == [True, False]
        assert plan.workspaces["dgamma_parts"].shape[0] <= 8 * chip.vector_cores


def test_a_strip_too_large_is_refused_by_its_keys():
    workload = Workload.create("rms_norm_grad", "fp16", (8, 64))
    config = small_tiles(workload, "whole_row_by_columns").replace(STRIP_BT=1 << 20)
    with pytest.raises(InputError, match="STRIP_BT x STRIP_N"):
        load_operator("rms_norm_grad").plan(workload, config, CHIP)
