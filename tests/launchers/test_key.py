"""What tells the calls of a user's function apart."""
# ruff: noqa: F811 (fixtures)

import dataclasses
import functools
import os
import random
import sys
import types

import pytest
import torch
import triton
import triton.language as tl

import tiletune
from tests.support.records import make_champion
from tests.support.snapshots import own_dispatchers, own_target, serve  # noqa: F401
from tiletune import runtime
from tiletune.core.calls import as_posted
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.launchers import loading
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.key import Key
from tiletune.launchers.decorated import functions

X, WEIGHT, WIDE = torch.ones(12, 32), torch.ones(32), torch.ones(12, 96)
tuned = functools.partial(tiletune.tunable, {"BT": (1, 2)})

WRITTEN = 4
COMPUTED = int(os.environ.get("NO_SUCH_SETTING", "5"))
IN_KERNEL = tl.constexpr(COMPUTED)
SETTINGS = types.SimpleNamespace(group=32, unread=1)
TABLE = {"scale": 2}
CALLS, SEEN = 0, []


def attributes(name, *args, **kwargs):
    return " ".join(str(Key(functions[name], functions[name].bind(args, kwargs)).workload).split()[3:])


def workload_of(call):
    with runtime.trace() as calls:
        call()
    return calls[0].workload


def champion_for(call, rows=None):
    workload = workload_of(call)
    suits = {"min_rows": rows[0], "max_rows": rows[1]} if rows else {}
    return make_champion(workload, own_target(workload.op), config=Config({"BT": 2}), **suits)


@pytest.fixture(scope="module")
def general():
    @tuned()
    def general(x, y=None, count=0, *others, eps=1e-6, BT=1, **named):
        return BT

    return general


@pytest.mark.parametrize(
    ("args", "kwargs", "expected"),
    [
        ((X,), {"eps": 1e-6}, ""),
        ((X,), {"eps": 1e-5}, "eps=1e-05"),
        ((X, WEIGHT.half()), {}, "y=fp16:n"),
        ((X, X.clone(), 12), {}, "count=m y=fp32:m,n"),
        ((X, torch.ones(12, 8), 12 * 32), {}, "count=mn y=fp32:m,8"),
        ((X, X), {}, "y=fp32:m,n:x+0"),
        ((WIDE[:, :32], WIDE[:, 32:64]), {}, "x=fp32:m,n:96,1 y=fp32:m,n:96,1:x+128"),
        ((X[:6], X[6:]), {}, "y=fp32:m,n"),
        ((X.view(2, 6, 32),), {}, "row_multiple=2 x=fp32:2,t,n"),
        ((X.view(12, 1, 32),), {}, "x=fp32:m,1,n"),
        ((torch.ones(32, 12).T,), {}, "x=fp32:m,n:1,1t"),
        ((X, None, 0, 4, 0.5), {"mode": "rms"}, "named=mode:rms, others=4,0.5"),
        ((X,), {"BT": 1}, "bt=1"),
    ],
)
def test_how_a_call_is_named(general, args, kwargs, expected):
    assert attributes("general", *args, **kwargs) == expected


def test_values_that_look_alike_have_other_names(general):
    values = [1, True, 1.0, "1", "n", "N", "", "none", 12, "m", (1, 2), ((1,), 2), (1, (2,)), (), {"a": 1}]
    values += [{"a": 2}, [X], [WEIGHT], torch.ones(1), torch.float16, torch.relu, torch.tanh, object()]
    assert len({attributes("general", X, one) for one in [None, *values]}) == len(values) + 1


def test_parameters_that_differ_only_in_case_both_count():
    @tuned()
    def twins(q, k, K, *, BT=1): ...

    assert attributes("twins", X, X.clone(), 64) == "k=64"
    assert attributes("twins", X, X.half(), 64) == "k=64 k_=fp16:m,n"


def test_key_leaves_out_all_but_the_main_tensor_and_the_dtypes():
    @tuned(key=["scale", "table", "WRITTEN"])
    def keyed(x, table, other, step, scale=1.0, *, BT=1):
        return COMPUTED

    found = attributes("keyed", WIDE[:, :32], torch.ones(5), WEIGHT.half(), 7, 0.5)
    assert found == "other=fp16 scale=0.5 table=fp32:5 x=fp32:m,n:96,1"


def test_no_two_layouts_belong_to_one_workload(general):
    draw, function = random.Random(0), functions["general"]

    def tensor():
        shape = draw.choices((1, 2, 4), k=draw.randint(1, 3))
        order = draw.sample(range(len(shape)), len(shape)) if draw.random() < 0.2 else range(len(shape))
        padded = torch.empty([size * draw.choice((1, 1, 1, 2)) for size in shape])
        return padded[tuple(map(slice, shape))].permute(*order)

    calls = {}
    for _ in range(1500):
        x, y, count = tensor(), tensor(), draw.choice((1, 2, 4, 8))
        calls[x.shape, x.stride(), y.shape, y.stride(), count] = Key(
            function, function.bind((x, y, count), {})
        )
    by_shape = {}
    for key in calls.values():
        by_shape.setdefault(key.workload.shape, []).append(key)
    for keys in by_shape.values():
        for key in keys[:40]:
            assert [one for one in keys if one.fits(key.workload)] == [key]


