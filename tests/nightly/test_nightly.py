"""`tiletune nightly`, night after night, on a scripted device."""

import json

import pytest

from tests.support.databases import sqlite_only
from tests.support.fake_backend import FakeBackend
from tests.support.receiver import receiving
from tests.support.records import make_champion, make_target, make_workload, store_champion
from tests.support.server import running_server
from tiletune.core.errors import DeviceError
from tiletune.core.results import Rejection
from tiletune.nightly.step import environment_of, run_step
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import Task
from tiletune.tuner.budget import Budget
from tiletune.tuner.suite import write_suite
from tiletune.tuner.tune import tune

WORKLOAD = make_workload(shape=(4096, 1024))


def device(timer=lambda config, n: 10.0, **options):
    backend = FakeBackend(timer, **options)
    backend.name = "msprof"
    return backend


def slowed(factor, **options):
    return device(lambda config, n: 10.0 * factor, **options)


@pytest.fixture
def night(tiletune, use_backend, database_url):
    def run(backend, *flags):
        use_backend(backend)
        return tiletune("nightly", "--backend", "msprof", "--trials", 3, *flags)

    return run


@pytest.fixture
def champion(store):
    tune(WORKLOAD, device(), store, Budget(3))
    return store.champions.page().items[0]


@pytest.fixture
def suite(tmp_path):
    def write(*rows):
        write_suite(tmp_path / "suite.toml", [make_workload(shape=(one, 1024)) for one in rows])
        return "--suite", tmp_path / "suite.toml"

    return write


def done(report):
    return {reason: tally["done"] for reason, tally in report["counts"].items() if tally["done"]}


def test_without_demand_the_plan_takes_champions_then_changes_then_suites(night, store, champion, suite):
    here = champion.champion.target
    for rows, target in ((2, make_target(cann="8.3.0", kernel_hash=here.kernel_hash)), (3, make_target())):
        store_champion(store, make_champion(make_workload(shape=(rows, 1024)), target, time_us=20))
    store_champion(store, make_champion(make_workload(shape=(4, 1024)), here, source="estimate"))
    store_champion(store, make_champion(make_workload(shape=(5, 1024)), make_target("Ascend910B3")))

    backend = device(method="trace")
    plan = night(backend, "--dry-run", "--json", *suite(5, 4, 4096)).json
    assert [(step["reason"], step["shape"][0], *step["other_rows"]) for step in plan["steps"]] == [
        *(("retime", rows) for rows in (4096, 2, 3)),
        *(("changed", 2, 3), ("suite", 5, 4)),
    ]
    shown = night(backend, "--dry-run").out
    assert "| 4 | changed | rms_norm fp16 2x1024, also at 3 rows | CANN 8.3.0 -> 8.5.0 |" in shown
    assert (backend.batches, store.nightly.page().total) == ([], 0)


def test_a_second_night_only_times_what_the_first_tuned(night, store, suite, client):
    first = night(device(), "--json", *suite(11, 12))
    assert (first.status, done(first.json)) == (0, {"suite": 2})
    before = store.champions.page().items[0]
    second = night(slowed(1.02), "--json", *suite(11, 12))
    assert (second.status, done(second.json), second.json["regressions"]) == (0, {"retime": 2}, [])
    after = store.champions.get(before.id)
    assert (after.run_id, after.champion.config) == (before.run_id, before.champion.config)
    assert (after.champion.time_us, after.champion.default_time_us) == (10.2, 10.2)
    assert [run["status"] for run in client.get("/v1/nightly").json()["items"]] == ["finished"] * 2
    assert client.get("/v1/nightly/2/report").json() == second.json
    assert client.get("/v1/nightly/2/steps").json()["items"][0]["result"]["baseline_us"] == pytest.approx(10)
    assert client.get("/v1/nightly/3/report").status_code == 404


