"""A champion is served only for the row counts that it suits, by everyone who serves."""

import json
from dataclasses import replace

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.records import CHIP, begin_run, make_champion, make_trial, make_workload, store_champion
from tests.support.snapshots import champion, snapshot_of
from tiletune.core.config import Config
from tiletune.core.row_ranges import cautious_range
from tiletune.core.snapshot import decode
from tiletune.core.workload import Workload
from tiletune.runtime import Dispatcher


def served_tiles(store, client, tmp_path, row_counts):
    """BT by row count, or None for the default. The store, REST and the dispatcher must agree."""
    (tmp_path / "snapshot.json").write_bytes(store.served.of(CHIP).snapshot())
    tiles = []
    with Dispatcher(CHIP, snapshot=tmp_path / "snapshot.json") as dispatcher:
        for rows in row_counts:
            match = store.champions.best(make_workload(shape=(rows, 1024)), CHIP)
            config = dispatcher.lookup("rms_norm", "fp16", (rows, 1024))
            reply = client.get(f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape={rows}x1024")
            assert config == (match and match.champion.config) == reply.json().get("config")
            assert reply.status_code == (200 if config else 404)
            tiles.append(config and config["BT"])
    return tiles


def test_the_default_runs_outside_every_range(store, client, tmp_path):
    store_champion(store, champion((8, 1024), BT=1, min_rows=1, max_rows=48))
    store_champion(store, champion((100, 1024), BT=3, min_rows=97, max_rows=144))
    store_champion(store, champion((4096, 1024), BT=8, min_rows=90, max_rows=8192))
    asked = {1: 1, 48: 1, 49: None, 89: None, 96: 8, 97: 3, 144: 3, 145: 8, 8192: 8, 8193: None}
    assert served_tiles(store, client, tmp_path, asked) == list(asked.values())
    refusal = client.get(f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=9000x1024")
    assert "suits 90..8192 rows" in refusal.text


@pytest.mark.parametrize(("first", "last"), [(0, 0), (0, 64), (1, 63), (65, 128)])
def test_a_range_must_hold_its_champions_rows(first, last):
    wrong = {"min_rows": first, "max_rows": last}
    with pytest.raises(ValueError, match="cannot serve"):
        make_champion(**wrong)
    read = decode(snapshot_of(champion(), champion().to_json() | wrong))
    assert (len(read.records), read.malformed) == (1, 1)


def test_a_snapshot_from_before_ranges_gets_cautious_ones(tmp_path):
    old = champion((1000, 1024), default_time_us=10.0)
    asked = {8: None, 909: None, 910: 4, 1000: 4, 1001: None, 131072: None}
    entry = {name: value for name, value in old.to_json().items() if not name.endswith("_rows")}
    (tmp_path / "old.json").write_bytes(snapshot_of(entry))
    with Dispatcher(CHIP, snapshot=tmp_path / "old.json") as dispatcher:
        choices = [dispatcher.explain("rms_norm", "fp16", (rows, 1024)) for rows in asked]
    assert [one.config and one.config["BT"] for one in choices] == list(asked.values())
    assert "suits 910..1000 rows" in choices[0].reason


@pytest.mark.parametrize(
    ("times", "expected"),
    [((10, 100), (500, 2000)), ((20, 10), (1000, 1000)), ((10, None), (910, 1000)), ((10, 15), (607, 1000))],
)
def test_a_cautious_range_follows_the_lead_over_the_default(times, expected):
    assert cautious_range(1000, *times) == expected


def test_a_pin_does_not_inherit_a_range_and_a_rollback_restores_one(store):
    store_champion(store, make_champion(min_rows=10, max_rows=500), [make_trial(2, 11.0)])
    assert store.pins.pin(1).champion.suits == (10, 500)
    assert store.pins.pin(1, {"BT": 2}).champion.suits == (59, 64)
    assert store.pins.roll_back(1).champion.suits == (10, 500)
    [entry] = json.loads(store.served.of(CHIP).snapshot())["champions"]
    assert (entry["min_rows"], entry["max_rows"]) == (10, 500)


@pytest.mark.parametrize(("op", "untried"), [("rms_norm", (32, 128)), ("users_function", (64, 64))])
def test_a_pin_after_a_new_race_invents_no_rows(store, op, untried):
    first = make_champion(Workload(op, "fp16", 64, 1024), min_rows=60, max_rows=70)
    store_champion(store, first)
    store_champion(store, replace(first, config=first.config.replace(BT=8), min_rows=1, max_rows=999))
    raced = [make_trial(BT, time_us, "race") for BT, time_us in ((4, 5.0), (2, 5.0), (1, 50.0))]
    store.runs.add_trials(begin_run(store, first), raced)
    again = store.pins.pin(1, {"BT": 4}).champion
    assert (again.time_us, again.suits) == (5.0, (60, 70))
    assert store.pins.pin(1, {"BT": 2}, checked=(64, 64)).champion.suits == untried
    assert store.pins.roll_back(1).champion.suits == (60, 70)


def test_a_users_function_is_served_with_no_plugin(store, client, tiletune):  # noqa: F811
    tuned, untuned = (Workload.named(op, "bf16", (8, 64), {"eps": 1}) for op in ("gated", "other"))
    store.calls.keep({untuned: {}})
    store_champion(store, make_champion(tuned, config=Config(rows="default")))
    path = f"/v1/configs/best?chip={CHIP}&dtype=bf16&shape=8x64&attr=eps=1&op="
    assert [client.get(path + op).status_code for op in ("gated", "other", "misspelt")] == [200, 404, 422]
    assert client.get(path + "gated").json()["config"] == {"rows": "default"}
    flags = "--shape", "8x64", "--dtype", "bf16", "--attr", "eps=1"
    assert tiletune("pin", "gated", *flags, "--json").json["pinned"]
    assert "unknown operator" in tiletune("pin", "misspelt", *flags).err


def test_a_timing_keeps_the_range_that_a_tuning_stored_meanwhile(store):
    store_champion(store, timed := make_champion(min_rows=60, max_rows=64))
    store_champion(store, make_champion(min_rows=32, max_rows=128))
    assert store.timings.confirm(1, timed)
    assert store.champions.get(1).champion.suits == (32, 128)
