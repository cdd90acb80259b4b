import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_workload, store_champion
from tests.support.snapshots import champion, eventually, own_target, snapshot_of
from tiletune import runtime
from tiletune.core import catalogue
from tiletune.core.errors import InputError
from tiletune.core.snapshot import Entry, decode
from tiletune.runtime import Dispatcher


def tile_rows(dispatcher, shape=(64, 1024), dtype="fp16", op="rms_norm", **attrs):
    config = dispatcher.lookup(op, dtype, shape, **attrs)
    return config and config["BT"]


def test_exact_then_nearest_then_default(serve):
    dispatcher = serve(champion((64, 1024), 2), champion((1024, 1024), 8))
    assert [tile_rows(dispatcher, (rows, 1024)) for rows in (1, 64, 255, 256, 10**9)] == [2, 2, 2, 8, 8]
    shapes = (64, 1024), (65, 1024), (64, 1000)
    choices = [dispatcher.explain("rms_norm", "fp16", shape) for shape in shapes]
    assert [choice.match for choice in choices] == ["exact", "nearest", "default"]
    assert "64 rows, source msprof" in str(choices[1])
    assert tile_rows(dispatcher, dtype="bf16") is tile_rows(dispatcher, param_dtype="fp32") is None
    assert tile_rows(dispatcher, op="layer_norm") is None


def test_every_spelling_of_a_workload_finds_it(serve):
    dispatcher = serve(champion(BT=2), champion(BT=8, attrs={"param_dtype": "fp32"}))
    assert tile_rows(dispatcher, [64, 1024], "torch.float16", "RMS-norm", param_dtype="fp16") == 2
    assert tile_rows(dispatcher, "64x1024", param_dtype="float32") == 8
    assert tile_rows(dispatcher, (0, 1024)) is None


@pytest.mark.parametrize(
    ("change", "message"),
    [({"op": "rms"}, "operator"), ({"shape": (1, 2, 3)}, "shape"), ({"inner": [2]}, "attribute")],
)
def test_a_wrong_lookup_names_its_fault(change, message):
    with pytest.raises(InputError, match=message):
        tile_rows(Dispatcher(CHIP), **change)


@sqlite_only
def test_it_chooses_as_the_store_does(store, tmp_path):
    for index, rows in enumerate((1, 4, 9, 64, 100, 4096, 10**9)):
        store_champion(store, champion((rows, 1024), index + 1))
    store_champion(store, champion((64, 1024), 20, target=own_target(cann="9.0.0")))
    store_champion(store, champion((30, 1024), 21, source="estimate"))
    (tmp_path / "s.json").write_bytes(store.served.of(CHIP).snapshot())
    with Dispatcher(CHIP, snapshot=tmp_path / "s.json", allow_estimates=True) as dispatcher:
        for rows in (*range(1, 101), 639, 640, 641, 2_000_000, 2_100_000):
            best = store.champions.best(make_workload(shape=(rows, 1024)), CHIP, allow_estimates=True)
            assert dispatcher.lookup("rms_norm", "fp16", (rows, 1024)) == best.champion.config, rows