def test_a_slowdown_after_an_upgrade_is_recorded_tuned_once_and_closed_on_recovery(night, champion, client):
    found = night(slowed(1.2, cann="9.0.0"))
    assert found.status == 3
    times = "10.00 us (msprof) | 12.00 us (msprof) | 12.00 us (msprof)"
    assert f"| {WORKLOAD} | +20.0% | {times} | CANN 8.5.0 -> 9.0.0 | open |" in found.out
    assert client.get("/v1/nightly/1/report?format=markdown").text == found.out
    assert done(client.get("/v1/nightly/1/report").json()) == {"retime": 1, "regression": 1}

    again = night(slowed(1.2, cann="9.0.0"), "--json")
    assert (again.status, done(again.json)) == (3, {"retime": 1})
    (regression,) = client.get("/v1/regressions?open=true").json()["items"]
    assert (regression["baseline_target"]["cann"], regression["target"]["cann"]) == ("8.5.0", "9.0.0")

    recovered = night(device(cann="9.0.0"), "--json")
    assert (recovered.status, recovered.json["regressions"][0]["resolution"]) == (0, "recovered")
    assert night(device(cann="9.0.0"), "--json").json["regressions"] == []


@sqlite_only
def test_a_new_champion_makes_up_for_a_slowdown(night, store, champion):
    old = champion.champion.config
    report = night(device(lambda config, n: 13.0 if config == old else 10.0), "--json")
    (regression,) = report.json["regressions"]
    assert (report.status, regression["resolution"], regression["change"]) == (0, "retuned", None)
    assert store.champions.get(champion.id).champion.config != old


@sqlite_only
def test_a_slowdown_is_found_though_someone_tuned_after_the_upgrade(night, store, champion):
    tune(WORKLOAD, slowed(1.2, cann="9.0.0"), store, Budget(3))
    (regression,) = night(slowed(1.2, cann="9.0.0"), "--json").json["regressions"]
    assert regression["change"] == "CANN 8.5.0 -> 9.0.0"


@sqlite_only
def test_one_disturbed_timing_is_no_regression(night, store, champion):
    assert night(device(lambda config, n: 15.0 if n < 5 else 10.0)).status == 0
    assert store.champions.get(champion.id).champion.time_us == 10


@sqlite_only
def test_sources_are_never_compared(night, store, champion):
    tune(WORKLOAD, slowed(0.5, source="estimate"), store, Budget(3))
    assert night(device()).status == 0
    estimated = night(slowed(0.5, source="estimate"))
    assert estimated.status == 0
    assert "Times are estimates" in estimated.out


def test_an_accepted_slowdown_is_the_new_normal(night, champion, client):
    assert night(slowed(1.2)).status == 3
    assert client.post("/v1/regressions/1/accept").json()["resolution"] == "accepted"
    assert night(slowed(1.2)).status == 0
    assert night(slowed(1.4)).status == 3
    assert client.get("/v1/regressions/2").json()["baseline_us"] == pytest.approx(12)


@sqlite_only
def test_regressions_are_listed_and_accepted_from_the_command_line(night, champion, tiletune, database_url):
    night(slowed(1.2, cann="9.0.0"))
    with running_server(database_url) as server:
        command = "regressions", "--url", server.url
        assert all(text in tiletune(*command).out for text in ("12.00 us", "9.0.0", "open"))
        assert "accepted" in tiletune(*command, "--accept", 1).out
        assert tiletune(*command, "--json").json == []
        assert len(tiletune(*command, "--all", "--json").json) == 1
        assert tiletune(*command, "--accept", 2).status == 2


@sqlite_only
def test_pinning_a_slower_config_is_no_regression(night, store):
    def timer(config, n):
        return 10.0 + config.tile_rows

    tune(WORKLOAD, device(timer), store, Budget(12))
    slowest = max(
        store.runs.search_trials(WORKLOAD, device().target("rms_norm"), "msprof", "op"),
        key=lambda trial: trial.time_us or 0,
    )
    pinned = store.pins.pin(1, slowest.config)
    assert pinned.champion.time_us > 1.1 * store.history.page(1).items[-1].champion.time_us
    assert night(device(timer)).status == 0


def test_a_pinned_champion_is_timed_and_flagged_but_not_tuned(night, store, champion):
    pinned = champion.champion.config
    store.pins.pin(champion.id)
    for _ in range(2):
        report = night(device(lambda config, n: 13.0 if config == pinned else 5.0), "--json")
        assert (report.status, done(report.json)) == (3, {"retime": 1})
    after = store.champions.get(champion.id)
    assert (after.pinned, after.champion.config, after.champion.time_us) == (True, pinned, 13)


