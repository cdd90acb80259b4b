import inspect
import math

import numpy
import pytest
import torch
import torch.nn.functional as theirs

from tiletune import runtime
from tiletune.core.errors import InputError
from tiletune.nn import functional as ours

TOLERANCE = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 4e-2}


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def with_gradients(function, arguments, named):
    y = function(*arguments, **named)
    inputs = [one for one in (*arguments, *named.values()) if getattr(one, "requires_grad", False)]
    dy = torch.linspace(-1, 2, y.numel()).half().bfloat16().view(y.shape).to(y.dtype)
    return y, *torch.autograd.grad(y, inputs, dy)


def check(name, *arguments, **named):
    """Outputs and gradients against PyTorch's. Returns the operators that ran."""
    with runtime.trace() as calls:
        actual = with_gradients(getattr(ours, name), arguments, named)
    expected = with_gradients(getattr(theirs, name), arguments, named)
    tolerance = TOLERANCE[arguments[0].dtype]
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance, equal_nan=True)
    return [choice.workload.op for choice in calls]


@pytest.mark.parametrize("name", [name for name in ours.__all__ if name != "gated_rms_norm"])
def test_signatures_are_pytorchs(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(one.name, one.default) for one in found if one.kind is not one.KEYWORD_ONLY]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_each_function_runs_our_kernels_both_ways(dtype):
    x, weight, bias = leaf(2, 3, 40, dtype=dtype), leaf(40, dtype=dtype), leaf(40, dtype=dtype)
    assert check("layer_norm", x, (40,), weight, bias) == ["layer_norm", "layer_norm_grad"]
    assert check("rms_norm", x, (40,), weight) == ["rms_norm", "rms_norm_grad"]
    assert check("softmax", x, -1) == ["softmax", "softmax_grad"]
    assert check("log_softmax", x, 1) == ["log_softmax", "softmax_grad"]
    assert check("nll_loss", x, torch.randint(3, (2, 40))) == ["nll_loss"]
    assert check("cross_entropy", x, torch.randint(3, (2, 40))) == (
        ["log_softmax", "softmax_grad"] if dtype == torch.float16 else ["sparse_softmax_cross_entropy"]
    )


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_unit_offset_and_gated_norms_run_our_kernels_both_ways(dtype):
    x, gate, weight = leaf(2, 3, 40, dtype=dtype), leaf(2, 3, 40, dtype=dtype), leaf(40, dtype=dtype)
    for function, formula, arguments in (
        (
            lambda x, weight: ours.rms_norm(x, 40, weight, unit_offset=True),
            lambda x, weight: theirs.rms_norm(x.float(), [40], 1 + weight.float()).to(dtype),
            (x, weight),
        ),
        (
            ours.gated_rms_norm,
            lambda x, gate, weight: (theirs.rms_norm(x.float(), [40]) * weight * theirs.silu(gate)).to(dtype),
            (x, gate, weight),
        ),
    ):
        with runtime.trace() as calls:
            actual = with_gradients(function, arguments, {})
        expected = with_gradients(formula, arguments, {})
        torch.testing.assert_close(actual, expected, atol=TOLERANCE[dtype], rtol=TOLERANCE[dtype])
        assert "rms_norm_grad" in [choice.workload.op for choice in calls]


def test_a_gate_may_broadcast_and_have_another_dtype():
    x, gate, weight = leaf(3, 8).half(), leaf(8), leaf(8)
    expected = theirs.rms_norm(x.float(), [8], weight) * theirs.silu(gate)
    torch.testing.assert_close(ours.gated_rms_norm(x, gate, weight), expected.half())


@pytest.mark.parametrize("eps", [0, -1e-3, math.inf, math.nan, 1e300, numpy.float32(0.1), torch.tensor(0.1)])
def test_any_eps_that_pytorch_takes(eps):
    check("layer_norm", leaf(3, 8), (8,), leaf(8), leaf(8), eps)
    check("rms_norm", leaf(3, 8), (8,), leaf(8), eps)


def test_sizes_and_axes_may_be_numpys():
    assert check("layer_norm", leaf(3, 8), [numpy.int64(8)]) == ["layer_norm", "layer_norm_grad"]
    check("softmax", leaf(3, 8), numpy.int64(1))


def test_a_loss_scale_comes_before_the_rounding():
    logits = torch.tensor([[0.0, -18]]).half().requires_grad_()
    (ours.cross_entropy(logits, torch.tensor([0])) * 1024).backward()
    assert logits.grad[0, 1].item() == pytest.approx(1.56e-5, rel=0.01)


@pytest.mark.parametrize("name", ["softmax", "cross_entropy"])
def test_an_input_that_pytorch_does_not_keep_can_be_overwritten(name):
    x, gradients = leaf(2, 5), []
    for module in (ours, theirs):
        y = getattr(module, name)(logits := x * 2, 1 if name == "softmax" else torch.tensor([1, 2]))
        logits.zero_()
        gradients.append(torch.autograd.grad(y.square().sum(), x))
    torch.testing.assert_close(*gradients)


def test_ignore_index_with_probabilities_is_refused_as_pytorch_does():
    for module in (ours, theirs):
        with pytest.raises(RuntimeError, match="ignore_index is not supported for floating point target"):
            module.cross_entropy(leaf(2, 5), torch.rand(2, 5), ignore_index=1)
    check("cross_entropy", leaf(2, 5), torch.rand(2, 5), ignore_index=-1)


