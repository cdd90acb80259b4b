import asyncio
import sys
import threading

import httpx

from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_config, make_workload, store_champion
from tiletune.api import intake
from tiletune.core.usage import Post, Usage
from tiletune.core.workload import Workload

ITEM = {"op": "rms_norm", "dtype": "fp16", "shape": [64, 1024], "attrs": {}}


def post(client, *workloads, **more):
    return client.post("/v1/demand", json={"chip": CHIP, "workloads": workloads, **more})


def test_posts_add_up_under_the_canonical_key_and_are_listed(client, store):
    respelt = {"op": "RMS-norm", "dtype": "half", "shape": "64x1024", "attrs": {"param_dtype": "float16"}}
    failure = {**ITEM, "config": dict(make_config()), "reason": "<b>ub overflow</b>"}
    first = post(client, {**ITEM, "calls": 5}, {**ITEM, "op": "softmax", "calls": 1}, failures=[failure])
    assert (first.status_code, first.json()) == (200, {"accepted": 3, "refused": []})
    post(client, {**respelt, "calls": 2}, chip="910_9382")
    store_champion(store, make_champion(make_workload()))

    page = client.get("/v1/demand", params={"chip": CHIP, "limit": 1}).json()
    expected = {**ITEM, "chip": CHIP, "calls": 7, "champion": "measured", "cost_basis": "bytes"}
    assert (page["total"], len(page["items"])) == (2, 1)
    assert expected.items() <= page["items"][0].items()
    for query in ("untuned_for=msprof", "op=Softmax", "offset=1"):
        assert [item["op"] for item in client.get(f"/v1/demand?{query}").json()["items"]] == ["softmax"]
    coverage = client.get("/v1/demand/coverage", params={"chip": CHIP}).json()
    assert {"chip": CHIP, "calls": 8, "measured_calls": 7, "estimated_calls": 0}.items() <= coverage.items()
    assert coverage["ran"] == {"measured": 7, "unknown": 1}
    [reported] = client.get("/v1/demand/failures").json()["items"]
    assert {**failure, "reports": 1}.items() <= reported.items()


def test_a_bad_item_is_named_and_does_not_cost_the_rest(client):
    good = {**ITEM, "calls": 10**40}
    bad = [
        ({**good, "op": "this"}, "unknown operator 'this'"),
        ({**good, "dtype": "fp64"}, "unknown dtype"),
        ({**good, "shape": [0, 8]}, "rows must be"),
        ({**good, "shape": [1, 2, 3]}, "'shape'"),
        ({**good, "attrs": {"gate": "none"}}, "attribute 'gate'"),
        ({**good, "attrs": {"param_dtype": [1]}}, "'attrs'"),
        ({**good, "attributes": {}}, "'attributes'"),
        ({**good, "calls": -1}, "'calls'"),
        ({**good, "calls": True}, "'calls'"),
        (None, "JSON object"),
    ]
    failures = [
        {**ITEM, "config": {"BT": 2**70}, "reason": ""},
        {**ITEM, "config": {"\0": "\0"}, "reason": "\0"},
    ]
    reply = post(client, good, *(item for item, _ in bad), failures=failures).json()
    assert reply["accepted"] == 2
    *workloads, failure = reply["refused"]
    for index, (refusal, (_, cause)) in enumerate(zip(workloads, bad, strict=True), 1):
        assert (refusal["field"], refusal["index"]) == ("workloads", index)
        assert cause in refusal["reason"]
    assert (failure["field"], failure["index"]) == ("failures", 0)
    assert [item["calls"] for item in client.get("/v1/demand").json()["items"]] == [10**14]
    assert client.get("/v1/demand/failures").json()["total"] == 1
    assert "this" not in sys.modules


@sqlite_only
def test_a_bad_post_stores_nothing(client):
    good = {**ITEM, "calls": 1}
    for reply, cause in [
        (post(client, good, chip="910B"), "family"),
        (post(client, *[good] * 1001), "at most 1000"),
        (post(client, good, failures=[{}] * 1001), "at most 1000"),
        (post(client, good, failure=[]), "'failure'"),
    ]:
        assert reply.status_code == 422
        assert cause in reply.json()["detail"]
    assert client.get("/v1/demand").json()["total"] == 0


@sqlite_only
def test_the_reply_names_what_there_was_no_room_for(client, monkeypatch):
    monkeypatch.setattr("tiletune.store.demand.counts.MAX_WORKLOADS", 1)
    reply = post(client, {**ITEM, "calls": 100}, {**ITEM, "op": "softmax", "calls": 1}).json()
    assert (reply["accepted"], [refusal["index"] for refusal in reply["refused"]]) == (1, [1])
    assert "limit" in reply["refused"][0]["reason"]


@sqlite_only
def test_a_repeated_post_counts_once(client):
    item = {**ITEM, "calls": 5, "ran": "default", "why": "a_later_reason"}
    replies = [post(client, item, sender="a", sequence=number).json() for number in (1, 1, 2)]
    assert [reply.get("repeated") for reply in replies] == [None, True, None]
    assert post(client, item, sender="a").status_code == post(client, item, model="a\nb").status_code == 422
    assert f'tiletune_demand_calls{{chip="{CHIP}",ran="default",why=""}} 10.0' in client.get("/metrics").text


