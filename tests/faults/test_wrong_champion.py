"""A stored champion that starts to give wrong outputs is served by nothing."""

import pytest

from tests.support.databases import sqlite_only
from tests.support.fake_backend import FakeBackend
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_workload,
    store_champion,
)
from tiletune.core.results import Rejection
from tiletune.store.champions.bans import Banned
from tiletune.tuner.budget import Budget
from tiletune.tuner.race.decision import NoWinner
from tiletune.tuner.tune import tune

WORKLOAD = make_workload(shape=(4096, 1024))
WRONG = Rejection("wrong_output", "y, rows 4 to 7: off by 3")
FAST, SLOW = make_config(2), make_config(3)
BEST = f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=4096x1024"


def device(fault=lambda config: None, favourite=FAST, **options):
    backend = FakeBackend(
        lambda config, n: 5.0 if config == favourite else 8.0 if config == SLOW else 10.0,
        fault=fault,
        **options,
    )
    backend.name = "msprof"
    return backend


def run(store, backend, workload=WORKLOAD, **options):
    return tune(workload, backend, store, Budget(3), configs=[FAST, SLOW], **options)


def wrong_or_crashing(config):
    """No config can win, and only `SLOW` escapes a ban."""
    return Rejection("crash", "out of memory") if config == SLOW else WRONG


def snapshot_rows(client):
    return [entry["shape"][0] for entry in client.get(f"/v1/snapshot?chip={CHIP}").json()["champions"]]


def test_with_no_right_config_it_is_retired_everywhere_until_one_is_found(store, client, tiletune):
    run(store, device())
    store.pins.pin(1)
    assert (client.get(BEST).status_code, snapshot_rows(client)) == (200, [4096])

    with pytest.raises(NoWinner, match="was retired"):
        run(store, device(wrong_or_crashing))
    assert (client.get(BEST).status_code, snapshot_rows(client)) == (404, [])
    assert store.champions.best(WORKLOAD, CHIP) is None
    assert client.get("/v1/champions").json()["total"] == 0
    assert client.get("/v1/champions?retired=true").json()["items"][0]["retired"] is True
    assert "tiletune_champions{" not in client.get("/metrics").text
    for page in ("/", "/champions", "/champions.csv", "/compare"):
        reply = client.get(page)
        assert (reply.status_code, "/champions/1" in reply.text, "5.0" in reply.text) == (200, False, False)
    own_page = client.get("/champions/1").text
    assert "so it is not served" in own_page and WRONG.detail in own_page
    assert WRONG.detail in client.post("/v1/champions/1/pin").json()["detail"]
    newest = tiletune("history", "rms_norm", "--shape", "4096x1024", "--json").json[0]
    assert (newest["kind"], WRONG.detail in newest["note"]) == ("retired", True)

    run(store, device(lambda config: WRONG if config == FAST else None), fresh=True)
    assert (client.get(BEST).json()["config"], snapshot_rows(client)) == (SLOW, [4096])


@sqlite_only
def test_the_same_config_does_not_come_back_as_the_nearest_row_count(store, client):
    run(store, device())
    run(store, device(), WORKLOAD.with_rows(2048))
    run(store, device(favourite=SLOW), WORKLOAD.with_rows(16))
    assert client.get(BEST).json()["match"] == "exact"
    with pytest.raises(NoWinner):
        run(store, device(wrong_or_crashing))
    assert (client.get(BEST).status_code, snapshot_rows(client)) == (404, [16])


def test_a_wrong_output_at_a_row_count_with_no_champion_retires_the_family(store, client):
    run(store, device())
    store.pins.pin(1)
    odd = BEST.replace("4096x", "4001x")
    assert client.get(odd).json()["match"] == "nearest"
    with pytest.raises(NoWinner):
        run(store, device(lambda config: WRONG), WORKLOAD.with_rows(4001))
    assert (client.get(odd).status_code, client.get(BEST).status_code, snapshot_rows(client)) == (
        404,
        404,
        [],
    )


def test_no_pin_rollback_or_promotion_brings_a_retired_sibling_back(store, client):
    sibling = make_champion(WORKLOAD, BT=2)
    for champion in (sibling, make_champion(WORKLOAD, BT=3), make_champion(WORKLOAD.with_rows(8), BT=2)):
        store_champion(store, champion)
    elsewhere = make_champion(WORKLOAD.with_rows(1001), method="trace")
    for _ in range(2):
        store.runs.add_trials(
            begin_run(store, elsewhere), [make_rejected_trial(2, "wrong_output", "y is off")]
        )
    assert store.bans.of(WORKLOAD, make_target()) == {
        FAST: Rejection("wrong_output", "y is off (on 1001x1024)")
    }
    assert not store.bans.of(WORKLOAD, make_target(cann="9.0.0"))
    assert not store.bans.of(make_workload(shape=(4096, 512)), make_target())

    retired = store.champions.page(retired=True).items[0]
    assert "y is off" in client.post(f"/v1/champions/{retired.id}/pin").json()["detail"]
    assert "y is off" in client.post("/v1/champions/1/pin", json={"config": {"BT": 2}}).json()["detail"]
    assert "no earlier config" in client.post("/v1/champions/1/rollback").json()["detail"]
    assert not store.timings.confirm(retired.id, retired.champion)
    for champion in (sibling, retired.champion, make_champion(WORKLOAD.with_rows(7), BT=2)):
        with pytest.raises(Banned, match="y is off"):
            store_champion(store, champion)
    assert (client.get(BEST.replace("4096x", "8x")).json()["config"], snapshot_rows(client)) == (SLOW, [4096])


@sqlite_only
def test_a_crash_or_another_targets_wrong_output_retires_nothing(store):
    run(store, device())
    with pytest.raises(NoWinner, match="still served"):
        run(store, device(lambda config: Rejection("crash", "out of memory")))
    with pytest.raises(NoWinner):
        run(store, device(lambda config: WRONG, cann="9.0.0"))
    assert store.champions.best(WORKLOAD, CHIP).champion.config == FAST


@sqlite_only
def test_a_night_retires_even_a_pinned_one_and_tunes_it_after_an_upgrade(store, tiletune, use_backend):
    for rows in (4096, 2048):
        run(store, device(), WORKLOAD.with_rows(rows))
    store.pins.pin(1)
    use_backend(device(lambda config: WRONG))
    night = tiletune("nightly", "--backend", "msprof", "--trials", 3)
    assert "ValueError" not in night.out + night.err
    assert store.champions.best(WORKLOAD, CHIP) is None

    use_backend(device(cann="9.0.0"))
    assert tiletune("nightly", "--backend", "msprof", "--trials", 3).status == 0
    assert store.champions.best(WORKLOAD, CHIP).champion.target.toolchain.cann == "9.0.0"
