"""What the pages offer for a regression, and what follows when a person takes it."""

import shlex

import pytest

from tests.cli.conftest import tiletune, use_backend  # noqa: F401
from tests.dashboard.reading import add, chart, text
from tests.nightly.conftest import _contained  # noqa: F401
from tests.nightly.test_nightly import WORKLOAD, night  # noqa: F401
from tests.nightly.test_regressions import A, B, host, tuned
from tests.support.databases import sqlite_only
from tests.support.records import (
    begin_run,
    make_champion,
    make_rejected_trial,
    make_target,
    make_trial,
    store_champion,
)
from tests.support.server import running_server
from tiletune.store.champions.regressions import Slowdown

OLD, NEW = make_target(), make_target(cann="9.0.0")


@sqlite_only
def test_slowdown_rollback_accept_and_the_next_night(store, database_url, night, tiletune):  # noqa: F811
    tuned(store, host(20.0))
    tuned(store, host({A: 20.0, B: 16.0}), fresh=True)
    night(host({A: 20.0, B: 16.0}))
    slow = {A: 26.0, B: 20.8}
    assert night(host(slow), "--json").json["regressions"][0]["resolution"] is None

    with running_server(database_url) as server:

        def run(name):
            assert tiletune(*shlex.split(text(server.client.get("/regressions"), name))[1:]).status == 0

        def state():
            found = server.client.get("/v1/regressions").json()["items"]
            return [(one["resolution"], one["latest_us"], one["latest_config"]) for one in found]

        assert f"It restores {A.key} which" in text(server.client.get("/regressions"), "restores-1")
        run("roll-back-1")
        assert (store.champions.get(1).champion.config, state()) == (A, [(None, 20.8, B)])
        assert f"{A.key} is served now" in text(server.client.get("/regressions"), "no-roll-back-1")
        page = server.client.get("/champions/1")
        assert "may be from before the slowdown" in text(page)
        assert "Rolled back 20.00 op timed earlier" in text(page, "events")
        assert chart(page, "history")["data"][-1]["y"][-1] == 20.8
        run("accept-1")
        after = night(host(slow), "--json")
        assert (after.status, state()) == (0, [("accepted", 20.8, B)])
    stored = store.champions.get(1)
    assert (stored.champion.workload, stored.champion.time_us, stored.pinned) == (WORKLOAD, 26.0, True)


def slowed(store, target=OLD):
    store.regressions.open(store.champions.get(1).champion, Slowdown(10.0, OLD, 0.03, 15.0, target))


def retuned_in_vain(store):
    slowed(store)
    add(store, BT=8, time_us=14.0)


def previous_is_banned(store):
    store.runs.add_trials(begin_run(store), [make_rejected_trial(2, "wrong_output")])
    slowed(store)


def rolled_back_before(store):
    store.pins.roll_back(1)
    slowed(store)


@sqlite_only
@pytest.mark.parametrize(
    ("story", "reason"),
    [
        (retuned_in_vain, "the one that was found slow"),
        (previous_is_banned, "no other config that is still usable"),
        (rolled_back_before, "no other config that is still usable"),
        (lambda store: slowed(store, NEW), "no champion of its own"),
    ],
)
def test_no_rollback_is_offered_that_cannot_help(client, store, story, reason):
    for BT in (2, 4):
        add(store, BT=BT)
    story(store)
    page = client.get("/regressions")
    assert "tiletune rollback" not in page.text and reason in text(page, "no-roll-back-1")


def test_the_offer_gives_no_time_from_before_the_slowdown(client, store):
    add(store, BT=2)
    store_champion(store, make_champion(), [make_trial(2, 11.0, "race")])
    slowed(store)
    assert "has not been timed since" in text(client.get("/regressions"), "restores-1")
    store.runs.add_trials(begin_run(store), [make_trial(2, 16.5)])
    assert "16.50 µs after the slowdown, and so is no faster" in text(
        client.get("/regressions"), "restores-1"
    )
