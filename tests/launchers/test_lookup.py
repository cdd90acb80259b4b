"""A decorated function in a model."""
# ruff: noqa: F811 (fixtures)

import enum
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import triton

import tiletune
from tests.support.private_formats import cast  # noqa: F401
from tests.support.records import CHIP, make_champion
from tests.support.snapshots import own_dispatchers, own_target, running_service, serve, snapshot_of  # noqa: F401
from tiletune import runtime
from tiletune.core.config import Config
from tiletune.core.workload import Workload
from tiletune.launchers import lookup
from tiletune.launchers.recording import recording

X = torch.ones(8, 32)
Mode = enum.Enum("Mode", "LLAMA GEMMA")


@pytest.fixture(scope="module")
def shifted():
    @tiletune.tunable(lambda x: {"BT": range(1, len(x) + 1), "fast": (True, False)}, rows="x")
    def shifted(x, scale=1.0, *, BT=2, fast=False):
        return x * scale + BT + 10 * fast

    return shifted


def champion(op="shifted", shape=(8, 32), attrs=None, **config):
    workload = Workload.create(op, "fp32", shape, attrs)
    return make_champion(workload, own_target(op), config=Config(config))


def ran(result):
    return int(result.flatten()[0]) - 1


@pytest.fixture
def capture(monkeypatch):
    state = {"on": False}
    monkeypatch.setattr(torch.cpu, "is_current_stream_capturing", lambda: state["on"], raising=False)
    return state


def test_decorating_loads_no_other_package_and_with_no_settings_is_the_plain_function(tmp_path):
    (tmp_path / "model.py").write_text(
        "import sys, threading\n"
        "before = set(sys.modules)\n"
        "import tiletune\n"
        "@tiletune.tunable({'BT': (1, 2)}, rows='x')\n"
        "def f(x, *, BT=2):\n"
        "    'Its own words.'\n"
        "    return x, BT\n"
        "assert (f('any'), f(1, BT=9), f.__doc__) == (('any', 2), (1, 9), 'Its own words.')\n"
        "assert tiletune.autotune and threading.active_count() == 1\n"
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "model.py"], capture_output=True, text=True)
    assert (done.stderr, done.stdout.split()) == ("", ["tiletune"])


def test_the_champion_runs_and_the_callers_value_wins(shifted, serve):
    serve(champion(BT=5, fast=True), champion(attrs={"bt": 3}, fast=True))
    with runtime.trace() as calls:
        found = [shifted(X), shifted(X, 1.0), shifted(X, BT=3), shifted(X, BT=4), shifted(X, BT=4, fast=True)]
    assert list(map(ran, found)) == [15, 15, 13, 4, 14]
    assert [(call.match, call.config.key) for call in calls[1:]] == [
        ("exact", "BT=5 fast=true"),
        ("exact", "fast=true"),
        ("default", "fast=false"),
    ]


def test_a_config_outside_the_calls_choices_is_not_run(shifted, serve):
    serve(champion(BT=5, fast=True), champion(shape=(8, 16), BT=5, scale=3))
    assert [ran(shifted(x)) for x in (X[:6], X[:4], X[:, :16], X[:0].sum(0, keepdim=True) + 1)] == [
        15,
        2,
        2,
        2,
    ]
    assert shifted(X[:0].T).shape == (32, 0)


def test_a_call_with_its_tensors_in_a_list_says_once_why_it_is_not_served(serve, caplog):
    @tiletune.tunable({"BT": (1, 2)})
    def listed(xs, *, BT=1):
        return xs[0] + BT

    serve()
    assert [ran(listed([X])), ran(listed([X, X]))] == [1, 1]
    assert caplog.text.count("no argument is a tensor") == 1


def test_a_champion_of_other_source_is_not_run(shifted, serve):
    stale = champion(BT=5, fast=True).to_json()
    stale["target"]["kernel_hash"] = "0" * 16
    serve(stale)
    assert ran(shifted(X)) == 2


def test_a_capture_never_runs_the_champion_of_other_rows(serve, capture):
    @tiletune.tunable({"BT": (1, 4, 8)})
    def capped(x, *, BT=1):
        return x + BT

    serve(replace(champion("capped", BT=4), max_rows=16), champion("capped", (512, 32), BT=8))
    assert ran(capped(X)) == 4
    capture["on"] = True
    assert ran(capped(torch.ones(512, 32))) == 1


