"""A tensor in one of torch_npu's private formats is never read as rows."""
# ruff: noqa: F811 (fixtures)

import copy

import pytest
import torch
from torch import nn

from tests.kernels.test_autograd import FIRST_CASES, arguments_of, present
from tests.nn.test_uses import LlamaNorm
from tests.runtime.test_remembered_calls import Norm
from tests.support.private_formats import cast  # noqa: F401
from tiletune import kernels, runtime
from tiletune.kernels import calling, formats
from tiletune.nn import functional as ours
from tiletune.nn import swap_norms

pytestmark = pytest.mark.usefixtures("own_dispatchers")

ROWS, VECTOR, LABELS = torch.arange(12.0).view(3, 4).sin(), torch.arange(1.0, 5), torch.tensor([0, 3, 1])
FUNCTIONS = {
    "layer_norm": (ROWS, (4,), VECTOR, VECTOR.cos()),
    "rms_norm": (ROWS, (4,), VECTOR),
    "gated_rms_norm": (ROWS, ROWS.cos(), VECTOR),
    "softmax": (ROWS, 1),
    "log_softmax": (ROWS, 1),
    "cross_entropy": (ROWS, LABELS, VECTOR),
    "nll_loss": (ROWS, LABELS, VECTOR),
}


@pytest.fixture
def remembering(monkeypatch):
    """The interpreter's launches then pass for compiled ones, so that calls are remembered."""
    return Norm(monkeypatch)


def launches(function, *args):
    with runtime.trace() as calls, torch.no_grad():
        function(*args)
    return len(calls)


@pytest.mark.parametrize("name", ours.__all__)
def test_a_function_runs_pytorchs_code_whichever_argument_is_private(name, cast):
    function, args = getattr(ours, name), FUNCTIONS[name]
    assert launches(function, *args)
    for place, value in enumerate(args):
        if isinstance(value, torch.Tensor):
            assert not launches(function, *args[:place], cast(value), *args[place + 1 :]), place


@pytest.mark.parametrize("make", [lambda: nn.LayerNorm(4), lambda: nn.RMSNorm(4), LlamaNorm])
def test_a_module_runs_its_original_code_before_and_after_it_is_remembered(make, cast, remembering):
    module = make().half()
    assert swap_norms(module)
    x = ROWS.half()
    assert [launches(module, one) for one in (cast(x), x, x, cast(x), x)] == [0, 1, 1, 0, 1]
    for parameter in module.parameters():
        plain, parameter.data = parameter.data, cast(parameter)
        assert not launches(module, x)
        parameter.data = plain


@pytest.mark.parametrize("op", kernels.__all__)
def test_a_kernel_converts_each_argument(op, cast):
    case = FIRST_CASES[op]
    tensors, constants = arguments_of(case, rows=case.workload().row_multiple * 2)
    function, private = getattr(kernels, op), {name: cast(one) for name, one in tensors.items()}
    actual, expected = (present(function(**given, **constants)) for given in (private, tensors))
    assert all(torch.equal(a.float(), b.float()) for a, b in zip(actual, expected, strict=True))


def test_a_remembered_call_converts_too_and_stays_remembered(cast, remembering):
    function, plain = remembering.function, (ROWS, VECTOR)
    expected = nn.functional.rms_norm(ROWS, (4,), VECTOR, 1e-6)
    for args in ((cast(ROWS), VECTOR), plain, (cast(ROWS), VECTOR), (ROWS, cast(VECTOR)), plain, plain):
        torch.testing.assert_close(function(*args)[0], expected)
    assert remembering.checked == 4


@pytest.mark.parametrize("base", [0, 1, 30])
def test_the_other_base_formats_are_read_in_place(base, cast):
    x = cast(ROWS, base)
    assert launches(ours.softmax, x, 1) and formats.in_base_format(x) is x


def test_a_plugins_slice_and_a_subclass_of_parameters_are_converted(cast):
    class Sharded(nn.Parameter):
        pass

    wide, workload = ROWS.repeat(1, 2), calling.workload_of("rms_norm", "fp32", 3, 4)
    expected = kernels.rms_norm(wide[:, 2:6], VECTOR)[0]
    assert torch.equal(calling.call(workload, {"x": cast(wide)[:, 2:6], "gamma": VECTOR})["y"], expected)
    assert torch.equal(kernels.rms_norm(wide[:, 2:6], Sharded(cast(VECTOR), False))[0], expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_gradient_and_a_graphs_input_are_converted(compiled, cast):
    reference = nn.Sequential(nn.RMSNorm(4), nn.LayerNorm(4))
    swap_norms(model := copy.deepcopy(reference))
    run = torch.compile(model, backend="eager", fullgraph=True) if compiled else model

    def trained(run, x, dy):
        y = run(x := x.detach().requires_grad_())
        return y, torch.autograd.grad(y, x, dy)

    expected = trained(reference, ROWS, ROWS.cos())
    for x in (ROWS, cast(ROWS)) if compiled else (ROWS,):
        torch.testing.assert_close(trained(run, x, cast(ROWS.cos())), expected, atol=1e-4, rtol=1e-4)


def test_tensors_without_a_format_are_not_asked(cast):
    test, pair = formats.private_test([ROWS, ROWS]), [ROWS.to_sparse(), ROWS]
    with torch._subclasses.FakeTensorMode() as mode:
        assert not formats.any_private([mode.from_tensor(ROWS)])
    assert not test(pair) and test([pair[0], cast(ROWS)])