@pytest.mark.parametrize("shape", [(4, 6), (1, 6)])
@pytest.mark.parametrize("kinds", ["gg-", "g-g", "g--", "cgg", "ccg", "gcc"])
def test_norms_with_absent_and_constant_parameters(kinds, shape):
    """Each of x, weight and bias takes a gradient, is constant, or is absent."""
    x, weight, bias = (
        None if kind == "-" else leaf(*size).requires_grad_(kind == "g")
        for kind, size in zip(kinds, [(3, *shape), shape, shape], strict=True)
    )
    check("layer_norm", x, shape, weight, bias, 1e-3)
    if "g" in kinds[:2]:
        check("rms_norm", x, shape, weight, 1e-3)


def test_the_default_eps_of_rms_norm_is_pytorchs():
    check("rms_norm", (torch.randn(2, 8) / 100).half().requires_grad_(), (8,))


def test_odd_layouts():
    check("layer_norm", leaf(8, 5).t(), (8,), leaf(8))
    check("layer_norm", leaf(0, 8), (8,), leaf(8), leaf(8))
    check("rms_norm", leaf(0, 8), (8,), leaf(8))
    check("softmax", leaf(), 0)
    check("softmax", leaf(3, 8, dtype=torch.float16), 0, dtype=torch.float32)
    with pytest.warns(UserWarning, match="Implicit"):
        check("softmax", leaf(2, 3, 4))


def test_an_output_can_be_changed_in_place():
    x, weight = leaf(3, 8), leaf(8)
    for name in ("layer_norm", "rms_norm"):
        outputs = [getattr(module, name)(x, (8,), weight).relu_().sum() for module in (ours, theirs)]
        torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in outputs))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("weighted", [False, True])
def test_cross_entropy_options(reduction, smoothing, weighted):
    options = {
        "weight": torch.rand(5) if weighted else None,
        "reduction": reduction,
        "label_smoothing": smoothing,
    }
    check("cross_entropy", leaf(4, 5), torch.tensor([0, -100, 4, 2]), **options)
    check("cross_entropy", leaf(2, 5, 2), torch.tensor([[0, 1], [4, 1]]), ignore_index=1, **options)
    check("cross_entropy", leaf(2, 5, 3), torch.rand(2, 5, 3, requires_grad=True), **options)


@pytest.mark.filterwarnings("ignore:size_average")
def test_cross_entropy_edges():
    check("cross_entropy", leaf(5), torch.tensor(3), reduction="none")
    logits, label = leaf(5), torch.tensor([3])
    try:
        expected = theirs.cross_entropy(logits, label)
    except RuntimeError:  # Older releases refuse it.
        with pytest.raises(RuntimeError, match="size mismatch"):
            ours.cross_entropy(logits, label)
    else:
        assert ours.cross_entropy(logits, label) == expected
    check("cross_entropy", leaf(2, 5), torch.tensor([-100, -100]))
    check("nll_loss", leaf(2, 5), torch.tensor([-100, -100]))
    check("cross_entropy", leaf(0, 5), torch.zeros(0, dtype=torch.long), reduction="sum")
    check("cross_entropy", leaf(2, 5), torch.tensor([1, 2]), size_average=False)
    check("cross_entropy", torch.tensor([[0, -torch.inf, 1]], requires_grad=True), torch.tensor([2]))
    with torch.autocast("cpu"):
        check("cross_entropy", leaf(2, 5, dtype=torch.bfloat16), torch.tensor([1, 2]))
    for options in ({}, {"label_smoothing": 0.1, "weight": torch.ones(5)}):
        losses = ours.cross_entropy(leaf(2, 5), torch.tensor([1, 5]), reduction="none", **options)
        assert losses.isnan().tolist() == [False, True]


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("ignored", [-100, 0])
def test_a_class_that_never_occurs_may_have_an_infinite_weight(name, ignored):
    weight = 1 / torch.tensor([0.0, 1, 1])
    check(name, leaf(3, 3), torch.tensor([1, ignored, 2]), weight, ignore_index=ignored)


def test_a_weight_widens_the_loss_against_probabilities():
    check("cross_entropy", leaf(2, 5, dtype=torch.bfloat16), torch.rand(2, 5).bfloat16(), torch.rand(5))


def test_the_mean_of_many_fp16_losses_does_not_overflow():
    logits = torch.tensor([[0, 2000]] * 64).half()
    assert ours.cross_entropy(logits, torch.zeros(64, dtype=torch.long)) == 2000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ours.layer_norm(x, (4,)), "normalized_shape"),
        (lambda x: ours.rms_norm(x, (2, 5), torch.ones(5)), "weight must have shape"),
        (lambda x: ours.layer_norm(x, (5,), x), "weight must have shape"),
        (lambda x: ours.softmax(x, 2), "dim"),
        (lambda x: ours.nll_loss(x, x), "class indices"),
        (lambda x: ours.cross_entropy(x, torch.zeros(3, dtype=torch.long)), r"shape \[2\]"),
        (lambda x: ours.cross_entropy(x, x, reduction="avg"), "reduction"),
        (lambda x: ours.cross_entropy(x, x, label_smoothing=2), "label_smoothing"),
        (lambda x: ours.cross_entropy(x, x, torch.ones(2)), "weight"),
        (lambda x: ours.cross_entropy(x, x > 0), "torch.bool"),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call(torch.ones(2, 5))
