"""Demand is tuned until the row counts that were called are served, and then no more."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.dashboard.reading import text
from tests.launchers.conftest import _own_operators, _own_records, user  # noqa: F401
from tests.nightly.test_nightly import device, done, night  # noqa: F401
from tests.nightly.test_plan import fail, norm, tuned
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP
from tests.support.server import running_server
from tiletune.core.results import Rejection
from tiletune.core.usage import Usage
from tiletune.launchers import decorated
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key
from tiletune.nightly.plan import make_plan
from tiletune.operators.protocol import tunable_of
from tiletune.runtime import Dispatcher
from tiletune.runtime.demand import bucket
from tiletune.store.demand.gaps import _without

TRACING = device(method="trace")


def call(store, first, last=None):
    """As a client reports every row count from `first` to `last`."""
    called = [norm(64, rows) for rows in range(first, (last or first) + 1)]
    store.demand.add(CHIP, [Usage(bucket(one), 100, rows=(one.rows, one.rows)) for one in called])


def planned(store, host=TRACING):
    tasks = (task for task in make_plan(host, store) if task.reason != "retime")
    return [sorted(one.rows for one in task.workloads) for task in tasks]


def with_the_default_best_at(rows, **options):
    """A device on which other configs take half the default's time, except at these rows."""
    backend = device(**options)

    def timed(real):
        def read(workload, *arguments):
            default = tunable_of(workload.op).default(workload, backend.chip)
            other_us = 30.0 if workload.rows in rows else 5.0
            backend.estimator = lambda config: 10.0 if config == default else other_us
            backend.timer = lambda config, _: backend.estimator(config)
            return real(workload, *arguments)

        return read

    backend.measure, backend.estimate = timed(backend.measure), timed(backend.estimate)
    return backend


def test_what_is_tuned_is_what_was_called_and_is_not_served(store):
    call(store, 5000)
    assert planned(store) == [[5000]]
    tuned(store, norm(64, 4096), min_rows=2048, max_rows=4096)
    assert planned(store) == [[5000]]
    assert [(one.rows, one.champion) for one in store.demand.untuned(CHIP, "msprof")] == [
        ((5000, 5000), None)
    ]
    call(store, 3000)
    assert planned(store) == [[4096, 5000]]
    (item,) = store.demand.untuned(CHIP, "msprof")
    assert (item.rows, item.champion, item.served) == ((3000, 5000), "measured", 1097 / 2001)
    store.pins.pin(1)
    assert planned(store) == [[4097, 5000]]
    tuned(store, norm(64, 5000), min_rows=4097, max_rows=5040)
    assert planned(store) == store.demand.untuned(CHIP, "msprof") == []


@sqlite_only
def test_every_row_count_of_a_prefill_is_one_range(store):
    call(store, 20, 700)
    assert planned(store) == [[20, 32, 64, 128, 256, 512, 700]]


@sqlite_only
def test_a_champion_carries_the_calls_that_it_serves_outside_their_bucket(store):
    call(store, 5000)
    tuned(store, norm(64, 5000), min_rows=4900, max_rows=5040)
    (task,) = make_plan(TRACING, store)
    assert task.reason == "retime" and "35 calls a day" in task.detail


def test_rows_where_the_default_won_are_not_searched_again(store, night, client):  # noqa: F811
    call(store, 3000, 5500)
    backend = with_the_default_best_at(range(3800, 4000), method="trace")
    assert done(night(backend, "--json").json) == {"demand": 1}
    (item,) = client.get("/v1/demand").json()["items"]
    assert (item["rows"], item["tuned"]) == ([3000, 5500], "measured") and 0.5 < item["served"] < 1
    assert "tuning kept the default at the others" in text(client.get("/demand"), "demand")
    assert planned(store) == store.demand.untuned(CHIP, "msprof") == []
    assert planned(store, device(method="trace", cann="9.0.0"))


@sqlite_only
def test_it_also_ends_where_no_step_has_time_for_two_row_counts(store, night):  # noqa: F811
    call(store, 3000, 5500)
    backend = with_the_default_best_at(range(3400, 5000), method="op")
    for _ in range(6):
        if steps := planned(store, backend):
            assert max(map(len, steps)) == 1
            night(backend)
    assert planned(store, backend) == store.demand.untuned(CHIP, "msprof") == []


@sqlite_only
def test_a_row_count_that_fails_twice_rests_for_a_week(store, night, tiletune, calendar):  # noqa: F811
    call(store, 5000)
    broken = device(lambda config, n: Rejection("launch_error", "no"), method="trace")
    assert [night(broken).status for _ in range(3)] == [1, 1, 0]
    assert "failed twice in the last week: 1" in tiletune("tune", "--demand", "--dry-run").err
    assert planned(store, device(method="trace", cann="9.0.0")) == [[5000]]
    calendar.day = 8
    assert planned(store) == [[5000]]


@sqlite_only
def test_a_call_that_cannot_be_made_rests_too(store):
    call(store, 5000)
    for expected in ([[5000]], []):
        fail(store, norm(64, 5000), "skipped")
        assert planned(store) == expected
    for _ in range(6):
        fail(store, norm(128), "done")
    assert planned(store) == [[5000]]


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 9)), max_size=5), st.integers(1, 4))
def test_holes_are_exactly_the_rows_that_nothing_covers(covered, step):
    ranges = [(first, first + length) for first, length in covered]
    holes = _without((12, 48), ranges, step)
    left = [rows for rows in range(12, 49, step) if not any(low <= rows <= high for low, high in ranges)]
    assert [rows for first, last in holes for rows in range(first, last + 1, step)] == left


@pytest.mark.slow
@sqlite_only
@pytest.mark.parametrize("command", ["nightly", "tune"])
def test_a_models_calls_are_served_after_one_tuning(
    command,
    user,  # noqa: F811
    tiletune,
    database_url,
    tmp_path,
    monkeypatch,
):
    """With the real compiler and server: a decorated function by night, and a built-in by command."""
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    flags = "--backend", "offline", "--chip", CHIP, "--trials", 3, "--json"
    function, calls = decorated.functions["in_place_norm"], {}
    for rows in (260, 350) if command == "nightly" else ():
        arguments = function.bind((torch.ones(rows, 32), torch.ones(32)), {})
        calls[Key(function, arguments).workload] = describe(function, arguments).call
    workloads = list(calls) or [norm(64, rows) for rows in (2900, 5700)]
    with running_server(database_url) as server, Dispatcher(CHIP, server.url, allow_estimates=True) as model:
        for workload in workloads:
            if calls:
                model.describe(workload, calls[workload])
            assert model.choose(workload).champion is None
        assert model.flush()
        if command == "nightly":
            assert done(tiletune("nightly", *flags).json) == {"demand": 1}
            steps = tiletune("nightly", *flags, "--dry-run").json["steps"]
            assert {step["reason"] for step in steps} == {"retime"}
        else:
            assert tiletune("tune", "--demand", *flags).status == 0
            assert "is left to tune" in tiletune("tune", "--demand", *flags).err
        assert model.refresh()
        assert [model.choose(workload).match for workload in workloads] == ["exact", "exact"]
