import copy
import pickle

import pytest
import torch
import torch.nn.functional as theirs
from torch import nn

import tiletune.nn
from tests.support.snapshots import champion
from tiletune import kernels, runtime
from tiletune.core.errors import InputError
from tiletune.nn import functional as ours
from tiletune.nn import swap_norms


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.RMSNorm(16), nn.LayerNorm(16)
        self.mix, self.head = nn.Linear(16, 16), nn.Linear(16, 11)
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, x, labels, functions):
        normed = self.first(x)
        x = x + functions.softmax(self.mix(normed) @ normed.mT / 4, -1) @ normed
        return functions.cross_entropy(self.head(self.second(x)).mT, labels)


def loss_and_gradients(model, *inputs):
    loss = model(*inputs)
    return loss, *torch.autograd.grad(loss, list(model.parameters()))


def check_block(model, reference, sequence=5):
    x, labels = torch.randn(2, sequence, 16), torch.randint(11, (2, sequence))
    with runtime.trace() as calls:
        actual = loss_and_gradients(model, x, labels, ours)
    torch.testing.assert_close(actual, loss_and_gradients(reference, x, labels, theirs), atol=1e-4, rtol=1e-4)
    return {choice.workload.op: choice.match for choice in calls}


def swapped_block(**options):
    reference = Block()
    model = copy.deepcopy(reference)
    assert swap_norms(model, **options) == ["first", "second"]
    return model, reference


def raced(op, ours_us, vendor_us, shape=(10, 16), **fields):
    """A champion whose launch costs the host 40 us more than the vendor's."""
    times = {"time_us": ours_us, "vendor_time_us": vendor_us, "host_time_us": 50, "vendor_host_time_us": 10}
    return champion(shape, op=op, dtype="fp32", **times | fields)


def test_a_swapped_model_trains_as_pytorchs_does():
    model, reference = swapped_block()
    assert (type(model.first), type(model.second)) == (tiletune.nn.RMSNorm, tiletune.nn.LayerNorm)
    assert len(check_block(model, reference)) == 7


def test_a_compiled_model_has_one_graph_for_all_shapes_and_still_follows_the_dispatcher(serve):
    model, reference = swapped_block()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    assert set(check_block(compiled, reference).values()) == {"default"}
    with torch.compiler.set_stance("fail_on_recompile"):
        serve(raced("rms_norm", 10, 12), raced("layer_norm", 10, 9), raced("layer_norm_grad", 10, 9))
        matches = check_block(compiled, reference, sequence=7)
        assert [matches[op] for op in ("rms_norm", "layer_norm", "layer_norm_grad")] == [
            "nearest",
            "vendor",
            "vendor",
        ]
        serve(raced("rms_norm", 10, 9))
        # Off an NPU, older releases have no call that gives rstd too.
        has_vendor = hasattr(torch.ops.aten, "_fused_rms_norm_backward")
        assert check_block(compiled, reference)["rms_norm"] == ("vendor" if has_vendor else "exact")


@pytest.mark.parametrize("vendor", ["never", "chosen"])
def test_the_compilers_picture_of_each_operator_is_true(vendor):
    x, weight, statistic = torch.randn(8, 3).half().t(), torch.randn(8), torch.ones(3, 1)
    for op, options, *arguments in (
        ("layer_norm", {}, x, [8], weight, None),
        ("layer_norm", {}, x, [8], nn.Parameter(weight), None),
        ("layer_norm_grad", {"output_mask": [True, False, True]}, x, x, statistic, statistic, weight),
        ("layer_norm_grad", {"output_mask": [False, False, True]}, x, x, statistic, statistic, None),
        ("rms_norm", {}, x, weight.half()),
        ("rms_norm", {"unit_offset": True}, x, nn.Parameter(weight)),
        ("rms_norm_grad", {}, x, x, statistic, weight.half()),
    ):
        operator = getattr(torch.ops.tiletune_kernels, getattr(kernels, op).__name__)
        checks = "test_schema", "test_autograd_registration", "test_faketensor"
        options["vendor"] = vendor
        results = torch.library.opcheck(operator, tuple(arguments), options, test_utils=checks)
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("ours_us", "vendor_us", "fields", "vendor", "expected"),
    [
        (100, 200, {}, "auto", "exact"),
        (100, 99, {}, "auto", "vendor"),
        (100, 130, {}, "auto", "vendor"),
        (100, 130, {}, "graph", "exact"),
        (100, 99, {}, "graph", "vendor"),
        (100, 99, {}, "never", "exact"),
        (100, None, {}, "auto", "exact"),
        (100, 99, {"source": "estimate"}, "auto", "exact"),
        (100, 200, {"shape": (1000, 16)}, "auto", "vendor"),
    ],
)
def test_the_vendors_call_is_kept_where_it_is_faster(ours_us, vendor_us, fields, vendor, expected, serve):
    champions = (raced(op, ours_us, vendor_us, **fields) for op in ("rms_norm", "layer_norm"))
    dispatcher = serve(*champions, allow_estimates=True)
    matches = check_block(*swapped_block(vendor=vendor))
    assert matches["rms_norm"] == matches["layer_norm"] == expected
    counted = [one for one in dispatcher._demand.counters() if one.calls]
    assert sorted(one.workload.op for one in counted for _ in range(one.calls)) == sorted(matches)
    assert all((one.outcome[0] == "vendor") == (matches[one.workload.op] == "vendor") for one in counted)
    ran = {counter.outcome[0] for counter in dispatcher._demand.counters()}
    assert ("vendor" in ran) == (expected == "vendor")


