"""What a user can do with any operator, be it built in, a `tunable` or an `autotune`.

Everything goes through the command line, the REST API, the pages and the public Python API.
"""

import csv
import json

import pytest

from tests.contract.conftest import CHIP, OFFLINE, SHAPE, SUBJECTS, restore
from tests.dashboard.reading import text
from tests.support.snapshots import eventually


def exactly(config):
    """Tells 0 from False and from "0"."""
    return json.dumps(config, sort_keys=True)


def words(config):
    return [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in config.items()
    ]


def pin(server, champion, change):
    """Gives the pinned config, once the server serves it."""
    server.client.post(f"/v1/champions/{champion['id']}/pin", json={"config": change}).raise_for_status()
    wanted = champion["config"] | change
    query = {name: champion[name] for name in ("op", "dtype", "chip")} | {"shape": SHAPE}
    eventually(lambda: exactly(best(server, query)["config"]) == exactly(wanted))
    return wanted


def best(server, query):
    return (
        server.client.get("/v1/configs/best", params=query | {"allow_estimates": True})
        .raise_for_status()
        .json()
    )


def test_tuning_stores_a_champion_that_is_no_slower_than_the_default(subject, tuned, champion, server):
    result = tuned[subject.op]
    assert tuned.keys() == {one.op for one in SUBJECTS.values()}
    assert (result["dtype"], result["shape"], result["source"]) == (subject.dtype, [64, 32], "estimate")
    assert result["counts"]["measured"] > 1 and result["time_us"] <= result["default_time_us"]
    assert result["min_rows"] <= 64 <= result["max_rows"]
    assert exactly(result["config"]) == exactly(champion["config"])
    assert exactly(best(server, subject.query)["config"]) == exactly(result["config"])
    assert server.client.get("/v1/configs/best", params=subject.query).status_code == 404


def test_what_limits_the_champion_is_on_its_page(champion, server):
    shown = text(server.client.get(f"/champions/{champion['id']}").raise_for_status(), "diagnosis-champion")
    assert "bound by" in shown and "Idle cores" in shown


def test_lists_are_filtered_by_operator_and_dtype(subject, server):
    alike = {one.op for one in SUBJECTS.values() if one.dtype == subject.dtype}
    for path in ("/v1/champions", "/v1/runs"):
        for query, expected in (
            ({"op": subject.op}, {subject.op}),
            ({"dtype": subject.dtype.upper()}, alike),
            ({"op": subject.op, "dtype": "torch.float8_e5m2"}, set()),
        ):
            listed = server.client.get(path, params=query).raise_for_status().json()["items"]
            assert {one["op"] for one in listed} == expected, (path, query)
    for query in ({"dtype": subject.dtype}, {"q": subject.dtype}):
        lines = server.client.get("/champions.csv", params=query).raise_for_status().text.splitlines()
        assert {row["op"] for row in csv.DictReader(lines)} == alike
    assert subject.op in [one["name"] for one in server.client.get("/v1/operators").json()["items"]]


def test_an_unchecked_config_is_pinned_only_once_it_is_measured(subject, measured, champion):
    refusal, pinned = measured[subject.op]
    assert "--measure" in refusal and pinned["pinned"] and pinned["time_us"] > 0
    assert exactly(pinned["config"]) == exactly(champion["config"] | subject.change)


@pytest.mark.parametrize("through", ["database", "server"])
def test_a_config_is_pinned_and_rolled_back(through, subject, champion, change, tiletune, server):
    # Through the server, from a host that has never seen the user's code.
    url, on = (("--url", server.url), "laptop") if through == "server" else ((), "tuner")
    pinned = tiletune("pin", *subject.named, *subject.flags, *url, on=on)
    assert pinned["pinned"] and exactly(pinned["config"]) == exactly(champion["config"] | change)
    back = tiletune("rollback", *subject.named, "--no-pin", *url, on=on)
    assert not back["pinned"] and exactly(back["config"]) == exactly(champion["config"])
    events = server.client.get(f"/v1/champions/{champion['id']}/history").json()["items"]
    assert exactly([one["config"] for one in events[:2]]) == exactly([back["config"], pinned["config"]])


