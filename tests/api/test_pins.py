from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_trial, store_champion

BEST = f"/v1/configs/best?op=rms_norm&chip={CHIP}&dtype=fp16&shape=64x1024"


def test_overrides_are_served_at_once_and_told_in_the_history(client, store):
    store_champion(store, make_champion(BT=2), [make_trial(16, 30.0)])
    store_champion(store, make_champion(BT=4))

    def after(action, body=None):
        reply = client.post(f"/v1/champions/1/{action}", json=body).json()
        served = client.get(BEST).json()
        assert (served["config"], served["pinned"]) == (reply["config"], reply["pinned"])
        assert client.get("/v1/champions?pinned=true").json()["total"] == reply["pinned"]
        return reply["config"]["BT"], reply["pinned"]

    assert after("pin", {"config": {"bt": "16"}, "note": "steadier <b>\0"}) == (16, True)
    assert after("unpin") == (16, False)
    assert after("rollback") == (4, True)
    assert after("rollback", {"pin": False}) == (2, False)
    events = client.get("/v1/champions/1/history").json()["items"]
    assert [(event["kind"], event["config"]["BT"], event["note"]) for event in events[:4]] == [
        ("rolled_back", 2, None),
        ("rolled_back", 4, None),
        ("unpinned", 16, None),
        ("pinned", 16, "steadier <b>\ufffd"),
    ]


@sqlite_only
def test_an_override_that_cannot_be_made_names_the_cause(client, store):
    store_champion(store)
    for path, body, status, cause in [
        ("2/pin", None, 404, "no champion 2"),
        ("1/pin", {"config": {"BT": 8}}, 422, "tiletune pin --measure"),
        ("1/pin", {"config": {"BTT": 8}}, 422, "Did you mean BT"),
        ("1/pin", {"config": {"BT": 10**30}}, 422, "too large"),
        ("1/pin", {"config": {"BT": [8]}}, 422, "config.BT"),
        ("1/pin", {"confg": {"BT": 8}}, 422, "confg"),
        ("1/unpin", {"note": "x" * 501}, 422, "at most 500"),
        ("1/rollback", {}, 422, "no earlier config"),
    ]:
        reply = client.post(f"/v1/champions/{path}", json=body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    assert client.get("/v1/champions/1/history").json()["total"] == 1
