"""Which norms `swap_norms` leaves, and what a swapped module still allows."""

import io

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import LayerNorm, RMSNorm, Sequential
from torch.nn.functional import rms_norm
from torch.nn.utils import prune

from tests.runtime.test_remembered_calls import Norm
from tests.support.snapshots import champion
from tiletune import kernels, runtime
from tiletune.nn import functional, norms, swap_norms


class OwnNorm(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.weight, self.eps, self.formula = torch.nn.Parameter(torch.randn(16)), 1e-3, formula

    def forward(self, x):
        return self.formula(x, self.weight, self.eps)


class ShiftedNorm(LayerNorm):
    def forward(self, x):
        return super().forward(x) + 1


class StatefulNorm(OwnNorm):
    def forward(self, x):
        self.scale = rstd(x, self.eps)
        return self.weight * x * self.scale


def rstd(x, eps):
    return (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def wrapped(module):
    module.forward = module.forward
    return module


@pytest.mark.parametrize(
    ("module", "reason"),
    [
        (OwnNorm(lambda x, w, eps: w * x / (1 / rstd(x, 0) + eps)), "formula that no kernel has"),
        (OwnNorm(lambda x, w, eps: w * (x - x.mean(-1, True)) / x.std(-1, keepdim=True)), "no kernel has"),
        (OwnNorm(lambda x, w, eps: w * x * rstd(x, eps) if x.ndim < 4 else x), "no kernel has"),
        (OwnNorm(lambda x, w, eps: w * x * rstd(x.detach(), eps)), "its gradients"),
        (OwnNorm(lambda x, w, eps: w.detach() * x * rstd(x, eps)), "its gradients"),
        (OwnNorm(lambda x, w, eps: w * x.detach() * rstd(x.detach(), eps)), "its gradients"),
        (OwnNorm(torch.no_grad()(lambda x, w, eps: w * x * rstd(x, eps))), "its gradients"),
        (OwnNorm(lambda x, w, eps: w * x.mul_(rstd(x, eps))), "changes its input"),
        (StatefulNorm(None), "sets its attribute scale"),
        (OwnNorm(lambda x, w, eps: (w * x * rstd(x, eps)).float()), "neither its input's dtype"),
        (OwnNorm(lambda x, w, eps: (x, x)), "returns a tuple"),
        (OwnNorm(lambda x, w, eps: 1 / 0), "ZeroDivisionError"),
        (OwnNorm(LayerNorm(4).double()), "holds other modules"),
        (ShiftedNorm(4), "overrides the forward"),
        (wrapped(LayerNorm(4)), "has replaced its forward"),
        (torch.nn.utils.parametrizations.weight_norm(RMSNorm(4)), "parametrised"),
        (torch.nn.BatchNorm1d(4), "no kernel for this kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_norm_that_is_left_is_logged_with_the_reason(module, reason, caplog):
    kind = type(module)
    assert "first" not in swap_norms(torch.nn.ModuleDict({"first": module, "other": torch.nn.ReLU()}))
    assert type(module) is kind
    assert reason in caplog.messages[0] and caplog.messages[0].endswith(": first")


def test_one_warning_names_all_the_norms_of_a_kind(caplog):
    swap_norms(Sequential(ShiftedNorm(4), RMSNorm(4), ShiftedNorm(4)))
    (warning,) = caplog.messages
    assert "ShiftedNorm" in warning and warning.endswith(": 0, 2")


def test_a_class_whose_dtype_follows_autocast_runs_itself_under_it():
    bare = OwnNorm(lambda x, w, eps: rms_norm(x, [16], None, eps) * w)
    cast = OwnNorm(lambda x, w, eps: (w * x * rstd(x, eps)).type_as(x))
    for module, launches in ((bare, 0), (cast, 1)):
        assert swap_norms(module) == [""]
        with torch.autocast("cpu"), runtime.trace() as calls:
            module(torch.randn(2, 16))
        assert len(calls) == launches


def test_a_scripted_model_needs_no_kernel_and_the_eager_one_keeps_them(caplog):
    model, x = Sequential(LayerNorm(8), RMSNorm(8), LayerNorm(8, elementwise_affine=False)), torch.randn(2, 8)
    expected, file = model(x), io.BytesIO()
    swap_norms(model)
    torch.jit.save(torch.jit.script(model), file)
    scripted = torch.jit.load(io.BytesIO(file.getvalue()))
    with runtime.trace() as calls:
        torch.testing.assert_close([scripted(x), model(x)], [expected] * 2)
    assert len(calls) == 3
    assert swap_norms(scripted) == [] and "TorchScript" in caplog.text


@pytest.mark.parametrize(
    "make", [lambda: RMSNorm(16), lambda: OwnNorm(lambda x, w, eps: w * x * rstd(x, eps))]
)
def test_a_module_remembers_its_decisions_until_the_vendor_wins(make, serve, monkeypatch):
    Norm(monkeypatch)
    module, decisions, decide = make(), [], norms.wins
    monkeypatch.setattr(norms, "wins", lambda *call: decisions.append(1) or decide(*call))
    inputs = torch.randn(5, 13, 16)
    expected = module(inputs)
    swap_norms(module)
    with torch.no_grad(), runtime.trace() as calls:
        ys = [module(x) for x in inputs[:3]]
        assert len(decisions) == 1
        serve(champion((13, 16), dtype="fp32", time_us=10.0, vendor_time_us=1.0))
        ys += [module(x) for x in inputs[3:]]
    torch.testing.assert_close(torch.stack(ys), expected)
    assert [choice.match for choice in calls] == ["default"] * 3 + ["vendor"] * 2
    assert module(inputs[0]).requires_grad


@pytest.mark.parametrize("way", ["kernel", "function", "module", "foreign"])
def test_a_remembered_call_hides_no_later_one_from_pytorch(way, monkeypatch):
    Norm(monkeypatch)
    module = OwnNorm(lambda x, w, eps: w * x * rstd(x, eps)) if way == "foreign" else RMSNorm(16, 1e-3)
    weight = module.requires_grad_(False).weight
    swap_norms(module)
    ours = {
        "kernel": lambda x: kernels.rms_norm(x, weight, 1e-3)[0],
        "function": lambda x: functional.rms_norm(x, [16], weight, 1e-3),
    }.get(way, module)

    def uses(function):
        for _ in range(3):
            function(x)
        leaf = x.clone().requires_grad_()
        return (
            torch.autograd.grad(function(leaf), leaf, x.cos()),
            function(torch._neg_view(x)),
            make_fx(function)(x + 1)(x),
            torch.func.jvp(function, (x,), (x.cos(),)),
        )

    x = torch.randn(11, 1, 16)
    torch.testing.assert_close(uses(ours), uses(lambda x: rms_norm(x, [16], weight, 1e-3)))


def test_a_weight_that_is_no_longer_a_parameter_is_followed():
    module, x = RMSNorm(16), torch.randn(2, 16)
    swap_norms(module)
    prune.custom_from_mask(module, "weight", mask := torch.arange(16) % 2)
    torch.testing.assert_close(module(x), rms_norm(x, [16]) * mask)
