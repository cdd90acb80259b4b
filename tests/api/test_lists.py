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
from tiletune.core.catalogue import specs
from tiletune.core.workload import Workload


def test_champions_and_runs_are_filtered_and_paged(client, store):
    plugin = Workload("their_norm", "bf16", 8, 96, (("mode", "fast"),))
    for champion in (
        make_champion(),
        make_champion(make_workload("softmax", shape=(2, 151936)), source="estimate"),
        make_champion(target=make_target("Ascend910B4", "3.2.1", "9.0.0", kernel_hash="other")),
        make_champion(plugin),
    ):
        store_champion(store, champion)
    for query, ids in {
        "": [1, 2, 3, 4],
        "op=RMS_norm": [1, 3],
        "op=their_norm": [4],
        "op=rms_norm&chip=910b4": [3],
        "dtype=bfloat16": [4],
        "dtype=int8": [],
        "shape=2X151936": [2],
        "source=estimate": [2],
        "cann=9.0.0&triton=3.2.1&kernel_hash=other": [3],
        f"workload={plugin.key}": [4],
        "op=%25": [],
    }.items():
        for path, order in (("/v1/champions", ids), ("/v1/runs", ids[::-1])):
            reply = client.get(f"{path}?{query}").json()
            assert ([item["id"] for item in reply["items"]], reply["total"]) == (order, len(ids)), query

    page = client.get("/v1/champions?limit=2&offset=3").json()
    assert (page["total"], page["limit"], page["offset"]) == (4, 2, 3)
    assert page["items"] == [client.get("/v1/champions/4").json()]
    assert page["items"][0]["attrs"] == {"mode": "fast"}
    assert client.get("/v1/champions?limit=1001").status_code == 422


def test_history_shows_each_event_with_its_evidence(client, store):
    for BT, time_us in ((4, 10), (4, 11), (8, 9)):
        store_champion(store, make_champion(BT=BT, time_us=time_us))
    events = client.get("/v1/champions/1/history").json()["items"]
    assert [
        (event["kind"], event["run_id"], event["config"]["BT"], event["time_us"]) for event in events
    ] == [
        ("promoted", 3, 8, 9),
        ("confirmed", 2, 4, 11),
        ("promoted", 1, 4, 10),
    ]
    newest = events[0]
    assert (newest["source"], newest["verdict"]["ub_bytes"]) == ("msprof", 65536)
    assert newest["samples_us"]["default"] == [19.5, 20, 20.5]
    assert newest["created_at"].endswith("Z")


def test_a_run_lists_its_trials_with_samples_or_reasons(client, store):
    store_champion(
        store, make_champion(source="estimate"), [make_trial(), make_rejected_trial(detail="<b>\0")]
    )
    begin_run(store)
    run = client.get("/v1/runs/1").json()
    assert (run["versions"], run["trial_count"], run["counts"]["measured"]) == (
        {"triton-ascend": "3.2.0"},
        2,
        1,
    )
    assert client.get("/v1/runs?status=finished").json()["items"] == [run]

    timed, rejected = client.get("/v1/runs/1/trials").json()["items"]
    assert (timed["source"], timed["time_us"], timed["samples_us"]) == ("estimate", 10, [9.9, 10, 10.2])
    assert (rejected["time_us"], rejected["rejection"]) == (
        None,
        {"cause": "ub_overflow", "detail": "<b>\ufffd"},
    )
    for query, items in {
        "cause=ub_overflow": [rejected],
        "rejected=false": [timed],
        "phase=race": [],
    }.items():
        assert client.get(f"/v1/runs/1/trials?{query}").json()["items"] == items


@sqlite_only
def test_what_does_not_exist_is_not_found(client):
    for path in ("champions/7", "champions/7/history", "runs/7", "runs/7/trials"):
        reply = client.get(f"/v1/{path}")
        assert (reply.status_code, reply.json()["detail"][-2:]) == (404, " 7")


@sqlite_only
def test_the_catalogue_lists_operators_with_their_attributes(client):
    operators = {item["name"]: item for item in client.get("/v1/operators").json()["items"]}
    assert list(operators) == [spec.name for spec in specs()]
    gate = next(item for item in operators["layer_norm_fwd_1pass"]["attributes"] if item["name"] == "gate")
    assert (gate["default"], gate["choices"]) == ("none", ["none", "before_norm", "after_norm"])


def test_every_time_names_its_method(client, store):
    store_champion(store, make_champion(method="trace"), [make_trial()])
    store_champion(store, make_champion(make_workload(shape=(8, 8))))
    store_champion(store, make_champion(source="estimate"))

    def methods(path, key="items"):
        return [one["method"] for one in client.get(f"/v1/{path}").json()[key]]

    assert methods("champions") == methods("runs")[::-1] == ["trace", "op", None]
    assert methods(f"snapshot?chip={CHIP}", "champions") == ["trace", "op", None]
    for path in ("champions?method=trace", "runs?method=trace", "runs/1/trials", "champions/1/history"):
        assert methods(path) == ["trace"]
    best = client.get(f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=64x1024")
    assert best.json()["method"] == "trace"
    assert client.get("/v1/champions?method=guess").status_code == 422
