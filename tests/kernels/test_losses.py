"""What is particular to the losses."""

import math

import pytest
import torch
from torch.nn import functional

from tests.support.operator_cases import compare_outputs, verify
from tiletune import kernels
from tiletune.checks import reference
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.calling import call
from tiletune.kernels.operator import load_operator
from tiletune.kernels.tiling import base_config

CHIP = find_chip(OFFLINE_CHIP)
# Reading at one of the large ones would crash, and 2**32 + 1 is class 1 if it is cut to 32 bits.
OUT_OF_RANGE = [-1, 5, -(2**62), 2**62, 2**32 + 1]
every_variant = pytest.mark.parametrize(("variant", "columns"), [("whole_row", 8), ("column_loop", 2)])


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def run(op, logits, labels, variant, columns):
    workload = Workload.create(op, logits.dtype, tuple(logits.shape))
    out = call(workload, {"logits": logits, "labels": labels}, base_config(variant, 2, columns, CHIP))
    return out["loss"], out["backprop"]


def test_uniform_logits_at_a_vocabulary_width():
    logits, labels = torch.zeros(2, 151936), torch.tensor([0, 151935])
    onehot = functional.one_hot(labels, 151936).float()
    sparse = kernels.sparse_softmax_cross_entropy(logits, labels)
    for loss, backprop in (sparse, kernels.softmax_cross_entropy(logits, onehot)):
        assert loss.tolist() == pytest.approx([math.log(151936)] * 2)
        torch.testing.assert_close(backprop, 1 / 151936 - onehot, rtol=1e-5, atol=0)


@every_variant
def test_a_label_out_of_range_spoils_only_its_own_loss(variant, columns):
    logits, labels = random(7, 5), torch.tensor([*OUT_OF_RANGE, -100, 4])
    loss, backprop = run("sparse_softmax_cross_entropy", logits, labels, variant, columns)
    assert loss[:6].isnan().all()
    torch.testing.assert_close(loss[6], functional.cross_entropy(logits[6], labels[6]))
    torch.testing.assert_close(backprop[:6], logits[:6].softmax(1))


@every_variant
def test_masked_and_large_logits(variant, columns):
    logits = torch.tensor([[-math.inf, -math.inf, 0, 0, -math.inf]] * 2 + [[1e30] * 5])
    labels = torch.tensor([2, 0, 4])
    loss, _ = run("sparse_softmax_cross_entropy", logits, labels, variant, columns)
    assert loss.tolist() == pytest.approx([math.log(2), math.inf, math.log(5)])
    loss, _ = run("softmax_cross_entropy", logits, functional.one_hot(labels).float(), variant, columns)
    assert loss.tolist() == pytest.approx([math.nan, math.nan, math.log(5)], nan_ok=True)


@every_variant
def test_dense_labels_are_not_renormalised(variant, columns):
    loss, backprop = run("softmax_cross_entropy", torch.zeros(1, 5), torch.ones(1, 5), variant, columns)
    assert loss.item() == pytest.approx(5 * math.log(5))
    torch.testing.assert_close(backprop, torch.full((1, 5), -0.8))


@pytest.mark.parametrize("shape", [(5,), (2, 0), (2, 5, 1)])
def test_logits_must_be_rows_of_classes(shape):
    with pytest.raises(InputError, match="logits must have shape"):
        kernels.softmax_cross_entropy(torch.ones(shape), torch.ones(shape))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("shape", [(5,), (9, 5), (3, 5, 4, 6), (0, 5), (2, 5, 0, 3)])
def test_nll_loss_matches_pytorch_in_every_layout(shape, reduction):
    x, weight = random(*shape), random(5).abs()
    target = x.argmax(int(x.ndim > 1))
    ignored = 2 if x.ndim > 1 else -100
    loss, total_weight = kernels.nll_loss(x, target, weight, ignore_index=ignored, reduction=reduction)
    expected = functional.nll_loss(x, target, weight, ignore_index=ignored, reduction=reduction)
    torch.testing.assert_close(loss, expected, equal_nan=True)
    torch.testing.assert_close(total_weight, weight[target][target != ignored].sum())


def test_an_ignored_target_costs_exactly_nothing():
    x, target = torch.full((3, 4), math.nan), torch.full((3,), 255, dtype=torch.uint8)
    assert kernels.nll_loss(x, target, x[0], ignore_index=255, reduction="none")[0].tolist() == [0, 0, 0]
    assert kernels.nll_loss(x, target, ignore_index=255, reduction="sum")[0] == 0
    mean, total_weight = kernels.nll_loss(x, target, ignore_index=255)
    assert mean.isnan()
    assert total_weight == 0


def test_a_target_out_of_range_has_a_nan_loss_and_no_weight():
    x, target, weight = -torch.ones(7, 5), torch.tensor([*OUT_OF_RANGE, -100, 4]), torch.full((5,), 2.0)
    loss, total_weight = kernels.nll_loss(x, target, weight, reduction="none")
    assert loss.tolist() == pytest.approx([math.nan] * 5 + [0, 2], nan_ok=True)
    assert total_weight == 2
    assert kernels.nll_loss(x, target)[0].isnan()


def test_the_mean_is_accumulated_in_fp32():
    x = torch.full((3000, 1), -100, dtype=torch.float16)
    loss, total_weight = kernels.nll_loss(x, torch.zeros(3000, dtype=torch.int32))
    assert (loss.item(), total_weight.item()) == (100, 3000)


def test_the_reference_mean_spans_its_chunks(monkeypatch):
    monkeypatch.setattr(reference, "CHUNK_ELEMENTS", 20)
    workload = Workload.create("nll_loss", "fp32", (11, 5), {"has_weight": True})
    assert verify(workload, load_operator("nll_loss").default(workload, CHIP), CHIP, "cpu") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("reduction", "max"), ("reduction", None), ("ignore_index", 1.5), ("x", torch.tensor(1.0))],
)
def test_nll_loss_refuses_an_argument_by_name(name, value):
    with pytest.raises(InputError, match=f"^{name} must"):
        kernels.nll_loss(**{"x": torch.ones(2, 3), "target": torch.tensor([0, 1]), name: value})


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("softmax_cross_entropy", {}),
        ("sparse_softmax_cross_entropy", {"label_dtype": "int32"}),
        ("nll_loss", {"reduction": "sum", "has_weight": True}),
        ("nll_loss", {"inner": 4, "target_dtype": "uint8"}),
    ],
)
def test_the_baseline_computes_the_same_outputs(op, attrs):
    operator, workload = load_operator(op), Workload.create(op, "fp32", (6, 9), attrs)
    inputs = operator.make_inputs(workload, seed=0)
    outputs = zip(operator.outputs(workload), operator.vendor_call(workload, inputs, CHIP)(), strict=True)
    assert compare_outputs(workload, inputs, {name: out.detach() for name, out in outputs}) is None
