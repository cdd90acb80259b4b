"""What the pages say of production stays true as champions come and go."""

import pytest

from tests.compatibility.test_migration import SECOND_POOL, restore
from tests.dashboard.reading import href, text
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tiletune.core.usage import Usage
from tiletune.store.demand import counts, savings

NORM, HERE = make_workload(), make_target()


def post(client, ran, calls=1000, model="qwen", sequence=None, **item):
    item = {**NORM.to_json(), "calls": calls, "ran": ran, "kernel_hash": HERE.kernel_hash} | item
    body = {"chip": CHIP, "model": model, "toolchain": vars(HERE.toolchain), "workloads": [item]}
    numbered = {"sender": "a", "sequence": sequence} if sequence else {}
    return client.post("/v1/demand", json=body | numbered).json()


def saved(client, period="total"):
    found = client.get("/v1/models?model=qwen").json()["items"][0][period]["savings"]
    return {basis: round(one["saved_us"]) for basis, one in found.items() if one["calls"]}


def test_a_saving_is_fixed_when_its_calls_are_reported(client, store, calendar):  # noqa: F811
    store_champion(store, make_champion(NORM, source="estimate", time_us=12))
    for _ in range(2):
        post(client, "estimate", sequence=1)
    assert saved(client) == {"estimated": 8000}
    store_champion(store, make_champion(NORM, time_us=15))
    assert saved(client) == {"estimated": 8000}
    assert "≈8.0 ms" in text(client.get("/"), "saved")
    # This client has not fetched the measured champion yet.
    post(client, "estimate")
    post(client, "measured")
    before = saved(client), saved(client, "daily")
    assert before == ({"estimated": 16_000, "measured": 5000}, {"estimated": 5545, "measured": 1733})
    store_champion(store, make_champion(NORM, BT=8, time_us=2))
    assert (saved(client), saved(client, "daily")) == before
    post(client, "measured")
    post(client, "measured", rows=[50, 82])
    assert saved(client) == {"estimated": 16_000, "measured": 23_000, "extrapolated": 18_000}
    calendar.day = 2
    assert saved(client, "daily")["estimated"] == pytest.approx(5545 / 2, abs=1)


def test_a_saving_outlives_its_demand_and_the_oldest_makes_room(client, store, calendar, monkeypatch):  # noqa: F811
    monkeypatch.setattr(counts, "MAX_WORKLOADS", 1)
    monkeypatch.setattr(savings, "MAX_SAVINGS", 2)
    store_champion(store, make_champion(NORM, time_us=15))
    for calendar.day, model in enumerate(("first", "qwen", "busy")):
        post(client, "measured", 10 ** (3 * calendar.day), model)
    assert [one["model"] for one in client.get("/v1/models").json()["items"]] == ["busy", "qwen"]
    assert saved(client) == {"measured": 5000}


@sqlite_only
@pytest.mark.parametrize("rows", [[70, 60], [31, 64], [64, 129], [0, 0], [64], ["60", 70], [60, 10**30]])
def test_rows_far_from_the_shape_are_refused(client, rows):
    (refused,) = post(client, "default", rows=rows)["refused"]
    assert "rows" in refused["reason"]


@sqlite_only
def test_the_overview_counts_the_champions_that_calls_have_now(client, store):
    post(client, "default", why="untuned", rows=[51, 90])
    store_champion(store, make_champion(NORM, min_rows=1, max_rows=80))
    page = client.get("/")
    assert "75% have a measured one now" in text(page, "coverage") and "100%" in text(page, "untuned")
    assert "called with 51 to 90 rows" in text(client.get("/calls"), "calls")


@sqlite_only
def test_a_profile_without_a_chip_is_listed_before_any_chip_is_known(client, store):
    store.demand.add_profile(None, [Usage(NORM, 9, 9, 90.0)], "digest", "a.csv", model="qwen")
    page = client.get("/models")
    assert "qwen Every chip" in text(page, "models")
    assert text(client.get(href(page, "9")), "total") == "9 calls"
    assert client.get("/v1/models").json()["items"][0]["chip"] is None


@sqlite_only
def test_untuned_demand_shrinks_with_estimates_until_the_chip_is_measured(client, store):
    others = make_workload("softmax"), make_workload("layer_norm")
    store.demand.add(CHIP, [Usage(one, 9) for one in (NORM, *others)])
    store_champion(store, make_champion(NORM, source="estimate"))
    page = client.get("/activity")
    assert "2 workloads without a champion" in text(page, "demand")
    assert "rms_norm" not in text(client.get(href(page, "See all")), "demand")
    store_champion(store, make_champion(others[0]))
    shown = text(client.get("/activity"), "demand")
    assert "2 workloads without a measured champion" in shown and "rms_norm" in shown


def test_calls_from_before_savings_were_added_up_are_named(database_url, request):
    restore(SECOND_POOL, database_url)
    client = request.getfixturevalue("client")
    (model,) = client.get("/v1/models?model=a-model").json()["items"]
    assert (model["total"]["calls"], model["total"]["earlier_calls"]) == (7, 7)
    assert "Not known for 7 calls from before the upgrade" in text(client.get("/models"), "models")
    assert all(one["rows"] == [one["shape"][0]] * 2 for one in client.get("/v1/demand").json()["items"])
