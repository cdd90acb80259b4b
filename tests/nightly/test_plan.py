"""The order of a night, as production and time change."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.nightly.test_nightly import device, night  # noqa: F401
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.orders import ENVIRONMENT, consumer, postgres_only
from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.core.row_ranges import cautious_range
from tiletune.core.usage import Usage
from tiletune.jobs.queue import Queue
from tiletune.nightly.plan import make_plan
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import AttemptResult, Task

OLD, NEW = device(), device(cann="8.5.1")
LIMITS = Limits(7200, 900, 30)


def norm(width, rows=64):
    return make_workload(shape=(rows, width))


def tuned(store, workload, host=OLD, **fields):
    one = make_champion(workload, host.target(workload.op), **fields)
    first, last = cautious_range(workload.rows, one.time_us, one.default_time_us)
    store_champion(store, replace(one, **{"min_rows": first, "max_rows": last} | fields))


def call(store, workload, calls, host=OLD, ran="default"):
    usage = Usage(workload, calls, kernel_hash=host.target(workload.op).kernel_hash, ran=ran)
    store.demand.add(CHIP, [usage], toolchain=host.toolchain)


def plan(store, host=OLD, suite=()):
    return [(task.reason, task.workload.width) for task in make_plan(host, store, suite)]


def test_a_new_model_goes_first_and_a_retired_one_is_not_tuned_again(store, calendar):  # noqa: F811
    calendar.day = -3
    for width, calls in ((128, 10**12), (256, 1000)):
        tuned(store, norm(width))
        call(store, norm(width), calls, ran="measured")
    calendar.day = 0
    call(store, norm(256), 1000, NEW)
    call(store, norm(512), 10**5, NEW)
    assert plan(store, NEW) == [("demand", 512), ("changed", 256), ("retime", 256)]
    assert ("changed", 128) in plan(store, NEW, [norm(128)])


@sqlite_only
def test_a_profile_from_long_ago_comes_last_but_is_still_tuned(store, calendar):  # noqa: F811
    calendar.day = -300
    store.demand.add(None, [Usage(norm(128), 10**12, 1, 5.0), Usage(norm(512), 10**13, 1, 5.0)])
    calendar.day = 0
    call(store, norm(256), 1)
    assert plan(store) == [("demand", 256), ("demand", 512), ("demand", 128)]


@sqlite_only
def test_timing_and_tuning_are_ordered_by_what_they_should_save(store):
    softmax = make_workload("softmax", shape=(64, 64))
    tuned(store, norm(128), time_us=19)
    tuned(store, softmax, time_us=2)
    call(store, norm(128), 10**7, ran="measured")
    call(store, softmax, 1, ran="measured")
    call(store, norm(256), 10**9)
    # Tuning has saved far more on softmax, which outweighs its fewer calls.
    call(store, norm(512), 900)
    call(store, replace(softmax, width=520), 300)
    assert plan(store) == [("demand", 256), ("retime", 128), ("demand", 520), ("demand", 512), ("retime", 64)]


@sqlite_only
def test_a_host_serves_its_own_clients_first_and_names_the_others(store, night):  # noqa: F811
    call(store, norm(128), 10**9, NEW)
    call(store, norm(256), 10)
    assert plan(store) == [("demand", 256), ("demand", 128)]
    assert plan(store, NEW) == [("demand", 128), ("demand", 256)]
    (other,) = night(device(), "--json").json["other_toolchains"]
    assert other["toolchain"]["cann"] == "8.5.1"
    assert "| triton 3.2.0, CANN 8.5.1 | 346," in night(device(), "--dry-run").out


@sqlite_only
@pytest.mark.parametrize(
    ("days", "reporting", "timed"), [(1, True, [256]), (7, True, [256, 128]), (1, False, [128, 256])]
)
def test_idle_champions_are_timed_weekly_where_clients_report(store, calendar, days, reporting, timed):  # noqa: F811
    calendar.day = -days
    tuned(store, norm(128))
    tuned(store, norm(256))
    calendar.day = 0
    if reporting:
        call(store, norm(256, rows=70), 5, ran="measured")
    assert plan(store) == [("retime", width) for width in timed]


@sqlite_only
def test_an_expired_champion_leaves_the_night_unless_it_is_pinned_or_the_hosts_own(store, calendar):  # noqa: F811
    calendar.day = -90
    tuned(store, norm(128))
    tuned(store, norm(256))
    store.pins.pin(2)
    for calendar.day in (-60, 0):
        tuned(store, norm(512), NEW)
    assert plan(store, NEW) == [("retime", 256), ("retime", 512), ("changed", 256)]
    assert ("retime", 128) in plan(store)


def test_a_widths_demand_is_one_search_and_then_needs_no_more(store, night, client):  # noqa: F811
    for rows, calls in ((8, 500), (100, 900), (101, 800), (4096, 10)):
        call(store, norm(1024, rows), calls)
    (task,) = make_plan(device(method="trace"), store)
    assert sorted(one.rows for one in task.workloads) == [8, 100, 101, 4096]
    assert len(make_plan(OLD, store)) == 4  # By `op`, one row count fills a step.
    report = night(device(method="trace", estimator=lambda config: 10.0), "--json").json
    tuned_rows = [one["shape"][0] for one in report["tuned"]]
    assert tuned_rows == [one["result"]["shape"][0] for one in report["tuned"]]
    assert tuned_rows[0] == task.workload.rows == 100 and {8, 101, 4096} <= set(tuned_rows)
    assert f"{len(tuned_rows)} tuned" in report["text"]
    assert client.get("/v1/nightly/1/steps").json()["items"][0]["other_rows"] == [8, 101, 4096]
    assert plan(store) == [("retime", 1024)] * 4


def fail(store, workload, status="failed", other_rows=()):
    begun = store.nightly.begin(ENVIRONMENT, LIMITS, [Task("demand", workload, "", other_rows)])
    store.nightly_steps.end(store.nightly_steps.start_next(begun.id), AttemptResult(status, error="no"))


def test_what_fails_twice_goes_last_until_it_succeeds_or_the_toolchain_changes(store):
    store.demand.add(CHIP, [Usage(norm(128), 10**9), Usage(norm(256), 5)])
    first, last = [("demand", 128), ("demand", 256)], [("demand", 256), ("demand", 128)]
    for expected in (first, last):
        fail(store, norm(128))
        assert plan(store) == expected
    assert plan(store, NEW) == first
    fail(store, norm(128), "done")
    assert plan(store) == first
    for _ in range(2):
        fail(store, norm(128, 8), "done", other_rows=(64,))
    assert plan(store) == last
    fail(store, norm(128), "done")
    # New row counts keep coming, and fail alike.
    for rows in (1, 2, 4):
        fail(store, norm(128, rows), "skipped")
    assert plan(store) == last


@sqlite_only
def test_an_operator_without_readable_source_is_left_out(store):
    def target(op):
        if op == "softmax":
            raise OSError("could not get source code")
        return OLD.target(op)

    host = device()
    host.target = target
    call(store, norm(128), 5)
    assert plan(store, host, [make_workload("softmax")]) == [("demand", 128)]


@postgres_only
def test_the_pool_keeps_the_plans_order_and_a_regression_takes_over_a_search(store):
    search = Task("changed", norm(512, 8), other_rows=(16, 64))
    tasks = [Task("demand", norm(128)), Task("retime", norm(512)), Task("demand", norm(256)), search]
    Queue(store).begin_night(ENVIRONMENT, LIMITS, [*tasks, Task("retime", norm(64))], datetime.now(UTC))
    worker, taken, slower = consumer(store), [], Task("regression", norm(512))
    while attempt := worker.take():
        taken.append(attempt.task)
        worker.end(attempt, AttemptResult("done", follow_up=slower if taken[-1] == tasks[1] else None))
    assert taken == [*tasks[:3], replace(slower, other_rows=(8, 16)), Task("retime", norm(64))]


@sqlite_only
def test_a_champion_that_the_default_has_overtaken_is_tuned_again(store):
    for width, default_us in ((128, 8.0), (256, 9.5), (512, 8.0)):
        tuned(store, norm(width), time_us=10.0, default_time_us=default_us)
    store.pins.pin(3)
    [task] = [task for task in make_plan(OLD, store) if task.reason != "retime"]
    assert (task.reason, task.workload.width) == ("changed", 128)
    assert "1.25 times the default's time" in task.detail