@sqlite_only
def test_a_champion_that_has_turned_wrong_is_reported_as_text_and_replaced(night, store, champion):
    wrong = Rejection("wrong_output", "<img src=x> | [a](b)\n\x1b[2J# y differs")
    report = night(device(fault=lambda config: wrong if config == champion.champion.config else None))
    assert report.status == 1
    assert r"wrong_output: \<img src=x> \| \[a\](b) \[2J\# y differs |" in report.out
    assert store.champions.get(champion.id).champion.config != champion.champion.config


@sqlite_only
def test_the_budget_ends_the_night_and_the_next_goes_on(night, suite):
    rows = range(11, 17)
    short = night(device(seconds_per_reading=0.02), "--json", "--time-budget", 0.6, *suite(*rows))
    assert short.status == 0
    assert short.json["counts"]["suite"]["deferred"] >= 3
    assert short.json["used_seconds"] >= 0.5
    night(device(), *suite(*rows))
    assert done(night(device(), "--json", *suite(*rows)).json) == {"retime": len(rows)}


@sqlite_only
def test_a_broken_device_fails_the_night_with_a_report(night, champion, tiletune):
    def broken(config, n):
        raise DeviceError("npu:0 does not answer")

    assert tiletune("nightly", "--backend", "msprof", "--last").status == 1
    failed = night(device(broken))
    assert failed.status == 1
    assert "**Error:** npu:0 does not answer" in failed.out
    last = tiletune("nightly", "--backend", "msprof", "--chip", "910_9382", "--last")
    assert (last.status, last.out) == (1, failed.out)


@sqlite_only
def test_an_interrupted_night_reports_and_the_next_finishes_its_tuning(night, store, champion):
    def interrupted(config, n):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(WORKLOAD, device(interrupted), store, Budget(6))
    stopped = night(device(interrupted), "--json")
    assert (stopped.status, stopped.json["status"]) == (130, "interrupted")
    assert done(night(device(), "--json").json) == {"retime": 1, "unfinished": 1}


@sqlite_only
@pytest.mark.parametrize(
    ("statuses", "posts", "outcome"),
    [
        ((503,), 2, "delivered"),
        ((500, 502, 503), 3, "the webhook answered 503"),
        ((302,), 1, "the webhook answered 302"),
        (None, 0, "the webhook did not answer"),
    ],
)
def test_a_webhook_never_costs_the_report(night, store, tmp_path, monkeypatch, statuses, posts, outcome):
    monkeypatch.setattr("tiletune.nightly.report.PAUSES_SECONDS", (0, 0, 0))
    flags = "--json", "--output", tmp_path / "report.json"
    with receiving(*statuses or ()) as hook:
        monkeypatch.setenv("TILETUNE_NIGHTLY_WEBHOOK", hook.url)
        finished = statuses and night(device(), *flags)
    finished = finished or night(device(), *flags)
    assert finished.status == 0
    assert finished.json == store.nightly.report(1) == json.loads(flags[-1].read_text())
    assert hook.bodies == [finished.json] * posts
    assert store.nightly.get(1).webhook.startswith(outcome)
    assert "secret-path" not in finished.err + store.nightly.get(1).webhook


@sqlite_only
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--backend", "auto"], "must be msprof, cuda or offline"),
        (["--time-budget", "nan"], "--time-budget"),
        (["--trials", "0"], "trials must be"),
        (["--suite", "missing.toml"], "missing.toml"),
        (["--output", "missing/report.md"], "--output"),
        (["--dry-run", "--last"], "not both"),
    ],
)
def test_bad_input_is_refused_before_any_work(night, store, flags, cause):
    refused = night(device(), *flags)
    assert (refused.status, store.nightly.page().total) == (2, 0)
    assert cause in refused.err


def test_a_regression_step_starts_afresh_once_and_then_resumes(store):
    def interrupted(config, n):
        if len(store.runs.search_trials(WORKLOAD, device().target(WORKLOAD.op), "msprof", "op")) == 2:
            raise KeyboardInterrupt
        return 10.0

    tune(WORKLOAD, device(), store, Budget(3), fresh=True)
    begun = store.nightly.begin(environment_of(device()), Limits(600, 600, 4), [Task("regression", WORKLOAD)])
    step = store.nightly_steps.start_next(begun.id)
    with pytest.raises(KeyboardInterrupt):
        run_step(step, device(interrupted, batch_size=1), store)
    assert run_step(step, device(), store).result["reused"] == 2