def test_a_decorated_function_is_taken_as_data(client, store):
    mine = {**ITEM, "op": "my_norm", "attrs": {"gated": True}}
    call = {"any_rows": True, "arguments": {"word": "\0é"}}
    items = [{**mine, "call": call}, mine, {**ITEM, "call": call}, {**mine, "call": {"a": "x" * 20_000}}]
    failure = {**mine, "config": {"BT": 4}, "reason": "no"}
    reply = post(client, *({**item, "calls": 1} for item in items), failures=[failure]).json()
    causes = ["unknown operator", "needs another name", "more than 16384 bytes"]
    assert all(cause in one["reason"] for cause, one in zip(causes, reply["refused"], strict=True))
    assert [one.call for one in store.calls.of_width("my_norm", 1024)] == [call | {"posted": True}]
    assert post(client, failures=[failure]).json()["accepted"] == 1
    assert client.get("/v1/demand/failures").json()["items"][0]["reports"] == 2
    assert client.get("/v1/operators").json()["items"][-1]["name"] == "my_norm"
    for op, status in (("my_norm", 404), ("my_nrom", 422)):
        asked = {"chip": CHIP, "op": op, "dtype": "fp16", "shape": "64x1024"}
        assert client.get("/v1/configs/best", params=asked).status_code == status


def test_a_damaged_description_costs_only_its_own_item(client, store):
    damaged = {**ITEM, "op": "my_norm", "calls": 1, "call": {"arguments": {"x": [1]}, "any_rows": False}}
    reply = post(client, damaged, {**ITEM, "calls": 5}).json()
    assert reply["accepted"] == 1 and "'x' holds a value of no known kind" in reply["refused"][0]["reason"]
    assert ([one.calls for one in store.demand.page(CHIP).items], store.calls.operators()) == ([5], [])


@sqlite_only
def test_posts_share_transactions_and_a_full_queue_turns_them_away(client, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING_ITEMS", 6)
    demand, batches, writing, go = client.app.state.store.demand, [], threading.Event(), threading.Event()
    add_posts = demand.add_posts

    def slowly(posts):
        batches.append(len(posts))
        writing.set()
        go.wait(30)
        return add_posts(posts)

    monkeypatch.setattr(demand, "add_posts", slowly)

    async def fleet():
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(transport=transport, base_url=str(client.base_url)) as http:
            first = asyncio.create_task(post(http, {**ITEM, "calls": 1}))
            await asyncio.to_thread(writing.wait, 30)
            others = [asyncio.create_task(post(http, {**ITEM, "calls": 10})) for _ in range(4)]
            [shed], _ = await asyncio.wait(others, return_when=asyncio.FIRST_COMPLETED)
            assert (await http.get("/healthz")).status_code == 200
            go.set()
            return shed.result(), await asyncio.gather(first, *others)

    shed, replies = asyncio.run(fleet())
    assert (shed.status_code, shed.headers["Retry-After"]) == (503, "5")
    assert (batches, [reply.status_code for reply in replies].count(200)) == ([1, 3], 4)
    assert client.get("/v1/demand").json()["items"][0]["calls"] == 31


@sqlite_only
def test_a_busy_server_makes_room_for_last_posts_while_memory_lasts(client, monkeypatch):
    monkeypatch.setattr(intake, "MAX_WAITING_ITEMS", 0)
    monkeypatch.setattr(intake, "MAX_LAST_BYTES", 200)
    item = {**ITEM, "calls": 1}
    assert post(client, item).status_code == post(client, *[item] * 3, last=True).status_code == 503
    assert [post(client, item, last=True).status_code for _ in range(3)] == [200] * 3
    assert client.get("/v1/demand").json()["items"][0]["calls"] == 3


def test_posts_are_turned_away_while_a_crowd_of_them_delays_the_polls(store, monkeypatch):
    monkeypatch.setattr(intake, "MAX_LAG_SECONDS", -1)

    async def admitted_behind(posts):
        taking = intake.Intake(store.demand)
        waiting = asyncio.gather(*(taking.add(Post(CHIP, [])) for _ in range(posts)))
        [refusal] = await asyncio.gather(taking.admit(), return_exceptions=True)
        await waiting
        return refusal is None

    assert [asyncio.run(admitted_behind(posts)) for posts in (2, 40)] == [True, False]


def test_demand_says_which_argument_differs_from_a_tuned_call(client, store):
    def workload(cap):
        return Workload.named("capped", "fp16", (8, 64), {"cap": cap, "weight": "fp16:n"})

    store_champion(store, make_champion(workload("0.5")))
    store.demand.add(CHIP, [Usage(workload(f"0.{tenth}"), tenth) for tenth in (5, 7)])
    notes = {one["attrs"]["cap"]: one["note"] for one in client.get("/v1/demand").json()["items"]}
    assert notes == {"0.5": None, "0.7": "it differs from a tuned call in cap (0.7, not 0.5)"}
    assert notes["0.7"] in client.get("/demand").text
    store.demand.add(CHIP, [Usage(workload(step), 1, ran="default", why="untuned") for step in range(9)])
    assert "cap takes many values" in client.get("/v1/demand").json()["items"][-1]["note"]
    assert "cap takes many values" in client.get("/calls").text
