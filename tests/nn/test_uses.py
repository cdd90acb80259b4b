"""Whatever can be done with a model gives the same numbers on our modules and functions as on PyTorch's."""

import copy
import io
import pickle
from functools import partial

import pytest
import torch
import torch.nn.functional as theirs
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad, grad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils import checkpoint

from tiletune import runtime
from tiletune.nn import functional as ours
from tiletune.nn import swap_norms

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")


class LlamaNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(4)), 1e-6

    def forward(self, x):
        return self.weight * x * (x.square().mean(-1, keepdim=True) + self.eps).rsqrt()


class Modules(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(4), nn.RMSNorm(4), LlamaNorm()])

    def forward(self, x):
        for norm in self.norms:
            x = x + norm(x).sin()
        return x


class PyTorchFunctions(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(4)), nn.Parameter(torch.ones(4))

    def forward(self, x):
        x = x + theirs.layer_norm(x, (4,), self.weight, self.bias).sin()
        x = x + theirs.rms_norm(x, (4,), 1 + self.weight, 1e-3).sin()
        x = x + (theirs.rms_norm(x, (4,), self.weight, 1e-3) * x.cos() * x.cos().sigmoid()).sin()
        x, labels = x * theirs.softmax(x, 0), x.detach().argmin(1)
        return x * theirs.cross_entropy(x, labels) + theirs.nll_loss(theirs.log_softmax(x, 1), labels)


class OurFunctions(PyTorchFunctions):
    def forward(self, x):
        x = x + ours.layer_norm(x, (4,), self.weight, self.bias).sin()
        x = x + ours.rms_norm(x, (4,), self.weight, 1e-3, unit_offset=True).sin()
        x = x + ours.gated_rms_norm(x, x.cos(), self.weight, 1e-3).sin()
        x, labels = x * ours.softmax(x, 0), x.detach().argmin(1)
        return x * ours.cross_entropy(x, labels) + ours.nll_loss(ours.log_softmax(x, 1), labels)


@pytest.fixture(params=["modules", "functions"])
def models(request):
    reference = Modules() if request.param == "modules" else PyTorchFunctions()
    for parameter in reference.parameters():
        nn.init.normal_(parameter, std=0.5)
    if request.param == "modules":
        model = copy.deepcopy(reference)
        assert len(swap_norms(model)) == 3
    else:
        model = OurFunctions()
        model.load_state_dict(reference.state_dict())
    return model, reference


def trained(run, model, x, **options):
    x = x.clone().requires_grad_()
    y = run(x)
    return y, *grad(y.square().sum(), [x, *model.parameters()], **options)


def second_derivative(model, x):
    _, *first = trained(model, model, x, create_graph=True)
    return grad(sum(one.square().sum() for one in first), [*model.parameters()])


def forward_mode(model, x):
    with torch.no_grad(), forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))))


def tangent_of_a_gradient(model, x):
    y = model(x := x.clone().requires_grad_())
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(grad(y, x, forward_ad.make_dual(y.cos(), y.sin()))[0]))


def per_sample_gradients(model, x):
    def loss(parameters, sample):
        return func.functional_call(model, parameters, sample).sum()

    return func.vmap(func.grad(loss), (None, 0))(dict(model.named_parameters()), torch.stack([x, x.cos()]))


def traced_training(model, x):
    return make_fx(lambda x: trained(model, model, x))(x + 1)(x)


def transforms_of_a_graph(model, x):
    graph = make_fx(model)(x + 1)
    return forward_mode(graph, x), func.jacrev(graph)(x), func.vmap(graph)(torch.stack([x, x.cos()]))


def saved_by_the_jit(convert, model, x):
    file = io.BytesIO()
    torch.jit.save(convert(model), file)
    loaded = torch.jit.load(io.BytesIO(file.getvalue()))
    assert "tiletune::" not in str(loaded.inlined_graph) and "tiletune_" not in str(loaded.inlined_graph)
    return trained(loaded, loaded, x)


def exported(model, x, strict):
    rows = {"x": {0: torch.export.Dim("rows")}}
    program = torch.export.export(model, (x.repeat(3, 1),), dynamic_shapes=rows, strict=strict).module()
    return trained(program, model, x)


