"""REST, the store, the dispatcher and the dashboard serve the same champion."""

import random

import pytest

from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_rejected_trial,
    make_workload,
    store_champion,
)
from tests.support.snapshots import own_target
from tiletune.runtime import Dispatcher
from tiletune.store.db.queries import Window
from tiletune.store.reports import scores
from tiletune.store.reports.listing import Selection

VERSIONS = {"cann": ["8.5.0", "9.0.0"], "triton": ["3.2.0", "3.2.1"]}
OWN_HASH = own_target().kernel_hash


def change_a_champion(store, chance, run_id, step):
    """Each gets a tile height of its own, by which it is known."""
    versions = {name: chance.choice(values) for name, values in VERSIONS.items()}
    target = own_target(**versions, kernel_hash=chance.choice([OWN_HASH, OWN_HASH, "older"]))
    workload = make_workload(shape=(chance.choice([1, 4, 16, 64, 100, 400]), chance.choice([8, 8, 8, 16])))
    source = chance.choice(["estimate", "msprof" if step > 10 else "estimate"])
    champion = make_champion(workload, target, source, step, step + 0.5)
    store.champions.promote(run_id, champion)
    if step % 4 == 0:
        store.pins.pin(store.champions.find(workload, target, source).id)
    if step % 7 == 0:
        store.runs.add_trials(begin_run(store, champion), [make_rejected_trial(step, "wrong_output")])


def test_all_who_serve_agree_while_champions_change(store, client, tmp_path, monkeypatch):
    chance, run_id, chosen = random.Random(0), begin_run(store), set()
    for step in range(1, 65):
        change_a_champion(store, chance, run_id, step)
        client.app.state.indexes.expire()  # A server that is asked this often may lag a little.
        host = {name: chance.choice([*values, None, "1.0"]) for name, values in VERSIONS.items()}
        for name, version in host.items():
            monkeypatch.setattr(f"tiletune.runtime.table.{name}_version", lambda version=version: version)
        snapshot, estimates = tmp_path / "snapshot.json", chance.random() < 0.7
        snapshot.write_bytes(client.get(f"/v1/snapshot?chip={CHIP}").content)
        with Dispatcher(CHIP, snapshot=snapshot, allow_estimates=estimates, allow_stale=True) as dispatcher:
            for _ in range(4):
                shape = chance.choice([1, 2, 8, 16, 32, 80, 200, 999]), chance.choice([8, 8, 8, 16])
                named = {**host, "kernel_hash": OWN_HASH, "allow_estimates": estimates}
                found = store.champions.best(make_workload(shape=shape), CHIP, **named)
                query = {"op": "rms_norm", "dtype": "fp16", "chip": CHIP, "shape": "{}x{}".format(*shape)}
                reply = client.get("/v1/configs/best", params=query | named)
                if found is None:
                    assert (reply.status_code, dispatcher.lookup("rms_norm", "fp16", shape)) == (404, None)
                    continue
                extras = {name: vars(found)[name] for name in ("id", "pinned", "match", "stale")}
                assert reply.json() == {
                    "workload": found.champion.workload.key,
                    **found.champion.to_json(),
                    **extras,
                }
                # A dispatcher never runs another kernel source's config, which REST offers as stale.
                if found.champion.target.kernel_hash == OWN_HASH:
                    choice = dispatcher.explain("rms_norm", "fp16", shape)
                    assert (choice.config, choice.match, choice.stale) == (
                        found.champion.config,
                        found.match,
                        found.stale,
                    )
                    chosen.add(choice.config)
    assert len(chosen) > 15

    index = store.served.of(CHIP)
    counted = {one.id for scope in scores.scopes([index]) for one in scores.current(index, scope)}
    listed = store.listing.page(Selection(current_only=True), Window()).items
    assert counted == {one.id for one in listed}
    measured = [one for one in listed if one.champion.source == "msprof"]
    assert [store.champions.best(one.champion.workload, CHIP).id for one in measured] == [
        one.id for one in measured
    ]


@pytest.mark.parametrize("champion_there", [False, True])
def test_no_other_targets_champion_brings_a_config_to_where_it_is_banned(
    store, client, tmp_path, monkeypatch, champion_there
):
    old, new = own_target(cann="8.5.0"), own_target(cann="9.0.0")
    near, far = make_workload(shape=(64, 1024)), make_workload(shape=(4096, 1024))

    def served_to(cann):
        """The tile height, on which the store, REST and a dispatcher must agree."""
        found = store.champions.best(near, CHIP, cann=cann)
        query = {"op": "rms_norm", "dtype": "fp16", "chip": CHIP, "shape": "64x1024", "cann": cann}
        reply = client.get("/v1/configs/best", params=query)
        monkeypatch.setattr("tiletune.runtime.table.cann_version", lambda: cann)
        snapshot = tmp_path / "snapshot.json"
        snapshot.write_bytes(client.get(f"/v1/snapshot?chip={CHIP}").content)
        with Dispatcher(CHIP, snapshot=snapshot, allow_stale=True) as dispatcher:
            choice = dispatcher.explain("rms_norm", "fp16", (64, 1024))
        if found is None:
            assert (reply.status_code, choice.match) == (404, "default")
            assert "wrong output" in choice.reason
            return None
        assert found.champion.config == reply.json()["config"] == choice.config
        return choice.config["BT"]

    for target in (old, new)[: 1 + champion_there]:
        store_champion(store, make_champion(near, target, BT=2))
    assert served_to("9.0.0") == 2
    etag = store.served.of(CHIP).etag
    store.runs.add_trials(begin_run(store, make_champion(far, new)), [make_rejected_trial(2, "wrong_output")])
    assert store.served.of(CHIP).etag != etag
    assert [served_to(cann) for cann in ("9.0.0", "8.5.0", "9.1.0", None)] == [None, 2, 2, 2]

    store_champion(store, make_champion(near.with_rows(128), old, BT=2))
    store_champion(store, make_champion(far, old, BT=8))
    assert [served_to(cann) for cann in ("9.0.0", "8.5.0")] == [8, 2]