def test_the_backward_pass_has_its_own_choice(serve):
    serve(raced("layer_norm", 100, 200), raced("layer_norm_grad", 100, 130))
    matches = check_block(*swapped_block())
    assert (matches["layer_norm"], matches["layer_norm_grad"]) == ("exact", "vendor")


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("vendor_us", [1, 1000])
def test_either_backward_pass_may_leave_a_gradient_out(vendor_us, compiled, serve):
    serve(raced("layer_norm_grad", 100, vendor_us, attrs={"output_mask": "110"}))
    reference, x = nn.LayerNorm(16, bias=False), torch.randn(10, 16, requires_grad=True)
    swap_norms(module := copy.deepcopy(reference))
    run = torch.compile(module, backend="aot_eager", fullgraph=True) if compiled else module
    with runtime.trace() as calls:
        actual = torch.autograd.grad(run(x), [x, module.weight], x.cos())
    torch.testing.assert_close(actual, torch.autograd.grad(reference(x), [x, reference.weight], x.cos()))
    assert (calls[-1].workload.op, calls[-1].match == "vendor") == ("layer_norm_grad", vendor_us == 1)


@pytest.mark.parametrize("name", ["LayerNorm", "RMSNorm"])
def test_modules_are_drop_in_on_any_tensor(name, monkeypatch):
    def ran_kernels(x, **options):
        module, reference = (getattr(library, name)((2, 4), **options) for library in (tiletune.nn, nn))
        module.load_state_dict(reference.state_dict())
        with runtime.trace() as calls:
            torch.testing.assert_close(module(x), reference(x))
        return bool(calls)

    x = torch.randn(3, 2, 4)
    assert ran_kernels(x, eps=0.1) and ran_kernels(x, elementwise_affine=False)
    assert not ran_kernels(x.double(), dtype=torch.float64)
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    assert not ran_kernels(x)


@pytest.mark.parametrize(("chip", "compiled"), [("Ascend310P3", False), ("Ascend310P1", True)])
def test_a_chip_that_the_kernels_cannot_serve_warns_once_and_runs_the_original(
    chip, compiled, monkeypatch, caplog
):
    monkeypatch.setenv("TILETUNE_CHIP", chip)
    reference = nn.Sequential(nn.RMSNorm(8), nn.LayerNorm(8), LlamaNorm())
    model, x = copy.deepcopy(reference), torch.randn(3, 8)
    assert len(swap_norms(model)) == 3
    run = torch.compile(model, backend="eager", fullgraph=True) if compiled else model
    with runtime.trace() as calls:
        assert torch.equal(run(x), reference(x)) and torch.equal(run(x + 1), reference(x + 1))
    assert not calls
    assert sum(chip in message for message in caplog.messages) == 1
    monkeypatch.setenv("TILETUNE_CHIP", "910B9x")
    with pytest.raises(InputError, match="unknown chip"):
        model(x)


class LlamaNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.randn(8)), 1e-6

    def forward(self, x):
        return self.weight * x * (x.square().mean(-1, keepdim=True) + self.eps).rsqrt()


class Renamed(nn.LayerNorm):
    def __init__(self):
        super().__init__(8, bias=False)


class ChannelsFirst(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.mT).mT


def test_only_modules_that_compute_the_same_are_swapped():
    wrapped, parametrised = nn.LayerNorm(8), nn.LayerNorm(8)
    wrapped.forward = wrapped.forward
    nn.utils.parametrize.register_parametrization(parametrised, "weight", nn.Softplus())
    model = nn.Sequential(Renamed(), ChannelsFirst(8), wrapped, parametrised, nn.GroupNorm(2, 8))
    x = torch.randn(2, 8, 8)
    expected = model(x)
    assert swap_norms(model) == swap_norms(model) == ["0"]
    restored = pickle.loads(pickle.dumps(model[0]))
    assert isinstance(restored, Renamed) and isinstance(restored, tiletune.nn.LayerNorm)
    torch.testing.assert_close(model(x), expected)
    with pytest.raises(InputError, match="vendor"):
        swap_norms(model, vendor="always")