@pytest.mark.parametrize(
    ("fields", "reason", "permission"),
    [
        ({"source": "estimate"}, "an estimate", "ALLOW_ESTIMATES"),
        ({"target": own_target(triton="3.1.0")}, "tuned with triton 3.1.0", "ALLOW_STALE"),
        ({"target": own_target(cann="8.2.0")}, "CANN 8.2.0", "ALLOW_STALE"),
        ({"target": own_target(cann=None, compiler="ascendnpu-ir 0.9")}, "ascendnpu-ir 0.9", "ALLOW_STALE"),
        ({"target": own_target(kernel_hash="older")}, "kernel source older", None),
        ({"target": own_target(chip="Ascend910B3")}, "for Ascend910B3", None),
    ],
)
def test_a_champion_from_other_conditions_is_withheld(fields, reason, permission, serve, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.table.cann_version", lambda: "8.5.0")
    dispatcher = serve(champion(**fields))
    assert tile_rows(dispatcher) is None
    assert reason in dispatcher.explain("rms_norm", "fp16", (64, 1024)).reason
    for name in [permission] if permission else ["ALLOW_ESTIMATES", "ALLOW_STALE"]:
        monkeypatch.setenv(f"TILETUNE_{name}", "True")
    choice = serve(champion(**fields)).explain("rms_norm", "fp16", (64, 1024))
    assert (choice.config is not None, choice.stale) == (bool(permission), permission == "ALLOW_STALE")


@pytest.mark.parametrize(("cann", "expected"), [("8.2.0", 2), ("8.5.0", 8), (None, 8), ("9.0.0", 8)])
def test_each_host_of_a_mixed_fleet_takes_its_own_toolchains_champion(cann, expected, serve, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.table.cann_version", lambda: cann)
    monkeypatch.setattr("tiletune.runtime.table.triton_version", lambda: None)
    old, new = champion(BT=2, target=own_target(cann="8.2.0")), champion(BT=8)
    assert tile_rows(serve(old, new, allow_stale=True)) == expected


def test_a_snapshot_file_serves_a_registered_plugin_from_its_first_call(tmp_path, monkeypatch):
    spec = catalogue.find_spec("rms_norm")
    monkeypatch.setitem(catalogue._SPECS, "mine", catalogue.OperatorSpec("mine", spec.implementation, "", ()))
    (tmp_path / "s.json").write_bytes(snapshot_of(champion().to_json() | {"op": "mine"}))
    monkeypatch.setenv("TILETUNE_SNAPSHOT", str(tmp_path / "s.json"))
    runtime.reset()
    runtime.freeze()
    assert tile_rows(runtime.dispatcher_for(CHIP), op="mine") == 4


def test_a_plugin_that_is_registered_after_the_load_gets_its_champions(serve, monkeypatch):
    dispatcher = serve(champion().to_json() | {"op": "late"}, refresh_seconds=0)
    spec = catalogue.find_spec("rms_norm")
    monkeypatch.setitem(catalogue._SPECS, "late", catalogue.OperatorSpec("late", spec.implementation, "", ()))
    assert eventually(lambda: tile_rows(dispatcher, op="late")) == 4


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [0, 1024]},
        {"shape": [64.0, 1024]},
        {"attrs": {"a": []}},
        {"source": "guess"},
        {"time_us": float("nan")},
        {"target": {}},
        {"config": {"variant": "whole_row", "BT": 0}},
        {"config": {"variant": "whole_row", "BT": 2**40}},
        {"config": {**champion().config, "BT": 4.0}},
        {"config": {**champion().config, "grid_multiple": True}},
    ],
)
def test_a_malformed_champion_costs_only_itself(change, serve, caplog):
    dispatcher = serve(champion((64, 512)), champion((8, 1024)), champion(BT=2).to_json() | change)
    assert tile_rows(dispatcher) == 4
    assert caplog.messages == ["tiletune: malformed champions that are left out: 1"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from([*champion().to_json(), "later"]), JSON)
def test_no_value_in_a_champion_breaks_the_reader(field, value):
    snapshot = decode(snapshot_of(champion((8, 8)), champion().to_json() | {field: value}))
    assert len(snapshot.records) + snapshot.malformed == 2
    first, *_ = map(Entry.of, snapshot.records)
    assert first.workload.shape == (8, 8)


def test_a_snapshot_survives_an_editor():
    document = json.loads(snapshot_of(champion())) | {"note": "a field of a later release"}
    text = json.dumps(document, indent=2, sort_keys=True).replace("\n", "\r\n")
    copies = snapshot_of(champion()), text.encode("utf-8-sig"), text.encode("utf-16")
    assert len({Entry.of(*decode(data).records) for data in copies}) == 1


def test_a_lookup_needs_only_the_standard_library(tmp_path):
    (tmp_path / "s.json").write_bytes(snapshot_of(champion()))
    script = f"""if True:
        import sys
        before = set(sys.modules)
        from tiletune.runtime import Dispatcher
        dispatcher = Dispatcher({CHIP!r}, snapshot={str(tmp_path / "s.json")!r})
        print(dispatcher.lookup("rms_norm", "fp16", (64, 1024))["BT"], len(dispatcher.warmup()))
        print(*{{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "4",
        "1",
        "tiletune",
    ]


def test_warmup_covers_an_estimate_that_serves_beyond_a_measured_champions_rows(serve, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.dispatcher.triton_version", lambda: None)
    measured = champion((8, 1024), 2, min_rows=4, max_rows=16)
    dispatcher = serve(measured, champion((4096, 1024), 8, source="estimate"), allow_estimates=True)
    assert [(one.workload.rows, one.config["BT"]) for one in dispatcher.warmup()] == [(8, 2), (4096, 8)]


@pytest.mark.parametrize(
    ("changes", "is_served"),
    [
        ({}, True),
        ({"compiler": "ascendnpu-ir 1.2.0 as CANN 9.0"}, True),
        ({"compiler": "ascendnpu-ir 1.2.0 as CANN 9.1"}, False),
        ({"kernel_hash": "older"}, False),
    ],
)
def test_an_estimate_needs_no_other_permission_on_a_real_host(changes, is_served, serve, monkeypatch):
    monkeypatch.setattr("tiletune.runtime.table.cann_version", lambda: "9.0.1")
    offline = own_target(**{"triton": "3.1.0", "cann": None, "compiler": "ascendnpu-ir 1.2.0", **changes})
    estimate = champion(target=offline, source="estimate")
    choice = serve(estimate, allow_estimates=True).explain("rms_norm", "fp16", (64, 1024))
    assert (choice.config is not None, choice.stale) == (is_served, False)
    banned = estimate.to_json() | {"banned_on": [own_target(cann="9.0.1").to_json()]}
    assert tile_rows(serve(banned, allow_estimates=True)) is None