def test_a_capture_meets_no_new_config_and_stays_in_demand(shifted, own_dispatchers, capture):
    x, other = torch.ones(8, 48), torch.ones(16, 48)
    with running_service() as service:
        service.body = snapshot_of(champion(shape=(8, 48), BT=5, fast=False))
        dispatcher = runtime.use(runtime.Dispatcher(CHIP, service.url, refresh_seconds=3600, wait=30))
        assert ran(shifted(x)) == 5
        service.body = snapshot_of(champion(shape=(8, 48), BT=6, fast=False))
        assert dispatcher.refresh()
        capture["on"] = True
        assert [ran(shifted(x)), ran(shifted(other))] == [5, 5]
        capture["on"] = False
        assert ran(shifted(x)) == 6
        assert dispatcher.flush() and service.calls() == {(8, 48): 3, (16, 48): 1}
        assert dispatcher.flush() and service.calls() == {(8, 48): 4, (16, 48): 2}
        assert service.posts[0]["workloads"][0]["call"]["arguments"]["x"]["strides"] == [48, 1]
        runtime.reset()


def test_a_silent_service_costs_one_short_wait(shifted, own_dispatchers, monkeypatch):
    waits = []
    monkeypatch.setattr(runtime.Dispatcher, "refresh", lambda self, timeout: waits.append(timeout))
    with running_service() as service:
        monkeypatch.setenv("TILETUNE_URL", service.url)
        another = tiletune.tunable({"BT": (1, 2)}, name="another")(lambda x, BT=1: x + BT)
        assert [ran(shifted(X)), ran(shifted(X[:4])), ran(another(X))] == [2, 2, 1]
        assert waits == [0.5]
        runtime.reset()


