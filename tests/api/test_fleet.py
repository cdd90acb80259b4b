"""Real dispatchers against the real application, without the sockets between them."""

import json
from dataclasses import replace

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_config, store_champion
from tests.support.snapshots import champion, own_dispatchers, own_target  # noqa: F401
from tiletune.core.client import Client, Reply, Silence
from tiletune.runtime import Dispatcher

CALL = "rms_norm", "fp16", (64, 1024)


class Fleet:
    def __init__(self, client, monkeypatch):
        self.client, self._monkeypatch = client, monkeypatch
        self.downloads, self.dispatchers, self.replies_lost = [], [], 0

    def send(self, method, path, document=None, etag=None):
        reply = self.client.request(method, path, json=document, headers={"If-None-Match": etag or ""})
        if method == "GET" and reply.status_code == 200:
            self.downloads.append(reply.json())
        if method == "POST" and self.replies_lost:
            self.replies_lost -= 1
            raise Silence("timed out")
        return Reply(reply.status_code, reply.reason_phrase, reply.headers, reply.content)

    def start(self, cann="8.5.0", **options):
        self._monkeypatch.setattr("tiletune.runtime.table.cann_version", lambda: cann)
        self.dispatchers.append(
            Dispatcher(CHIP, "http://127.0.0.1", refresh_seconds=86400, wait=30, **options)
        )
        return self.dispatchers[-1]

    def downloads_again(self, dispatcher):
        before = len(self.downloads)
        assert dispatcher.refresh(30)
        return len(self.downloads) > before


@pytest.fixture
def fleet(client, monkeypatch, own_dispatchers):  # noqa: F811
    made = Fleet(client, monkeypatch)
    monkeypatch.setattr(Client, "send", made.send)
    yield made
    for dispatcher in made.dispatchers:
        dispatcher.close()


def retime(store, one, **times):
    [stored] = [
        found
        for found in store.timings.champions(CHIP, "msprof", one.workload)
        if found.champion.target == one.target
    ]
    assert store.timings.confirm(stored.id, replace(stored.champion, **times))


def test_a_client_on_a_newer_toolchain_warns_and_is_counted_as_it_ran(fleet, store, caplog, monkeypatch):
    monkeypatch.setenv("TILETUNE_MODEL", " Qwen3-32B ")
    store_champion(store, champion(target=own_target(cann="8.5.0")))
    dispatcher = fleet.start("8.5.1")
    assert [dispatcher.lookup(*CALL), dispatcher.lookup("rms_norm", "fp16", (63, 1024))] == [None, None]
    [warning] = [one.message for one in caplog.records if one.name == "tiletune.runtime"]
    assert "CANN 8.5.0" in warning and "CANN 8.5.1" in warning and dispatcher.problems
    assert dispatcher.flush(30)
    coverage = fleet.client.get("/v1/demand/coverage", params={"chip": CHIP}).json()
    assert (coverage["calls"], coverage["measured_calls"], [*coverage["defaults_today"]]) == (
        2,
        0,
        ["other_toolchain"],
    )
    assert 'ran="default",why="other_toolchain"} 2.0' in fleet.client.get("/metrics").text
    assert fleet.client.get("/v1/demand?untuned_for=msprof").json()["total"] == 1
    [share] = store.demand.today(CHIP, by_model=True)
    assert share.model == "Qwen3-32B" and share.client.fits(own_target(cann="8.5.1"))
    assert share.client.kernel_hash == own_target().kernel_hash

    store_champion(store, champion(target=own_target(cann="8.5.1")))
    assert dispatcher.refresh(30) and dispatcher.lookup(*CALL) and dispatcher.problems == []
    assert dispatcher.flush(30) and store.demand.coverage(CHIP).ran == {"default": 2, "measured": 1}


@sqlite_only
def test_each_outcome_reaches_the_store(fleet, store):
    store_champion(store, champion((64, 1), min_rows=64, max_rows=64))
    store_champion(store, champion((64, 2), source="estimate"))
    store_champion(store, champion((64, 3), target=own_target(cann="8.4")))
    store_champion(store, champion((64, 4), target=own_target(kernel_hash="other")))
    for dispatcher in (fleet.start(), fleet.start(allow_estimates=True, allow_stale=True)):
        for shape in ((64, 1), (8, 1), (64, 2), (64, 3), (64, 4), (64, 5)):
            dispatcher.lookup("rms_norm", "fp16", shape)
        dispatcher.reject(dispatcher.explain("rms_norm", "fp16", (64, 1)), RuntimeError("too large"))
        dispatcher.lookup("rms_norm", "fp16", (64, 1))
        assert dispatcher.flush(30)
    assert {(one.workload.width, one.why or one.ran, one.calls) for one in store.demand.today(CHIP)} == {
        *((1, word, 2) for word in ("measured", "other_rows", "failed")),
        (2, "estimate", 1),
        (3, "other_toolchain", 1),
        (3, "stale", 1),
        (4, "other_kernel", 2),
        (5, "untuned", 2),
    }


