"""Seeing bans and lifting them, by REST and by the command."""

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)

BEST = {"op": "rms_norm", "chip": CHIP, "dtype": "fp16", "shape": "64x1024"}
ELSEWHERE = make_champion(make_workload(shape=(257, 1024)))


@pytest.fixture
def banned(store):
    """Champion 1 was right at its own row count, and wrong at another."""
    store_champion(store, make_champion(BT=4), [make_trial(4), make_trial(4, phase="race")])
    store.runs.add_trials(begin_run(store, ELSEWHERE), [make_rejected_trial(4, "wrong_output", "off by 3")])


def test_a_lifted_ban_serves_nothing_until_a_tuning_checks_it(client, store, banned):
    [ban] = client.get("/v1/bans", params={"chip": CHIP, "op": "rms_norm"}).json()["items"]
    assert (ban["config"]["BT"], ban["detail"], ban["lifted_at"]) == (4, "off by 3 (on 257x1024)", None)
    assert client.get("/v1/bans", params={"op": "softmax"}).json()["total"] == 0
    subject = ELSEWHERE.workload, make_target(), "msprof", "op"
    assert len(store.runs.search_trials(*subject)) == 1

    lifted = client.post("/v1/bans/1/lift", json={"note": "a faulty card"}).json()
    assert lifted["lifted_at"] and client.post("/v1/bans/1/lift").json() == lifted
    assert [client.get("/v1/bans", params={"lifted": it}).json()["total"] for it in (False, True)] == [0, 1]
    events = client.get("/v1/champions/1/history").json()["items"]
    assert [one["kind"] for one in events] == ["unbanned", "retired", "promoted"]
    assert events[0]["note"].endswith("was lifted: a faulty card")
    assert store.runs.search_trials(*subject) == []

    assert "has not been checked since" in client.post("/v1/champions/1/pin").json()["detail"]
    assert client.get("/v1/configs/best", params=BEST).status_code == 404
    store_champion(store, make_champion(BT=4))
    assert store.champions.best(make_workload(), CHIP).champion.config["BT"] == 4
    assert client.post("/v1/bans/2/lift").status_code == 404


def test_a_rollback_skips_the_config_and_a_new_wrong_output_bans_it_again(client, store, banned):
    store_champion(store, make_champion(BT=8))
    store.bans.lift(1)
    assert "no earlier config" in client.post("/v1/champions/1/rollback").json()["detail"]
    assert store.champions.best(make_workload(), CHIP).champion.config["BT"] == 8
    store.runs.add_trials(begin_run(store), [make_rejected_trial(4, "wrong_output")])
    assert [one["id"] for one in client.get("/v1/bans").json()["items"]] == [2]


def test_snapshots_stop_naming_the_ban(store, banned):
    store_champion(store, make_champion(target=make_target(cann="9.0.0"), BT=4))
    assert b"banned_on" in store.served.of(CHIP).snapshot()
    store.bans.lift(1)
    assert b"banned_on" not in store.served.of(CHIP).snapshot()


@sqlite_only
def test_the_command_lists_and_lifts(tiletune, banned, database_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("TILETUNE_DATABASE_URL", database_url)
    assert "off by 3" in tiletune("bans", "--chip", CHIP).out
    assert (
        tiletune("bans", "--lift", 1, "--note", "a faulty card", "--json").json[0]["note"] == "a faulty card"
    )
    assert (tiletune("bans", "--json").json, len(tiletune("bans", "--lifted", "--json").json)) == ([], 1)
    assert [tiletune("bans", *flags).status for flags in (("--lift", 2), ("--note", "why"))] == [2, 2]
