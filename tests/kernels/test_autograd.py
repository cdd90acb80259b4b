"""The functions of `tiletune.kernels` under PyTorch's autograd, tracers and transforms."""

import inspect
import io
import pickle
from functools import cache
from unittest.mock import patch

import pytest
import torch
from torch.autograd import forward_ad, grad
from torch.fx.experimental.proxy_tensor import make_fx

from tests.support.operator_cases import all_cases
from tiletune import kernels, runtime
from tiletune.core.errors import InputError
from tiletune.kernels.autograd.gradients import DERIVATIVES
from tiletune.kernels.operator import load_operator

CASES = all_cases()
FIRST_CASES = {case.op: case for case in reversed(CASES)}
every_operator = pytest.mark.parametrize("op", kernels.__all__)


def arguments_of(case, seed=0, rows=None, dtype=None):
    """The tensors and the other arguments that a case gives its function, by name."""
    workload, function = case.workload(dtype).with_rows(rows or case.rows), getattr(kernels, case.op)
    with patch.object(kernels, case.op, side_effect=StopIteration) as spy, pytest.raises(StopIteration):
        case.call(workload, load_operator(case.op).make_inputs(workload, seed))
    given = inspect.signature(function).bind(*spy.call_args.args, **spy.call_args.kwargs).arguments
    tensors = {name: value.clone() for name, value in given.items() if isinstance(value, torch.Tensor)}
    return tensors, {name: value for name, value in given.items() if name not in tensors}


def leaves(tensors):
    return {
        name: tensor.clone().requires_grad_(tensor.is_floating_point()) for name, tensor in tensors.items()
    }


def present(result):
    return [one for one in (result if isinstance(result, tuple) else [result]) if one is not None]


class Everything(torch.nn.Module):
    """Calls each function once, since one graph of all costs far less than a graph of each."""

    def __init__(self):
        super().__init__()
        self.constants = {op: arguments_of(case)[1] for op, case in FIRST_CASES.items()}

    def forward(self, inputs):
        return {op: getattr(kernels, op)(**inputs[op], **self.constants[op]) for op in kernels.__all__}


@cache
def everything(seed, more_rows=False):
    """Inputs, and the results of plain calls on them."""
    inputs = {
        op: arguments_of(case, seed, case.rows * (2 if more_rows else 1))[0]
        for op, case in FIRST_CASES.items()
    }
    return inputs, Everything()(inputs)


def assert_same(actual, expected):
    for op in kernels.__all__:
        for ours, theirs in zip(present(actual[op]), present(expected[op]), strict=True):
            assert ours.dtype == theirs.dtype and torch.equal(ours.float(), theirs.float()), op


def test_every_function_compiles_into_one_graph_for_any_row_count():
    compiled = torch.compile(Everything(), backend="eager", fullgraph=True, dynamic=True)
    with torch.fx.experimental._config.patch(use_duck_shape=False):
        assert_same(compiled(everything(0)[0]), everything(0)[1])
        inputs, expected = everything(1, more_rows=True)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_same(compiled(inputs), expected)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, inputs: make_fx(model)(inputs),
        lambda model, inputs: torch.export.export(model, (inputs,), strict=True).module(),
        lambda model, inputs: saved_and_loaded(torch.export.export(model, (inputs,), strict=False)).module(),
    ],
    ids=["make_fx", "strict export", "export"],
)
def test_a_graph_keeps_every_kernel(trace):
    graph, (inputs, expected) = trace(Everything(), everything(1)[0]), everything(0)
    with runtime.trace() as calls:
        assert_same(graph(inputs), expected)
    assert sorted(call.workload.op for call in calls) == sorted(kernels.__all__)


@every_operator
def test_opcheck(op):
    tensors, constants = arguments_of(FIRST_CASES[op], rows=FIRST_CASES[op].workload().row_multiple * 2)
    constants |= {name: [value] for name, value in constants.items() if name == "normalized_shape"}
    inputs = leaves(tensors) if op in DERIVATIVES else tensors
    # Compiling takes a second each, and all operators share the code that it checks.
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    checks += ["test_aot_dispatch_dynamic"] * (op == "add_rms_norm")
    operator = getattr(torch.ops.tiletune_kernels, op)
    results = torch.library.opcheck(operator, (), inputs | constants, test_utils=checks)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_meta_tensors_give_the_operators_outputs(case):
    workload, operator = case.workload(), load_operator(case.op)
    outputs = case.call(
        workload, {name: spec.empty("meta") for name, spec in operator.inputs(workload).items()}
    )
    sizes = {name: tensor.nbytes for name, tensor in outputs.items() if tensor.is_meta}
    assert sizes == {name: spec.nbytes for name, spec in operator.outputs(workload).items()}


def test_a_meta_tensor_among_real_ones_is_refused():
    with pytest.raises(InputError, match="gamma is on meta"):
        kernels.rms_norm(torch.ones(2, 4), torch.ones(4, device="meta"))