def checkpointed(model, x, **options):
    y = checkpoint.checkpoint(model, x := x.clone().requires_grad_(), **options)
    y.square().sum().backward()
    return y, x.grad, [one.grad for one in model.parameters()]


def under(context, model, x):
    with context():
        return trained(model, model, x)


def without_data(model, x):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = model(mode.from_tensor(x))
    results = [fake, *trained(model.to("meta"), model, x.to("meta"))]
    return [torch.zeros(one.shape, dtype=one.dtype) for one in results]


class Tagged(torch.Tensor):
    pass


def subclasses(model, x):
    tagged, pair = model(x.as_subclass(Tagged)), model(TwoTensor(x, x.cos()))
    assert type(tagged) is Tagged
    return tagged.as_subclass(torch.Tensor), pair.a, pair.b


SELECTIVE = partial(checkpoint.create_selective_checkpoint_contexts, [torch.ops.aten.sin.default])
# With each use, whether the kernels must run in it.
USES = {
    "second derivative": (second_derivative, True),
    "hvp": (lambda m, x: torch.autograd.functional.hvp(lambda x: m(x).sum(), x, x.cos()), True),
    "batched gradients": (lambda m, x: torch.autograd.functional.jacobian(m, x, vectorize=True), True),
    "gradient without memory": (lambda m, x: trained(lambda x: m(x).sgn(), m, x), True),
    "forward mode": (forward_mode, False),
    "tangent of a gradient": (tangent_of_a_gradient, True),
    "func.hessian": (lambda m, x: func.hessian(lambda x: m(x).sum())(x), False),
    "func.functionalize": (lambda m, x: func.functionalize(m)(x), False),
    "per-sample gradients": (per_sample_gradients, False),
    "make_fx": (lambda m, x: make_fx(m)(x + 1)(x), True),
    "make_fx before dispatch": (lambda m, x: make_fx(m, pre_dispatch=True)(x + 1)(x), True),
    "make_fx of training": (traced_training, True),
    "transforms of a graph": (transforms_of_a_graph, True),
    "fx.symbolic_trace": (lambda m, x: torch.fx.symbolic_trace(m)(x), False),
    "jit.trace": (lambda m, x: saved_by_the_jit(lambda m: torch.jit.trace(m, x + 1), m, x), False),
    "jit.script": (partial(saved_by_the_jit, torch.jit.script), False),
    "export": (partial(exported, strict=False), False),
    "strict export": (partial(exported, strict=True), True),
    "compiled func.grad": (
        lambda m, x: torch.compile(func.grad(lambda x: m(x).sum()), backend="eager", fullgraph=True)(x),
        False,
    ),
    "copies": (lambda m, x: pickle.loads(pickle.dumps(copy.deepcopy(m)))(x), True),
    "checkpoint": (partial(checkpointed, use_reentrant=False), True),
    "reentrant checkpoint": (partial(checkpointed, use_reentrant=True), True),
    "selective checkpoint": (partial(checkpointed, use_reentrant=False, context_fn=SELECTIVE), True),
    "saved tensor hooks": (partial(under, torch.autograd.graph.save_on_cpu), True),
    "autocast": (partial(under, partial(torch.autocast, "cpu")), True),
    "default device": (partial(under, partial(torch.device, "cpu")), True),
    "inference mode": (lambda m, x: torch.inference_mode()(m)(x), True),
    "fp64": (lambda m, x: trained(m.double(), m, x.double()), False),
    "meta and fake tensors": (without_data, False),
    "subclasses": (subclasses, False),
}


@pytest.mark.parametrize("name", USES)
def test_a_use_gives_pytorchs_numbers(name, models):
    (use, needs_kernels), (model, reference), x = USES[name], models, torch.randn(3, 4)
    with runtime.trace() as calls:
        actual = use(model, x)
    torch.testing.assert_close(actual, use(reference, x), atol=2e-3, rtol=2e-4)
    assert calls or not needs_kernels


