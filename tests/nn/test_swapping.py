"""Which norms `swap_norms` leaves, and what a swapped module still allows."""

import io

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import LayerNorm, RMSNorm, Sequential
from torch.nn.functional import rms_norm, silu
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
        (ShiftedNorm(4), "no kernel has"),
        (OwnNorm(lambda x, w, eps: w * x * 0), "no kernel has"),
        (OwnNorm(lambda x, w, eps: w * x * torch.nan), "no kernel has"),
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


class GemmaNorm(torch.nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.weight, self.eps = torch.nn.Parameter(torch.zeros(width)), 1e-3

    def forward(self, x):
        return (1 + self.weight) * x * rstd(x, self.eps)


class GroupedNorm(GemmaNorm):
    group_size = 8

    def forward(self, x, gate):
        groups = x.unflatten(-1, (-1, self.group_size))
        return self.weight * (groups * rstd(groups, self.eps)).flatten(-2) * silu(gate)


def swap_while_sharded(module, size, **marks):
    """ZeRO-3 leaves no element between uses, and FSDP leaves each rank any number of them."""
    module.weight.data = torch.ones(size)
    vars(module.weight).update(marks)
    swapped = swap_norms(module)
    module.weight.data = torch.randn(16)
    return swapped


def launches_of_the_same(module, original, *inputs):
    with runtime.trace() as calls:
        torch.testing.assert_close(module(*inputs), original.forward(module, *inputs))
    return len(calls)


def test_an_empty_weight_proves_no_formula(caplog):
    assert swap_while_sharded(module := GemmaNorm(), 0) == [] and "are empty" in caplog.text
    assert not launches_of_the_same(module, GemmaNorm, torch.randn(3, 16))


@pytest.mark.parametrize("source", ["ds_shape", "normalized_shape"])
def test_an_empty_weight_of_a_known_shape_is_swapped(source):
    module, marks = GemmaNorm(), {}
    (marks if source == "ds_shape" else vars(module))[source] = torch.Size([16])
    assert swap_while_sharded(module, 0, **marks) == [""]
    assert launches_of_the_same(module, GemmaNorm, torch.randn(3, 16))


@pytest.mark.parametrize(
    ("make", "size", "inputs"),
    [
        (lambda: OwnNorm(lambda x, w, eps: w * x * (x.square().sum(-1, True) + eps).rsqrt()), 1, 1),
        (lambda: OwnNorm(lambda x, w, eps: w * (x - x.mean(-1, True))), 1, 1),
        (GroupedNorm, 8, 2),
    ],
    ids=["an L2 norm of one element", "an output of zeros", "one group of two"],
)
def test_what_holds_for_a_shard_is_not_taken_for_the_whole(make, size, inputs):
    original = type(module := make())
    swap_while_sharded(module, size)
    assert not launches_of_the_same(module, original, *torch.randn(inputs, 3, 16))


def test_trials_that_fit_several_formulas_prove_none(caplog):
    module = OwnNorm(lambda x, w, eps: w * (x - x.mean(-1, True)))
    assert swap_while_sharded(module, 1) == [] and "more than one formula" in caplog.text


@pytest.mark.parametrize("fill", [0.0, 1.0, torch.nan])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_the_values_of_a_weight_play_no_part(fill, device):
    torch.nn.init.constant_((module := GemmaNorm().to(device)).weight, fill)
    assert swap_norms(module) == [""]
    torch.nn.init.normal_(module.to_empty(device="cpu").weight)
    assert launches_of_the_same(module, GemmaNorm, torch.randn(3, 16))


def test_a_weight_that_is_no_parameter_is_not_taken_for_a_constant(caplog):
    """FSDP puts a view of its flat parameter in the weight's place."""
    module = GemmaNorm()
    del module.weight
    module.weight, module.normalized_shape = torch.zeros(16), (16,)
    assert swap_norms(module) == [] and "weight is a tensor but not a parameter" in caplog.text


@pytest.mark.parametrize("change", [torch.abs, lambda w: w.clamp(-50, 50)])
def test_a_change_to_the_weight_shows_whatever_was_drawn(change):
    assert swap_while_sharded(OwnNorm(lambda x, w, eps: change(w) * x * rstd(x, eps)), 1) == []


def test_only_the_eps_that_the_class_reads_is_followed():
    class TwinNorm(GemmaNorm):
        another_eps = 1e-3

    fixed, x = OwnNorm(lambda x, w, eps: w * x * rstd(x, 1e-6)), torch.randn(3, 16)
    fixed.eps = 1e-6
    for module in (fixed, TwinNorm()):
        original = type(module)
        assert swap_norms(module) == [""]
        module.eps = 4.0
        assert launches_of_the_same(module, original, x)


@pytest.mark.parametrize("axes", [1, 4, 5, 6])
def test_a_number_of_axes_that_no_trial_proved_runs_the_original(axes):
    def formula(x, w, eps):
        if x.ndim != axes:
            return w * x * rstd(x, eps)
        return x.view(-1, 5)  # Refuses the trials, as a norm over an image's channels does.

    module = OwnNorm(formula)
    assert swap_norms(module) == [""]
    module.formula = lambda x, w, eps: x
    assert not launches_of_the_same(module, OwnNorm, torch.randn(*[2] * (axes - 1), 16))


def test_a_subclass_that_reads_the_state_of_autocast_runs_itself_under_it():
    class CastNorm(LayerNorm):
        def forward(self, x):
            y = super().forward(x.float()) if self.weight.dtype == torch.float32 else super().forward(x)
            return y.to(torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype)

    module, x = CastNorm(16), torch.randn(3, 16)
    assert swap_norms(module) == [""] and launches_of_the_same(module, CastNorm, x)
    with torch.autocast("cpu"):
        assert not launches_of_the_same(module, CastNorm, x)


def test_a_subclass_that_looks_its_weight_up_itself_is_followed():
    class Doubled(RMSNorm):
        def __getattr__(self, name):
            return super().__getattr__(name) * 2 if name == "weight" else super().__getattr__(name)

    module = Doubled(16)
    assert swap_norms(module) == [""] and launches_of_the_same(module, Doubled, torch.randn(3, 16))