def test_an_autotuned_kernel_runs_its_champion_and_never_tunes(user, serve):
    x, launched = torch.randn(8, 32), []
    launch = user.summed_rows[lambda meta: (8 // meta["BT"], 2)]
    with recording(lambda one: launched.append(one.request.arguments["BT"]), run=True):
        launch(x, out := torch.zeros(32), 8, 32)
        serve(champion("summed_rows", BT=8))
        launch(x, out, 8, N=32)
        launch(x, out, 8, 32, BT=4)
    assert launched == [2, 8, 4]
    torch.testing.assert_close(out, 3 * x.sum(0))


def test_pruning_and_a_configs_hook(user):
    hooked = []
    configs = [
        triton.Config({"BT": 64}),
        triton.Config({"BT": 4}, pre_hook=lambda given: hooked.append(given["BT"])),
    ]
    prune = {
        "early_config_prune": lambda configs, given: [c for c in configs if c.kwargs["BT"] <= given["M"]]
    }
    kernel = tiletune.autotune(configs, ["N"], prune, name="pruned")(user.pick_kernel)
    kernel[(2,)](X, torch.zeros(8, dtype=torch.int64), out := torch.zeros(8), 8, 32)
    assert hooked == [4] and out.sum() == 8


def test_inside_autograd_and_a_custom_operator(shifted, serve):
    serve(champion(BT=5, fast=True))

    class Shift(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: shifted(x))
        backward = staticmethod(lambda ctx, dy: shifted(dy))

    x = X.clone().requires_grad_()
    Shift.apply(x).backward(X)
    assert ran(x.grad) == 15

    @torch.library.custom_op("tiletune_tests::shifted", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return shifted(x)

    operator.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: operator(x), backend="eager", fullgraph=True, dynamic=True)
    assert ran(compiled(X)) == 15
    serve(champion(BT=6, fast=True))
    assert ran(compiled(X)) == 16


def test_torch_compile_keeps_the_champion_in_one_graph(shifted, serve):
    serve(champion(BT=5, fast=True))
    model = lambda x: shifted(x * 1, scale=1.0)  # noqa: E731
    assert ran(torch.compile(model, backend="eager", fullgraph=True, dynamic=False)(X)) == 15
    torch._dynamo.reset()
    dynamic = torch.compile(model, backend="eager", fullgraph=True, dynamic=True)
    assert [ran(dynamic(X)), ran(dynamic(X[:3]))] == [2, 2]


def test_torch_compile_takes_symbols_of_every_kind(serve):
    @tiletune.tunable({"BT": (1, 2)})
    def sized(x, count, sizes, scale, *, BT=1):
        return x * scale + BT

    def selected(x):
        rows = x[x[:, 0] > 0]
        return sized(rows, rows.shape[0], rows.shape, 1.0)

    serve(champion("sized", attrs={"count": "m", "sizes": "m,32", "scale": 1.0}, BT=2))
    model = lambda x, scale: sized(x, len(x), x.shape, scale)  # noqa: E731
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert [ran(compiled(x, scale)) for x, scale in ((X, 1.0), (X, 2.0), (X[:5], 1.0))] == [2, 2, 1]
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert ran(torch.compile(selected, backend="eager", fullgraph=True)(X)) == 1


def test_torch_compile_tells_workloads_apart_as_a_plain_call_does(serve):
    @tiletune.tunable({"BT": (1, 2, 3)})
    def typed(x, sizes, mode=Mode.LLAMA, *, BT=1):
        return x + BT

    serve(champion("typed", BT=2), champion("typed", attrs={"mode": "gemma", "sizes": "4,8"}, BT=3))
    model = lambda x: typed(x, (4, 8), Mode.GEMMA)  # noqa: E731
    assert ran(model(X)) == ran(torch.compile(model, backend="eager", fullgraph=True, dynamic=False)(X)) == 3


@pytest.fixture
def observed(monkeypatch):
    seen = []
    monkeypatch.setattr(lookup, "observers", [lambda function, arguments, workload: seen.append(workload)])
    return seen


@pytest.mark.parametrize("kind", ["tunable", "autotune"])
def test_a_private_format_runs_the_default_and_is_neither_counted_nor_recorded(kind, serve, cast, observed):
    def weighted(x, weight, BT=1):
        return BT

    class Jitted:
        fn, arg_names = staticmethod(weighted), ("x", "weight", "BT")

        def run(self, *args, **kwargs):
            return kwargs["BT"]

    if kind == "tunable":
        call = tiletune.tunable({"BT": (1, 2)}, name=kind)(weighted)
    else:
        call = tiletune.autotune([triton.Config({"BT": rows}) for rows in (1, 2)], name=kind)(Jitted())[(1,)]
    serve(champion(kind, BT=2))
    y = X.clone()
    with runtime.trace() as calls:
        assert call(cast(X), X) == 1 and not observed
        assert [call(*args) for args in ((X, y), (X, cast(X)), (cast(X), y), (X, y))] == [2, 1, 1, 2]
        assert [call(X, weight=one) for one in (y, cast(X))] == [2, 1]
    assert len(calls) == 3 and len(observed) == 2


def test_a_private_format_is_found_in_a_list_and_among_a_graphs_inputs(serve, cast, observed):
    @tiletune.tunable({"BT": (1, 2)}, key=())
    def nested(x, weights, *, BT=1):
        return x + BT

    serve(champion("nested", BT=2))
    for weights, expected in (([X, cast(X)], 1), ({"w": (cast(X),)}, 1), ([X, X.clone()], 2)):
        torch._dynamo.reset()
        compiled = torch.compile(nested, backend="eager", fullgraph=True, dynamic=False)
        assert ran(nested(X, weights)) == ran(compiled(X, weights)) == expected
        assert bool(observed) == (expected == 2)


def test_a_served_call_does_not_fix_the_sizes_of_an_export(shifted, serve):
    class Model(torch.nn.Module):
        def forward(self, x):
            return shifted(x)

    serve(champion(BT=5, fast=True))
    assert ran(shifted(X)) == 15
    exported = torch.export.export(
        Model(), (X,), dynamic_shapes=[{0: torch.export.Dim("rows")}], strict=False
    )
    assert ran(exported.module()(X[:3])) == 2


@pytest.mark.parametrize(("default_time_us", "expected"), [(None, 8), (20.0, 2)])
def test_a_champion_of_other_rows_replaces_only_a_config_that_does_not_compile(
    user, serve, default_time_us, expected
):
    serve(replace(champion("summed_rows", BT=8), max_rows=8, default_time_us=default_time_us))
    launched = []
    with recording(lambda one: launched.append(one.request.arguments["BT"]), run=False):
        user.summed_rows[(2, 2)](torch.ones(16, 32), torch.zeros(32), 16, 32)
    assert launched == [expected]