@pytest.mark.parametrize("case", [case for case in CASES if case.op in DERIVATIVES], ids=str)
def test_kernels_and_formula_have_the_same_values_and_derivatives(case):
    tensors, constants = arguments_of(case)
    tensors = {name: one.float() if one.is_floating_point() else one for name, one in tensors.items()}

    def derivatives(function):
        torch.manual_seed(0)
        inputs = leaves(tensors)
        xs = [one for one in inputs.values() if one.requires_grad]
        ys = present(function(**inputs, **constants))
        losses = [(y * torch.randn(y.shape)).sum() for y in ys]
        usual = grad(losses[0], xs, retain_graph=True)
        first = grad(sum(losses), xs, create_graph=True)
        second = grad(sum(one.square().sum() for one in (*first, xs[0])), xs, materialize_grads=True)
        return ys, usual, first, second

    formula = DERIVATIVES[case.op].formula
    assert inspect.signature(formula).parameters == inspect.signature(getattr(kernels, case.op)).parameters
    torch.testing.assert_close(
        derivatives(getattr(kernels, case.op)), derivatives(formula), atol=2e-3, rtol=2e-3
    )


def test_the_fused_norms_are_differentiated_by_kernels():
    x, other, weight = (torch.randn(shape, requires_grad=True) for shape in ((3, 8), (3, 8), (8,)))
    with runtime.trace() as calls:
        y, _, residual = kernels.add_rms_norm(x, other, weight, unit_offset=True)
        gated = kernels.layer_norm_fwd_1pass(y, weight, z=residual, is_rms_norm=True)[0]
        actual = grad(gated.square().sum(), [x, other, weight])
    assert [call.workload.op for call in calls].count("rms_norm_grad") == 2
    functional = torch.nn.functional
    y = functional.rms_norm(x + other, [8], 1 + weight, 1e-6)
    gated = functional.rms_norm(y, [8], weight, 1e-5) * functional.silu(x + other)
    torch.testing.assert_close(actual, grad(gated.square().sum(), [x, other, weight]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("op", [op for op in kernels.__all__ if op not in DERIVATIVES])
def test_a_function_without_derivatives_runs_and_refuses_to_be_differentiated(op):
    (tensors, constants), function = arguments_of(FIRST_CASES[op]), getattr(kernels, op)
    floats = [y for y in present(function(**leaves(tensors), **constants)) if y.is_floating_point()]
    for y in floats:
        with pytest.raises(NotImplementedError, match=f"{op} has no derivative"):
            y.float().sum().backward()
    name, x = next(iter(tensors.items()))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=f"{op} has no derivative"):
        function(**tensors | {name: forward_ad.make_dual(x, x)}, **constants)


def test_a_compiled_function_without_derivatives_fails_only_in_its_backward_pass():
    compiled = torch.compile(kernels.rms_norm_dynamic_mx_quant, backend="aot_eager", fullgraph=True)
    rstd = compiled(torch.ones(2, 32).half(), torch.nn.Parameter(torch.ones(32).half()))[2]
    with pytest.raises(NotImplementedError, match="no derivative"):
        rstd.sum().backward()


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_vmap_with_and_without_a_formula():
    x, gamma = torch.randn(2, 3, 8), torch.randn(8)
    y, rstd = torch.vmap(kernels.rms_norm, (0, None))(x, gamma)
    torch.testing.assert_close((y, rstd), kernels.rms_norm(x, gamma))
    dx, _ = torch.vmap(kernels.rms_norm_grad, (0, 0, 0, None))(y, x, rstd, gamma)
    torch.testing.assert_close(dx, kernels.rms_norm_grad(y, x, rstd, gamma)[0])


def test_a_compiled_tangent_and_compiled_autograd_lose_nothing():
    x, target = torch.randn(3, 4), torch.tensor([0, 1, 2])

    def tangent(x):
        return torch.func.jvp(lambda x: kernels.nll_loss(x, target)[0], (x,), (x.cos(),))[1]

    expected = torch.nn.functional.nll_loss(x.cos(), target)
    torch.testing.assert_close(torch.compile(tangent, backend="aot_eager", fullgraph=True)(x), expected)
    loss = kernels.nll_loss(x.requires_grad_(), target)[0]
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    torch.testing.assert_close(x.grad, -torch.eye(3, 4) / 3)


def test_an_fp16_gradient_is_scaled_before_it_is_rounded():
    logits = torch.tensor([[0.0, -18]]).half().requires_grad_()
    (kernels.sparse_softmax_cross_entropy(logits, torch.tensor([0]))[0] * 1024).backward()
    assert logits.grad[0, 1].item() == pytest.approx(1.56e-5, rel=0.01)


def test_a_lazily_negated_input_is_read_by_its_values():
    x = torch.tensor([[2j]]).conj().imag
    assert kernels.rms_norm(x, torch.ones(1))[0].item() == pytest.approx(-1)


def test_a_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(kernels.softmax)) is kernels.softmax
