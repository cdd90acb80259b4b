"""`warmup` for decorated functions, and the captures that follow it."""
# ruff: noqa: F811 (fixtures)

import functools
import gc
import itertools
import random
import weakref
from dataclasses import replace
from unittest import mock

import numpy
import pytest
import torch
import triton

import tiletune
from tests.launchers.test_lookup import capture, champion  # noqa: F401
from tests.support.fake_host import launches
from tests.support.fake_host.process import host, on_the_host  # noqa: F401
from tests.support.records import CHIP
from tests.support.snapshots import champion as built_in_champion
from tests.support.snapshots import own_dispatchers, running_service, serve, snapshot_of  # noqa: F401
from tiletune import runtime
from tiletune.core.errors import InputError
from tiletune.launchers.recording import RecordedLaunch
from tiletune.runtime import table

COUNTER = torch.zeros(1)
calls_made = 0


@pytest.fixture
def loaded(monkeypatch):
    """The rows and the tile of each launch that is compiled. A tile of 7 rows does not compile."""
    seen = []

    def load(launch):
        if launch.request.arguments["BT"] == 7:
            raise RuntimeError("ub overflow")
        seen.append((launch.request.arguments["M"], launch.request.arguments["BT"]))

    monkeypatch.setattr(RecordedLaunch, "load", load)
    return seen


def scaled(x, BT):
    from tests.launchers.programs.scaled_rows import scale_kernel

    scale_kernel[(triton.cdiv(len(x), BT),)](x, torch.empty_like(x), None, len(x), 0.5, 32, BT)
    return BT


def ranged(op, rows, first, last, BT):
    return replace(champion(op, (rows, 32), BT=BT), min_rows=first, max_rows=last)


def tiles(choices):
    return {(one.workload.rows, one.config and one.config["BT"]) for one in choices}


def test_a_capture_after_a_warmup_runs_each_ranges_own_config(serve, loaded, capture):
    @tiletune.tunable({"BT": (1, 2, 4, 7, 8)})
    def warmed(x, *, BT=1):
        return scaled(x, BT)

    serve(ranged("warmed", 8, 6, 9, 2), ranged("warmed", 32, 20, 40, 8), ranged("warmed", 64, 64, 64, 7))
    assert warmed(torch.ones(24, 32)) == 8
    assert tiles(runtime.warmup(rows=[3, 9])) == {(24, 8), (8, 2), (32, 8), (64, None), (3, None), (9, 2)}
    assert {(8, 2), (32, 8), (31, 8), (3, 1), (9, 2)} <= set(loaded)
    capture["on"] = True
    assert [warmed(torch.ones(rows, 32)) for rows in (3, 9, 12, 21, 64)] == [1, 2, 1, 8, 1]


@pytest.mark.parametrize("earlier", [(), (8,), (16, 32)])
def test_a_frozen_capture_does_not_depend_on_what_ran_before(serve, capture, earlier):
    @tiletune.tunable({"BT": (1, 2, 8)})
    def ranked(x, *, BT=1):
        return BT

    serve(ranged("ranked", 8, 4, 30, 2), ranged("ranked", 32, 10, 40, 8))
    for rows in earlier:
        ranked(torch.ones(rows, 32))
    runtime.freeze()
    capture["on"] = True
    assert [ranked(torch.ones(rows, 32)) for rows in (2, 9, 24, 50)] == [1, 2, 8, 1]


def test_it_leaves_tensors_and_generators_alone_and_keeps_none_alive(serve, loaded):
    @tiletune.tunable({"BT": (1, 2)})
    def noisy(x, *, BT=1):
        x += torch.rand(1).item() + random.random() + numpy.random.rand() + x.sum().item()
        return scaled(x, BT)

    serve(ranged("noisy", 8, 8, 8, 2))
    noisy(x := torch.ones(4, 32))
    before, states = x.clone(), (torch.get_rng_state(), random.getstate(), numpy.random.get_state())
    assert (8, 2) in tiles(runtime.warmup()) and (8, 2) in loaded
    assert torch.equal(x, before) and torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1] and numpy.random.get_state()[2] == states[2][2]
    alive, x = weakref.ref(x), None
    gc.collect()
    assert alive() is None


def test_what_it_cannot_warm_without_harm_is_not_reported(serve, loaded, caplog):
    class Layer:
        @tiletune.tunable({"BT": (1, 2)})
        def stateful(self, x, *, BT=1):
            self.last = x
            return scaled(x, BT)

    @tiletune.tunable({"BT": (1, 2)})
    def counting(x, *, BT=1):
        COUNTER.add_(1)
        return scaled(x, BT)

    tiletune.tunable({"BT": (1, 2)}, name="uncalled")(lambda x, BT=1: scaled(x, BT))
    serve(*(ranged(op, 8, 8, 8, 2) for op in ("stateful", "counting", "uncalled")))
    assert runtime.warmup() == []
    (layer := Layer()).stateful(x := torch.ones(4, 32))
    counting(x)
    assert runtime.warmup() == [] and not loaded
    assert layer.last is x and COUNTER == 1
    assert "stateful is not warmed up" in caplog.text and "counting is not warmed up" in caplog.text


