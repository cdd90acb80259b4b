import builtins
import io
import os
import socket
import threading
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from tests.support.records import CHIP, make_config, make_workload
from tests.support.snapshots import champion, eventually, snapshot_of
from tiletune import kernels, runtime
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.core.chips import find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels import calling, warming
from tiletune.kernels.launch import Launch
from tiletune.kernels.operator import load_operator


def run(rows=7, width=96):
    """What a call ran, once its result has been checked."""
    x, gamma = torch.randn(rows, width).half(), torch.randn(width).half()
    with runtime.trace() as calls:
        y, _ = kernels.rms_norm(x, gamma)
    torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [width], gamma, 1e-6), atol=4e-3, rtol=4e-3)
    (choice,) = calls
    return choice


@pytest.fixture
def launches(monkeypatch):
    """Records each launch. One with 13 rows a tile fails, as a compile would."""
    seen, launch = [], Launch.run

    def spy(self, *arguments):
        seen.append(self.values["BT"])
        if self.values["BT"] == 13:
            raise RuntimeError("module {...}\n" * 999 + "error: ub overflow")
        launch(self, *arguments)

    monkeypatch.setattr(Launch, "run", spy)
    return seen


def test_with_no_setting_the_default_runs_and_no_thread_starts():
    before = set(threading.enumerate())
    choice = run()
    assert (choice.match, choice.reason) == ("default", "no snapshot is loaded")
    assert choice.config == load_operator("rms_norm").default(choice.workload, find_chip(CHIP))
    assert set(threading.enumerate()) <= before


def test_a_snapshot_file_serves_from_the_first_call(tmp_path, monkeypatch, launches):
    (tmp_path / "s.json").write_bytes(snapshot_of(champion((7, 96), 3)))
    monkeypatch.setenv("TILETUNE_SNAPSHOT", str(tmp_path / "s.json"))
    runtime.reset()
    assert [run().match, run(9).match] == ["exact", "nearest"]
    assert launches == [3, 3]
    monkeypatch.setenv("TILETUNE_CHIP", "910B3")
    assert run().match == "default"
    assert f"for {CHIP}, not" in eventually(lambda: runtime.dispatcher_for("Ascend910B3").problems)[0]


def test_the_first_call_does_not_wait_for_the_service(service, connect, monkeypatch):
    service.body = snapshot_of(champion((7, 96), 3))
    service.answering.clear()
    monkeypatch.setenv("TILETUNE_URL", service.url)
    assert run().match == "default"
    service.answering.set()
    eventually(lambda: run().match == "exact")


def test_freezing_holds_for_a_chip_that_is_first_used_later(service, connect, monkeypatch):
    service.body = snapshot_of(champion((7, 96), 3))
    monkeypatch.setenv("TILETUNE_URL", service.url)
    runtime.freeze()
    assert runtime.dispatcher_for(CHIP).refresh() and run().match == "default"
    runtime.unfreeze()
    assert run().match == "exact"


@pytest.mark.parametrize(("tuned_width", "match"), [(96, "nearest"), (128, "default")])
def test_a_miss_during_graph_capture_touches_nothing(tuned_width, match, service, connect, monkeypatch):
    service.body = snapshot_of(champion((64, tuned_width), 3))
    run(1, 8)  # The interpreter reads a kernel's source on first use.
    runtime.use(connect())
    capturing, touched = threading.current_thread(), []

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*arguments, **named):
            if threading.current_thread() is capturing:
                touched.append(name)
            return original(*arguments, **named)

        patch.setattr(owner, name, watched)

    with monkeypatch.context() as patch:
        for owner, names in (
            (torch.cpu, ["synchronize"]),
            (torch.cuda, ["synchronize", "Event"]),
            (torch.Tensor, ["item", "tolist"]),
            (time, ["time", "perf_counter", "monotonic", "sleep"]),
            (socket, ["socket", "getaddrinfo"]),
            (threading.Condition, ["wait"]),
            (builtins, ["open"]),
            (io, ["open"]),
            (os, ["stat"]),
        ):
            for name in names:
                watch(owner, name)
        with runtime.trace() as calls:
            kernels.rms_norm(torch.ones(7, 96).half(), torch.ones(96).half())
    assert touched == [] and calls[0].match == match


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"BT": 13}, "error: ub overflow"),
        ({"BLOCK_N": 32}, "BLOCK_N of at least the width"),
        ({"variant": "newer"}, "unknown rms_norm variant"),
        ({"x_stride": 1}, "unknown key x_stride"),
        ({"multibuffer": "--flag"}, "must be of type bool"),
    ],
)
def test_a_served_config_that_fails_gives_way_to_the_default(
    changes, reason, service, connect, launches, caplog
):
    config = make_config(BLOCK_N=96).replace(**changes)
    service.body = snapshot_of(champion((8, 96), config=config))
    dispatcher = runtime.use(connect())
    for choice in (run(), run(), run(8)):
        assert choice.match == "default" and reason in choice.reason
    assert launches.count(13) <= 1
    service.body = snapshot_of(champion((8, 96), config=config), champion((8, 8)))
    assert dispatcher.refresh() and dispatcher.lookup("rms_norm", "fp16", (8, 96)) is None
    assert len(caplog.messages) == 1 and len(caplog.text) < 1000
    assert dispatcher.flush()
    (failure,) = [failure for post in service.posts for failure in post["failures"]]
    assert (failure["shape"], failure["config"]) == ([8, 96], dict(config)) and reason in failure["reason"]
    service.body = snapshot_of(champion((8, 96), 2))
    assert dispatcher.refresh() and run().config["BT"] == 2