@pytest.mark.parametrize("compiled", [False, True])
def test_a_chip_that_the_kernels_cannot_serve_runs_pytorchs_functions(compiled, monkeypatch):
    monkeypatch.setenv("TILETUNE_CHIP", "Ascend310P7")
    model, x = OurFunctions(), torch.randn(3, 4)
    run = torch.compile(model, backend="eager", fullgraph=True) if compiled else model
    with runtime.trace() as calls:
        torch.testing.assert_close(run(x), PyTorchFunctions()(x))
    assert not calls


class Selecting(nn.Module):
    """Its row count depends on its input's values, as in a mixture of experts or a masked loss."""

    def __init__(self, functional, has_losses):
        super().__init__()
        self.functional, self.has_losses = functional, has_losses

    def forward(self, x):
        f, kept = self.functional, x[:, 0] > 0
        rows, labels = f.log_softmax(f.layer_norm(x[kept], (4,)), 1), x.argmax(1)[kept]
        losses = f.cross_entropy(x, x.sigmoid())
        if self.has_losses:
            losses = losses + f.cross_entropy(rows, labels) + f.nll_loss(rows, labels)
        return losses + f.softmax(rows, 0).square().sum() + f.softmax(rows.T, 0).square().sum()


@pytest.mark.parametrize("way", ["export", "compile"])
@pytest.mark.parametrize("has_losses", [False, True])
def test_sizes_that_depend_on_the_data(way, has_losses):
    if has_losses and torch.__version__ < "2.10":
        pytest.skip("in 2.7 and 2.8, PyTorch cannot trace its own cross_entropy on such rows")
    model, x = Selecting(ours, has_losses), torch.randn(9, 4)
    if way == "export":
        rows = {"x": {0: torch.export.Dim.DYNAMIC}}
        run = torch.export.export(model, (x[:7],), dynamic_shapes=rows, strict=False).module()
    else:
        run = torch.compile(model, backend="eager", fullgraph=True)
    with runtime.trace() as calls, torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        actual = trained(run, model, x)
    torch.testing.assert_close(actual, trained(Selecting(theirs, has_losses), model, x), atol=1e-4, rtol=1e-4)
    assert [call.workload.op for call in calls[:4]] == ["layer_norm", *["log_softmax"] * 2, "softmax"]


def swapped(norm):
    assert swap_norms(norm) == [""]
    return norm


def close_to(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), atol=1e-4, rtol=0)


def test_reported_second_derivatives():
    v = torch.tensor([1.0, 2, 4], requires_grad=True)
    (slope,) = grad(ours.layer_norm(v * v, 3)[0], v, create_graph=True)
    close_to(grad(slope.square().sum(), v)[0], [0.0513, 0.1032, -0.1214])
    loss = partial(ours.cross_entropy, target=torch.tensor(0))
    close_to(torch.autograd.functional.hvp(loss, v, torch.eye(3)[0])[1], [0.0402, -0.0048, -0.0354])


def test_reported_tangent_graph_and_transform():
    norm, x = swapped(nn.LayerNorm(3)).requires_grad_(False), torch.tensor([1.0, 2, 4])
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.eye(3)[0])
        close_to(forward_ad.unpack_dual(dual + norm(dual)).tangent, [1.2291, -0.3436, 0.1145])
    close_to(func.grad(lambda x: norm(x)[0, 0])(x[None]), [[0.2291, -0.3436, 0.1145]])
    graph = make_fx(swapped(nn.RMSNorm(2)))(torch.ones(2))
    assert "tiletune_kernels.rms_norm" in graph.code
    close_to(graph(torch.tensor([3.0, 4])), [0.8485, 1.1314])


def test_layer_norms_third_derivative_is_its_formulas():
    """PyTorch's own leaves out the statistics' part."""

    def third(norm):
        x = torch.tensor([1.0, 2, 4, -3], requires_grad=True)
        y = (norm(x) * torch.arange(4)).sin().sum()
        for _ in range(2):
            y = grad(y, x, create_graph=True)[0].square().sum()
        return grad(y, x)

    expected = third(lambda x: (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt())
    torch.testing.assert_close(third(swapped(nn.LayerNorm(4))), expected, atol=1e-4, rtol=1e-4)