@pytest.mark.parametrize("use", ["filled", "drawn", "written", "read"])
def test_it_leaves_nothing_half_made_in_a_launchers_cache(serve, loaded, use):
    from tests.launchers.programs.scaled_rows import scale_kernel

    @functools.cache
    def table(rows):
        made = torch.rand(rows, 32) if use == "drawn" else torch.zeros(rows, 32)
        if use == "filled":
            scale_kernel[(rows,)](torch.ones(rows, 32), made, None, rows, 0.5, 32, 1)
        return made

    @tiletune.tunable({"BT": (1, 2)})
    def tabled(x, *, BT=1):
        made = table(len(x))
        scaled(made.add_(1) if use == "written" else made, BT)
        return made

    with runtime.trace() as choices:
        tabled(torch.ones(4, 32))
    serve(replace(ranged("tabled", 8, 8, 8, 2), workload=choices[0].workload.with_rows(8)))
    assert ((8, 2) in tiles(runtime.warmup())) == (use == "read")
    torch.manual_seed(0)
    found = tabled(torch.ones(8, 32))
    torch.manual_seed(0)
    assert torch.equal(found, table.__wrapped__(8) + (use == "written"))


def test_a_launcher_that_keeps_a_log_and_a_count_is_warmed_and_both_are_put_back(serve, loaded):
    log = []

    @tiletune.tunable({"BT": (1, 2)})
    def logging(x, *, BT=1):
        global calls_made
        calls_made += 1
        log.append(len(x))
        return scaled(x, BT)

    serve(ranged("logging", 8, 8, 8, 2))
    logging(torch.ones(4, 32))
    assert (8, 2) in tiles(runtime.warmup()) and (8, 2) in loaded
    assert (log, calls_made) == ([4], 1)


def test_it_takes_nothing_from_an_iterator(serve, loaded):
    seeds = itertools.count()

    @tiletune.tunable({"BT": (1, 2)})
    def seeded(x, *, BT=1):
        scaled(x, BT)
        return next(seeds)

    serve(ranged("seeded", 8, 8, 8, 2))
    assert seeded(torch.ones(4, 32)) == 0
    assert runtime.warmup() == [] and seeded(torch.ones(4, 32)) == 1


def test_built_ins_are_warmed_at_the_capture_sizes_too(serve):
    serve(built_in_champion((64, 96), 4, min_rows=32, max_rows=64))
    assert tiles(runtime.warmup(rows=(2, 40))) == {(64, 4), (2, None), (40, 4)}
    with pytest.raises(InputError, match="rows must be whole numbers"):
        runtime.warmup(rows=[0])


@pytest.mark.parametrize("variable", ["TILETUNE_SNAPSHOT", "TILETUNE_URL"])
def test_a_first_call_hashes_only_its_own_function(variable, own_dispatchers, monkeypatch, tmp_path):
    @tiletune.tunable({"BT": (1, 2)})
    def first(x, *, BT=1):
        return BT

    with running_service() as service:
        service.body = snapshot_of(built_in_champion(), champion("first", BT=2))
        (tmp_path / "s.json").write_bytes(service.body)
        monkeypatch.setattr("tiletune.launchers.lookup.FIRST_WAIT_SECONDS", 30)
        monkeypatch.setenv(variable, service.url if "URL" in variable else str(tmp_path / "s.json"))
        with mock.patch.object(table, "find_spec", side_effect=table.find_spec) as hashed:
            assert first(torch.ones(8, 32)) == 2
            assert {call.args[0] for call in hashed.call_args_list} == {"first"}
        assert runtime.dispatcher_for(CHIP).lookup("rms_norm", "fp16", (64, 1024))["BT"] == 4
        runtime.reset()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["by_tunable", "by_autotune"])
@on_the_host
def test_after_a_warmup_no_call_loads_a_binary(host, name):
    from tests.launchers.programs import scaled_rows

    def call(rows):
        return launches.watch(getattr(scaled_rows, name), torch.ones(rows, 128), torch.ones(rows, 128))

    launches.serve(host)
    with runtime.trace() as choices:
        default = call(11).launches[0].binary
    launches.serve(host, {choices[0].workload.with_rows(32): {"BT": 2}})
    call(11)
    warming = launches.watch(runtime.warmup, rows=[1, 16])
    # The lack of a baseline's time tells an autotuned kernel that its baseline does not compile.
    other = 2 if name == "by_autotune" else None
    assert tiles(warming.result) == {(11, other), (32, 2), (1, other), (16, other)} and not warming.launches
    calls = [call(rows) for rows in (32, 31, 16, 1)]
    assert not any(one.loads for one in calls) and calls[0].launches[0].binary != default


@pytest.mark.slow
@on_the_host
def test_tritons_autotuner_chooses_nothing_by_launches_that_are_left_out(host):
    from tests.launchers.programs.scaled_rows import CONFIGS, grid, scale_kernel

    def bench(run, **_):
        run()
        return [1.0] * 3

    theirs = triton.runtime.autotune(CONFIGS, ["M"], do_bench=bench)(scale_kernel)

    @tiletune.tunable({"BT": (1, 2)})
    def mixed(x, *, BT=1):
        theirs[grid](x, torch.empty_like(x), None, len(x), 0.5, 32)
        return scaled(x, BT)

    launches.serve(host)
    mixed(torch.ones(4, 32))
    assert tiles(runtime.warmup(rows=[8])) == {(4, None)} and len(theirs.cache) == 1