def test_the_champion_is_pinned_as_it_is_but_not_with_a_key_that_it_lacks(
    subject, champion, tiletune, server
):
    assert "nonsense" in tiletune(
        "pin", *subject.named, "--config", "nonsense=1", "--url", server.url, status=2
    )
    pinned = tiletune("pin", *subject.named, "--url", server.url)
    assert pinned["pinned"] and exactly(pinned["config"]) == exactly(champion["config"])
    assert [one["op"] for one in server.client.get("/v1/champions?pinned=true").json()["items"]] == [
        subject.op
    ]


def test_a_model_runs_the_champion_follows_a_pin_and_reports_its_calls(
    subject, champion, change, model, server
):
    def calls():
        assert model("flush")
        items = server.client.get("/v1/demand", params={"op": subject.op, "chip": CHIP}).json()["items"]
        assert {one["dtype"] for one in items} <= {subject.dtype}
        return sum(one["calls"] for one in items)

    before = calls()
    assert model("call", subject.op) == {"op": subject.op, "match": "exact", "config": champion["config"]}
    pinned = pin(server, champion, change)
    assert model("refresh")
    assert exactly(model("call", subject.op)["config"]) == exactly(pinned)
    assert calls() == before + 2


def test_a_frozen_model_switches_when_it_warms_up(subject, champion, change, model, server):
    model("call", subject.op)
    model("freeze")
    pinned = pin(server, champion, change)
    assert model("refresh") and model("call", subject.op)["config"] == champion["config"]
    assert set(model("warmup")) == {subject.op}
    assert exactly(model("call", subject.op)["config"]) == exactly(pinned)


def test_an_exported_file_serves_a_model(subject, champion, change, model, server, tiletune, tmp_path):
    pinned, file = pin(server, champion, change), tmp_path / "champions.json"
    tiletune("export", "--chip", CHIP, "-o", file)
    exported = json.loads(file.read_text())
    assert exported == server.client.get("/v1/snapshot", params={"chip": CHIP}).json()
    assert exactly([one["config"] for one in exported["champions"] if one["op"] == subject.op]) == exactly(
        [pinned]
    )
    model("use", {"snapshot": str(file)})
    assert subject.op in model("warmup")
    assert exactly(model("call", subject.op)["config"]) == exactly(pinned)


def test_the_pages_show_the_champion(subject, champion, change, server):
    pinned = pin(server, champion, change)

    def page(path, **query):
        return text(server.client.get(path, params=query).raise_for_status())

    own = page(f"/champions/{champion['id']}")
    assert all(word in own for word in (subject.op, subject.dtype, *words(pinned)))
    for shown in (
        page("/champions", **{"op": subject.op, "dtype": subject.dtype}),
        page(f"/operators/{subject.op}"),
    ):
        assert subject.op in shown and subject.dtype in shown and "None" not in shown
        assert str(pinned.get("variant", "")) in shown
    assert subject.op in page("/operators")
    for path in ("/", "/compare", "/activity", "/models", "/demand"):
        page(path)


@pytest.fixture(scope="module")
def night(tiletune, server):
    """The steps of a night on a host that has only the user's module, and the champions after it.

    Each champion is pinned at its default meanwhile.
    """
    before = server.client.get("/v1/champions").json()["items"]
    for one in before:
        pin(server, one, one["default_config"])
    try:
        report = tiletune("nightly", *OFFLINE, "--plugin", "model", on="worker")
        assert (report["problems"], report["left_out"]) == ([], [])
        return [server.client.get(path).json()["items"] for path in ("/v1/nightly/1/steps", "/v1/champions")]
    finally:
        for one in before:
            restore(server, one)


def test_a_night_times_the_champion_again_and_keeps_its_pin(subject, night, server):
    [step], [champion] = ([one for one in items if one["op"] == subject.op] for items in night)
    assert (step["reason"], step["status"]) == ("retime", "done")
    assert step["result"]["time_us"] == pytest.approx(champion["default_time_us"])
    assert champion["pinned"] and exactly(champion["config"]) == exactly(champion["default_config"])
    assert subject.op in text(server.client.get("/nightly/1").raise_for_status())
