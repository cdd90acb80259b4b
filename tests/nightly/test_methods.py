"""Nights that time by `op`, by `trace`, or by both in turn. `trace` reads twice as long here."""

import pytest

from tests.nightly.test_nightly import champion, done, night, slowed  # noqa: F401
from tests.support.databases import sqlite_only
from tiletune.store.champions.regressions import SUPERSEDED_AFTER, Slowdown

pytestmark = pytest.mark.usefixtures("champion")


@pytest.fixture
def by(night):  # noqa: F811
    def run(method, factor=1.0, *flags):
        backend = slowed(factor * {"op": 1, "trace": 2}[method])
        backend.method = method
        return night(backend, *(flags or ["--json"]))

    return run


def states(report):
    return {one["method"]: (one["latest_us"], one["resolution"]) for one in report.json["regressions"]}


@sqlite_only
def test_a_change_of_method_replaces_the_times_and_starts_a_baseline(by, store):
    report = by("trace")
    assert (report.status, report.json["methods"], states(report)) == (0, ["trace"], {})
    served = store.champions.get(1).champion
    assert (served.method, served.time_us, served.default_time_us) == ("trace", 20, 20)
    assert store.nightly_steps.page(1).items[0].result == {
        "time_us": 20,
        "baseline_us": None,
        "method": "trace",
    }
    assert "| 20.00 us (msprof) | 24.00 us (msprof) | 24.00 us (msprof) | none | open | trace |" in (
        by("trace", 1.2, "--backend", "msprof").out
    )


def test_hosts_that_take_turns_find_and_close_each_methods_own(by, client):
    by("trace")
    assert states(by("op", 1.2)) == {"op": (12, None)}
    assert states(by("trace", 1.2)) == {"op": (12, None), "trace": (24, None)}
    # This is under the baseline of `trace`, which says nothing.
    assert states(by("op")) == {"op": (10, "recovered"), "trace": (24, None)}
    assert [one["id"] for one in client.get("/v1/regressions?method=trace").json()["items"]] == [2]
    assert states(by("trace")) == {"trace": (20, "recovered")}


@sqlite_only
def test_a_regression_that_no_host_can_judge_is_superseded_and_found_again(by, store):
    assert states(by("op", 1.2)) == {"op": (12, None)}
    for _ in range(SUPERSEDED_AFTER - 1):
        report = by("trace", 0.25)
        assert (report.status, done(report.json), states(report)) == (3, {"retime": 1}, {"op": (12, None)})
    report = by("trace", 0.25)
    assert (report.status, states(report)) == (0, {"op": (12, "superseded")})
    assert states(by("op", 1.2)) == {"op": (12, None)}


@sqlite_only
def test_a_tuning_by_the_other_method_is_a_regressions_one_tuning(by, store):
    stored = store.champions.get(1)
    target = stored.champion.target
    found = store.regressions.open(stored.champion, Slowdown(10, target, 0.05, 12, target))
    first, second = by("trace", 0.25), by("trace", 0.25)
    assert (done(first.json), done(second.json)) == ({"retime": 1, "regression": 1}, {"retime": 1})
    assert (states(second), found.method) == ({"op": (12, None)}, "op")