def test_a_fault_that_the_default_shares_is_not_blamed_on_the_config(serve, monkeypatch):
    serve(champion((7, 96), 3))
    with monkeypatch.context() as patch:
        patch.setattr(Launch, "run", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run()
    assert run().match == "exact"


@pytest.mark.parametrize("spec", BUILTIN_SPECS, ids=lambda spec: spec.name)
def test_what_the_tuner_can_find_can_be_served_for_any_row_count(spec, serve):
    chip, operator = find_chip(CHIP), load_operator(spec.name)
    workload = Workload.create(spec.name, spec.dtypes[0], (4096, 1024))
    for config in {one.variant: one for one in operator.space(workload, chip)}.values():
        dispatcher = serve(champion(workload.shape, op=spec.name, dtype=workload.dtype, config=config))
        for rows in (1, 10**6):
            served = dispatcher.choose(workload.with_rows(rows)).config
            assert served == config and calling.served_plan(workload.with_rows(rows), served, chip).launches


def test_a_given_config_is_traced_but_is_no_demand(service, connect):
    dispatcher, config = runtime.use(connect()), make_config(BLOCK_N=8)
    with runtime.trace() as calls:
        calling.call(
            make_workload(shape=(2, 8)), {"x": torch.ones(2, 8).half(), "gamma": torch.ones(8)}, config
        )
    assert [(choice.match, choice.config) for choice in calls] == [("given", config)]
    assert dispatcher.flush() and service.posts == []


@pytest.fixture
def compiled(monkeypatch):
    """Stands in for a device and its compiler, and records the tiles that were compiled and loaded."""
    seen = []

    class Binary(SimpleNamespace):
        def __getitem__(self, grid):
            seen.append((self.rows, self.width))

    def compile_only(*arguments, grid, warmup, **options):
        named = dict(zip(kernel.arg_names, arguments, strict=True))
        assert warmup and named["x_ptr"].is_meta and named["x_stride"] == named["N"]
        assert runtime.dispatcher_for(CHIP).frozen, "no call may switch to a config before it is compiled"
        if named["BT"] == 13:
            raise RuntimeError("ub overflow")
        return Binary(rows=named["BT"], width=named["N"])

    kernel = calling.served_plan(make_workload(), None, find_chip(CHIP)).launches[0].kernel
    device = SimpleNamespace(type="npu")

    def warmup(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "run", compile_only)
            patch.setattr(Launch, "interpreted", False)
            patch.setattr(warming, "current_device", lambda _: device)
            patch.setattr(warming, "chip_of", lambda _: find_chip(CHIP))
            patch.setattr(torch, "get_device_module", lambda _: SimpleNamespace(device=nullcontext))
            seen.clear()
            runtime.warmup(*arguments)
        return set(seen)

    return warmup


def test_warmup_compiles_every_champion_until_it_knows_the_models_workloads(serve, compiled):
    dispatcher = serve(champion((7, 96), 3), champion((700, 96), 5), champion((7, 128), 6))
    assert compiled() == {(3, 96), (5, 96), (6, 128)}
    run()
    assert compiled() == {(3, 96), (5, 96)}
    untuned = make_workload(shape=(7, 64))
    default = load_operator("rms_norm").default(untuned, find_chip(CHIP))
    assert compiled([untuned]) == {(3, 96), (5, 96), (default.tile_rows, 64)}
    assert not dispatcher.frozen


def test_warmup_finds_a_failing_champion_before_a_call_does(serve, compiled, launches, caplog):
    serve(champion((7, 96), 13))
    ((rows, _),) = compiled()
    assert "ub overflow" in caplog.text
    assert run().match == "default" and launches == [rows]


def test_warmup_refuses_a_device_of_another_chip(monkeypatch):
    monkeypatch.setattr(warming, "current_device", lambda _: SimpleNamespace(type="npu"))
    monkeypatch.setattr(warming, "chip_of", lambda _: find_chip("910B3"))
    with pytest.raises(InputError, match="is Ascend910B3"):
        runtime.Dispatcher(CHIP).warmup()