def test_a_champion_serves_its_whole_range_though_sizes_equal_the_rows_by_chance(general, serve):
    def call(rows):
        return general(torch.ones(2, rows // 2, 32), WEIGHT, 8, rows, torch.ones(rows), torch.ones(4, 1))

    serve(champion_for(lambda: call(100), (2, 128)))
    assert {call(rows) for rows in range(2, 129, 2)} == {2}
    assert call(130) == 1


@pytest.mark.parametrize(
    ("other", "differs"),
    [
        (lambda f: f(X.view(12, 1, 32), WEIGHT), "x (fp32:m,1,n, not the usual)"),
        (lambda f: f(WIDE[:, :32], WEIGHT), "x (fp32:m,n:96,1, not the usual)"),
        (lambda f: f(X, torch.ones(64)), "y (fp32:64, not fp32:n)"),
        (lambda f: f(X, X[0]), "y (fp32:n:x+0, not fp32:n)"),
        (lambda f: f(X, WEIGHT, eps=0.5), "eps (0.5, not the usual)"),
        (lambda f: f(X.half(), WEIGHT), "the dtype (fp16, not fp32)"),
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_another_call_gets_the_default_and_is_told_why(general, serve, other, differs, compiled):
    serve(champion_for(lambda: general(X, WEIGHT)))
    if compiled:
        torch._dynamo.reset()
        model = torch.compile(general, backend="eager", fullgraph=True, dynamic=False)
        assert [other(model), torch._dynamo.reset(), model(X, WEIGHT)] == [1, None, 2]
        return
    with runtime.trace() as calls:
        assert [general(X, WEIGHT), other(general), general(X, WEIGHT)] == [2, 1, 2]
    assert calls[1].reason.endswith(f"it differs from a tuned call in {differs}")


def test_a_scalar_with_many_values_gets_a_hint(serve, caplog):
    @tuned()
    def stepping(x, step, *, BT=1): ...

    serve()
    with runtime.trace() as calls:
        for step in range(100, 120):
            stepping(X, step)
    assert "`key`" not in calls[0].reason and "step takes many values" in calls[-1].reason
    assert caplog.text.count("give the decorator a `key`") == 1


@triton.jit
def kernel(X):
    tl.store(X, IN_KERNEL)


def helper():
    return SETTINGS.group * TABLE["scale"]


@pytest.fixture(scope="module")
def reading():
    @tuned()
    def reading(x, *, BT=1):
        global CALLS
        CALLS += 1
        SEEN.append(BT)
        return BT, (kernel, WRITTEN, COMPUTED, helper())[1:]

    return reading


def test_globals_count_unless_the_source_spells_them_or_the_function_fills_them(reading):
    assert attributes("reading", X) == "computed=5 in_kernel=5 settings.group=32"


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(globals(), "WRITTEN", 8),
        lambda patch: patch.setitem(globals(), "COMPUTED", None),
        lambda patch: patch.setattr(SETTINGS, "group", 64),
        lambda patch: patch.setitem(TABLE, "scale", 3),
    ],
)
def test_a_global_that_changes_ends_the_serving_and_is_set_again_in_the_tuner(
    reading, serve, recorded, change
):
    serve(champion_for(lambda: reading(X)))
    usual = reading(X)
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        changed, workload = reading(X), recorded("reading", X)
    assert (usual[0], changed[0], reading(X)) == (2, 1, usual)
    assert loading.call_of(workload)[0].invoke({"x": X}, Config({"BT": 1})) == changed
    assert reading(X) == usual


def test_a_kernels_global_is_never_set(reading, recorded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "IN_KERNEL", tl.constexpr(9))
        workload = recorded("reading", X)
    with pytest.raises(InputError, match=r"in_kernel \(5, not 9\)"):
        loading.example_for(workload)


def by_closure(value):
    @tuned(key=())
    def from_closure(x, *, BT=1):
        return BT, value

    return from_closure


def by_default(value):
    @tuned()
    def from_default(x, given=value, *, BT=1):
        return BT, given

    return from_default


@pytest.mark.parametrize("factory", [by_closure, by_default])
@pytest.mark.parametrize("values", [(32, 128), ([1], [2]), (torch.relu, torch.tanh), (WEIGHT, X)])
def test_functions_of_one_factory_have_their_own_champions(factory, values, serve, recorded):
    first = factory(values[0])
    workload, second = recorded(first.__name__, X), factory(values[1])
    serve(champion_for(lambda: first(X)))
    torch._dynamo.reset()
    compiled = [torch.compile(one, backend="eager", fullgraph=True, dynamic=False) for one in (first, second)]
    assert [one(X)[0] for one in (first, second, *compiled)] == [2, 1, 2, 1]
    assert loading.call_of(workload)[0].invoke({"x": X}, Config({"BT": 1}))[1] is values[0]


def test_the_attributes_that_a_method_reads_count(serve):
    class Norm(torch.nn.Module):
        def __init__(self, group, width=32, name="any"):
            super().__init__()
            self.config, self.name = types.SimpleNamespace(group=group), name
            self.weight = torch.nn.Parameter(torch.ones(width))

        @property
        def group(self):
            return self.config.group

        @tuned(name="method")
        def forward(self, x, *, BT=1):
            return (BT, self.group, self.weight)[0]

    serve(champion_for(lambda: Norm(4)(X)))
    assert [norm(X) for norm in (Norm(4, name="other"), Norm(8), Norm(4, 64), Norm(4))] == [2, 1, 1, 2]


def test_a_row_count_must_suit_the_split(general):
    with pytest.raises(InputError, match="7 rows are not a multiple of row_multiple=2"):
        Workload.create("general", "fp32", "7x32", {"row_multiple": 2})


@dataclasses.dataclass
class Settings:
    group: int


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * SETTINGS.unread


class Plan:
    def __init__(self):
        self.size = SETTINGS.unread


class Layer:
    def __init__(self, last):
        self.a, self.b, self.c, self.d, self.options = 1, 1, 1, last, {"group": last}

    def first(self):
        return self.a

    def second(self):
        return self.b

    def third(self):
        return self.c

    def fourth(self):
        return self.d


def copied_options(layer):
    options = dict(layer.options)
    options.update(more=1)


def imported(_):
    from their_settings import GROUP

    return GROUP


def passing(use):
    @tuned()
    def passing(x, value=None, *, BT=1):
        use(value)
        return BT

    return passing


Namespace, heuristic = types.SimpleNamespace, triton.heuristics({})


@pytest.mark.parametrize(
    ("use", "tuned_with", "other"),
    [
        (lambda one: one.requires_grad, WEIGHT, WEIGHT.clone().requires_grad_()),
        (lambda one: getattr(one, "window", 0), Namespace(), Namespace(window=128)),
        (lambda one: one.lengths, Namespace(lengths=[1] * 300), Namespace(lengths=[1])),
        (lambda one: (one.first(), one.second(), one.third(), one.fourth()), Layer(1), Layer(2)),
        (copied_options, Layer(1), Layer(2)),
        (lambda one: dataclasses.asdict(one), Settings(32), Settings(128)),
        (lambda one: one[X.dtype].group, {X.dtype: Settings(32)}, {X.dtype: Settings(128)}),
        (id, slice(8), slice(9)),
        (id, functools.partial(torch.relu), functools.partial(torch.tanh)),
        (id, heuristic(kernel), heuristic(triton.jit(helper))),
    ],
)
def test_what_a_launcher_reads_of_an_argument_counts(serve, use, tuned_with, other):
    function = passing(use)
    serve(champion_for(lambda: function(X, tuned_with)))
    assert [function(X, one) for one in (tuned_with, other) * 2] == [2, 1, 2, 1]


@pytest.mark.parametrize("use", [lambda _: Scale.apply(X), lambda _: Plan(), imported])
def test_a_global_counts_wherever_the_launcher_reaches_it(serve, monkeypatch, use):
    monkeypatch.setitem(sys.modules, "their_settings", module := types.ModuleType("their_settings"))
    module.GROUP, function = 1, passing(use)
    serve(champion_for(lambda: function(X)))
    assert function(X) == 2
    monkeypatch.setattr(SETTINGS, "unread", 2)
    module.GROUP = 2
    assert function(X) == 1


def test_a_global_that_the_launcher_sets_at_its_first_call_does_not_count(serve):
    def cores(_):
        global CORES
        CORES = CORES or 40

    global CORES
    CORES, function = None, passing(cores)
    serve(champion_for(lambda: function(X)))
    assert [function(X), function(X)] == [2, 2]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_a_training_call_is_made_again_as_one(recorded, mode):
    @tuned()
    def training(x, *, BT=1):
        return x.requires_grad, torch.is_grad_enabled()

    with mode():
        expected, workload = training(x := X.clone().requires_grad_()), recorded("training", x)
    arguments = loading.example_for(workload).on_meta()
    assert loading.call_of(workload)[0].invoke(arguments, Config({"BT": 2})) == expected


def test_a_post_does_not_tell_how_a_recorded_call_follows_the_rows(recorded):
    @tuned(key=())
    def hidden(x, table, *, BT=1): ...

    own, other = recorded("hidden", X, torch.ones(5)), recorded("hidden", X[:6], WEIGHT)
    call_cache.save(other, as_posted(call_cache.of_width("hidden", 32)[other]))
    assert loading.row_counts(own) == [6, 12]
