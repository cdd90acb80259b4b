"""The report of what each model ran and saved."""

import pytest

from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tests.support.server import running_server
from tiletune.core.usage import Usage

NORM, SOFTMAX = make_workload(), make_workload("softmax")
HERE, UPGRADED = make_target(), make_target(cann="8.5.1")
NAME = "[bold]qwen&co"


@pytest.fixture
def fleet(store, calendar):  # noqa: F811
    def report(model, target, *calls):
        usages = [Usage(one, count, 0, 0, target.kernel_hash, *ran) for one, count, *ran in calls]
        store.demand.add(CHIP, usages, model=model, toolchain=target.toolchain)

    store_champion(store, make_champion(NORM, time_us=15))
    store_champion(store, make_champion(NORM, make_target(cann="8.3.0"), time_us=1))
    offline = make_target(cann=None, compiler="ascendnpu-ir 1.2.0")
    for workload in (NORM, SOFTMAX):
        store_champion(store, make_champion(workload, offline, "estimate", time_us=10))
    report(
        NAME, HERE, (NORM, 1000, "measured"), (NORM.with_rows(32), 100, "measured"), (SOFTMAX, 10, "estimate")
    )
    report(NAME, UPGRADED, (NORM, 70, "default", "other_toolchain"), (NORM, 20, "stale"))
    calendar.day = -60
    report("retired", HERE, (NORM, 10**6, "measured"))
    calendar.day = 0
    store.demand.add(None, [Usage(NORM, 9, 9, 90.0)])


def test_savings_come_from_the_clients_own_target_and_estimates_stay_apart(fleet, client):
    live, unnamed, retired = client.get("/v1/models").json()["items"]
    assert (live["model"], unnamed["model"], retired["model"]) == (NAME, None, "retired")
    assert live["total"] == {
        "calls": 1200,
        "ran": {"measured": 1100, "estimate": 10, "stale": 20, "default": 70, "vendor": 0, "unknown": 0},
        "why_default": {"other_toolchain": 70},
        "earlier_calls": 0,
        "savings": {
            "measured": {"calls": 1000, "default_us": 20_000, "saved_us": 5000},
            "extrapolated": {"calls": 100, "default_us": 1000, "saved_us": 250},
            "estimated": {"calls": 10, "default_us": 200, "saved_us": 100},
        },
    }
    assert (unnamed["total"]["ran"]["unknown"], unnamed["total"]["savings"]["measured"]["calls"]) == (9, 0)
    assert (retired["total"]["savings"]["measured"]["saved_us"], retired["daily"]["calls"]) == (5e6, 0)
    assert client.get("/v1/models", params={"model": NAME, "chip": "910_9382"}).json()["total"] == 1
    assert client.get("/v1/models?offset=2").json()["items"][0]["model"] == "retired"
    assert client.get("/v1/models?modle=x").status_code == 422


@sqlite_only
def test_the_command_labels_estimates_and_shows_names_as_text(fleet, tiletune, database_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("COLUMNS", "200")
    with running_server(database_url) as server:
        shown = tiletune("models", "--url", server.url, "--model", NAME).out
        assert len(tiletune("models", "--url", server.url, "--json").json) == 3
        assert "none known" in tiletune("models", "--url", server.url, "--daily", "--model", "retired").out
        assert "has no route for this command" in tiletune("models", "--url", f"{server.url}/old").err
    for text in (
        NAME,
        "5.0 ms of 20.0 ms, measured",
        "100.0 us of 200.0 us, estimated",
        "default: other toolchain",
        "Savings are approximate",
    ):
        assert text in shown
