"""What is particular to the softmax family."""

import math

import pytest
import torch

from tests.support.operator_cases import verify
from tiletune import kernels
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.calling import call
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tiling import base_config
from tiletune.operators.request import requests_of

CHIP = find_chip(OFFLINE_CHIP)
OPS = ["softmax", "log_softmax", "softmax_grad"]
BLOCKS = {"whole_row": 8, "short_row": 8, "column_loop": 2, "split_row": 2, "whole_axis": 8, "axis_loop": 2}


def config_of(variant):
    return base_config(variant, 2, BLOCKS[variant], CHIP).replace(BLOCK_I=2)


def inner_of(variant):
    return 3 if "axis" in variant else 1


def default(op, shape, **attrs):
    return load_operator(op).default(Workload.create(op, "bf16", shape, attrs), CHIP)


def compiles(workloads, config=None):
    operator = load_operator("softmax")
    plans = [operator.plan(w, config or operator.default(w, CHIP), CHIP) for w in workloads]
    return len({request.specialisation() for plan in plans for request in requests_of(plan)})


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
def test_any_axis_matches_pytorch(dim):
    x, dy = torch.randn(2, 3, 5, 4, 7, generator=torch.Generator().manual_seed(0))
    x.requires_grad_()
    for op, log in (("softmax", False), ("log_softmax", True)):
        expected = getattr(torch, op)(x, dim)
        y = getattr(kernels, op)(x.detach(), dim)
        torch.testing.assert_close(y, expected)
        (dx,) = torch.autograd.grad(expected, x, dy)
        torch.testing.assert_close(kernels.softmax_grad(y, dy, dim, log=log), dx)


def test_a_scalar_and_empty_axes():
    assert kernels.softmax(torch.tensor(3.0)).tolist() == 1
    assert kernels.log_softmax(torch.tensor(3.0), 0).tolist() == 0
    for shape in ((2, 0, 3), (2, 3, 0)):
        assert kernels.softmax_grad(torch.ones(shape), torch.ones(shape), 1).shape == shape


@pytest.mark.parametrize("dim", [2, -3, 1.0, True, None])
def test_a_wrong_axis_is_refused_by_name(dim):
    with pytest.raises(InputError, match="dim must be between -2 and 1"):
        kernels.log_softmax(torch.ones(2, 3), dim)


@pytest.mark.parametrize("variant", BLOCKS)
@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
def test_extreme_values_match_pytorch(op, variant):
    inf, inner = math.inf, inner_of(variant)
    rows = [
        [-inf, -inf, -inf, 0, 1],
        [-inf] * 5,
        [0, 1, inf, 2, 3],
        [0, 1, 2, 3, math.nan],
        [3e38, 3e38, -3e38, 0, 3e38],
        [-1e30] * 5,
        [-1, -2, -3, -4, -200],
    ]
    x = torch.tensor(rows)[:, :, None].repeat(1, 1, inner)
    y = call(Workload.create(op, "fp32", (7, 5), {"inner": inner}), {"x": x}, config_of(variant))["y"]
    torch.testing.assert_close(y.view(x.shape), getattr(torch, op)(x, 1), equal_nan=True)


@pytest.mark.parametrize("variant", BLOCKS)
@pytest.mark.parametrize("op", OPS)
def test_each_variant_with_the_shape_given_at_run_time(op, variant):
    attrs = {"inner": inner_of(variant), **({"log": True} if op == "softmax_grad" else {})}
    assert verify(Workload.create(op, "fp32", (3, 7), attrs), config_of(variant), CHIP, "cpu") is None


@pytest.mark.parametrize(("variant", "inner"), [("whole_row", 3), ("whole_axis", 1)])
def test_a_variant_for_the_other_kind_of_axis_is_refused(variant, inner):
    workload = Workload.create("softmax", "fp32", (3, 7), {"inner": inner})
    with pytest.raises(InputError, match=f"cannot serve inner={inner}"):
        load_operator("softmax").plan(workload, config_of(variant), CHIP)


@pytest.mark.parametrize("op", OPS)
def test_the_default_splits_a_vocabulary_row_only_when_cores_would_idle(op):
    assert [default(op, (rows, 151936)).variant for rows in (1, 16, 48, 4096)] == [
        *["split_row"] * 2,
        *["column_loop"] * 2,
    ]
    looped = default(op, (4096, 151936))
    assert looped.tile_rows > 1 and looped.tile_rows * looped.tile_columns >= 8192
    assert default(op, (4096, 8)).variant == "short_row"


def test_only_a_tuned_config_compiles_in_the_shape():
    wider = [Workload.create("softmax", "bf16", (4096, width)) for width in range(1, 262144, 97)]
    assert compiles(wider) < 60
    deeper = [Workload.create("softmax", "bf16", (64, 100), {"inner": inner}) for inner in range(513, 545)]
    assert compiles(deeper) <= 3
    tuned = default("softmax", (64, 100), inner=513).replace(fixed_shape=True)
    assert compiles(deeper, tuned) == len(deeper)


@pytest.mark.parametrize("op", [*OPS, "softmax_cross_entropy", "sparse_softmax_cross_entropy"])
def test_no_default_gives_a_950_one_wide_row_whose_reductions_it_would_repeat(op):
    for shape in ((rows, width) for rows in (1, 4096) for width in range(4097, 24000, 499)):
        workload = Workload.create(op, "bf16", shape)
        config = load_operator(op).default(workload, find_chip("Ascend950PR_9599"))
        assert config.tile_rows > 1 or config.tile_columns < workload.width