def test_a_post_whose_reply_was_lost_counts_once(fleet, store):
    dispatcher = fleet.start()
    fleet.replies_lost = 2
    for works in (False, False, True):
        dispatcher.lookup(*CALL)
        assert dispatcher.flush(30) == works
    assert store.demand.coverage(CHIP).calls == 3


@sqlite_only
def test_an_ending_client_loses_nothing_to_a_busy_and_slow_server(fleet, store, monkeypatch):
    monkeypatch.setattr("tiletune.api.intake.MAX_WAITING_ITEMS", 0)
    monkeypatch.setattr("tiletune.runtime.dispatcher._EXIT_WAIT_SECONDS", 30)
    dispatcher = fleet.start()
    dispatcher.lookup(*CALL)
    assert not dispatcher.flush(30) and "503" in dispatcher.problems[0]
    dispatcher.lookup(*CALL)
    fleet.replies_lost = 2
    dispatcher.close()
    assert store.demand.coverage(CHIP).calls == 2


@sqlite_only
def test_a_client_downloads_only_what_it_can_use_and_only_when_that_changes(fleet, store):
    own = champion(time_us=10.0, vendor_time_us=12.0)
    for one in (own, champion((128, 1024)), champion(target=own_target(kernel_hash="other"))):
        store_champion(store, one)
    dispatcher = fleet.start()
    # It hashes a kernel only once it has seen champions of other source, and then asks again.
    assert [len(one["champions"]) for one in fleet.downloads] == [3, 2]
    store_champion(store, champion((64, 8), source="estimate"))
    store_champion(store, champion(BT=2, target=own_target(cann="9")))
    store_champion(store, champion((8, 8), target=own_target(kernel_hash="other")))
    assert not fleet.downloads_again(dispatcher)
    assert fleet.start().revision == dispatcher.revision and len(fleet.downloads) == 4

    store_champion(store, replace(own, min_rows=64))
    assert fleet.downloads_again(dispatcher)
    store_champion(store, replace(own, config=make_config(16, BLOCK_N=1024), time_us=5.0))
    assert fleet.downloads_again(dispatcher) and dispatcher.lookup(*CALL)["BT"] == 16


@sqlite_only
def test_new_times_reach_a_client_and_choose_the_faster_side(fleet, store):
    own = champion(time_us=10.0, vendor_time_us=10.1)
    store_champion(store, own)
    dispatcher = fleet.start()

    def after(vendor_time_us):
        retime(store, own, vendor_time_us=vendor_time_us)
        return fleet.downloads_again(dispatcher), dispatcher.explain(*CALL).vendor_is_faster(False)

    assert [after(one) for one in (10.1, 9.9, 10.2)] == [(False, False), (True, True), (True, False)]


@sqlite_only
def test_expiry_takes_no_champion_from_a_host_that_is_never_seen(fleet, store, calendar, tiletune):  # noqa: F811
    for calendar.day, width, cann in ((-200, 1024, "8.0"), (-190, 1024, "8.5.0"), (0, 2, "8.5.0")):
        store_champion(store, champion((64 if cann == "8.0" else 4096, width), target=own_target(cann=cann)))
    store_champion(store, champion(target=own_target(cann="8.5.0", triton="3.2.1")))
    assert [tools.cann for _, tools in store.expiry.of(CHIP).toolchains] == ["8.0"]
    assert "--expired removes them" in tiletune("prune").out
    whole = json.loads(fleet.client.get("/v1/snapshot", params={"chip": CHIP}).content)
    assert whole == json.loads(tiletune("export", "--chip", CHIP, "-o", "-").out)
    assert [one["target"]["cann"] for one in whole["champions"]] == ["8.0", "8.5.0", "8.5.0", "8.5.0"]
    stale = {"chip": CHIP, "triton": "3.2.0", "cann": "9.0.0", "allow_stale": True}
    assert len(fleet.client.get("/v1/snapshot", params=stale).json()["champions"]) == 4
    assert fleet.start("8.0").explain(*CALL).match == "exact"
    assert tiletune("prune", "--expired", "--json").json["rows"]["champions"] == 1
