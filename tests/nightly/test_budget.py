"""Several devices drawing on one night."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from tests.support.orders import PLACE
from tests.support.records import make_workload
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import Task

DUE = datetime(2030, 1, 1, 2, tzinfo=UTC)
LIMITS = Limits(budget_seconds=100, step_seconds=40, trials=3)


def tasks(reason, count):
    return [Task(reason, make_workload(shape=(rows + 1, 64))) for rows in range(count)]


def test_devices_together_are_never_granted_more_than_the_budget(store):
    night, steps = store.nightly.begin(PLACE, LIMITS, tasks("suite", 9)), store.nightly_steps
    with ThreadPoolExecutor(5) as devices:
        granted = [step for step in devices.map(steps.claim, [night.id] * 5) if step]
    assert sorted(step.seconds for step in granted) == [20, 40, 40]
    assert len({step.id for step in granted}) == 3
    steps.end(max(granted, key=lambda step: step.seconds), "done", 10)
    assert steps.claim(night.id).seconds == 30
    assert steps.claim(night.id) is None


def test_timing_champions_cannot_starve_tuning(store):
    night = store.nightly.begin(PLACE, LIMITS, tasks("retime", 9) + tasks("demand", 1))
    order = []
    while step := store.nightly_steps.claim(night.id):
        store.nightly_steps.end(step, "done", 20)
        order.append(step.task.reason)
    assert order == ["retime", "retime", "retime", "demand", "retime"]


def test_a_scheduled_night_begins_once_and_not_during_another(store):
    def begin(due):
        return store.nightly.begin_on_pool(PLACE, LIMITS, [], due, devices=2)

    with ThreadPoolExecutor(4) as workers:
        (night,) = filter(None, workers.map(begin, [DUE] * 4))
    assert begin(DUE + timedelta(days=1)) is None
    assert store.nightly.ready_to_end(PLACE.chip, PLACE.backend) == []
    assert [store.jobs.cancel(job.id).status for job in store.jobs.page().items] == ["cancelled"] * 2
    assert store.nightly.ready_to_end(PLACE.chip, PLACE.backend) == [night]
    assert store.nightly.ending_of_jobs(night.id)[0] == "interrupted"
    assert begin(DUE) is None
    assert begin(DUE + timedelta(days=1))


def test_a_night_whose_jobs_nobody_takes_does_not_block_the_next(store, monkeypatch):
    monkeypatch.setattr("tiletune.store.pool.nightly.GRACE", timedelta(seconds=-LIMITS.step_seconds))
    stranded = store.nightly.begin_on_pool(PLACE, LIMITS, tasks("suite", 1), DUE, devices=1)
    assert store.nightly.begin_on_pool(PLACE, LIMITS, [], DUE + timedelta(days=1), devices=1)
    assert store.nightly.ready_to_end(PLACE.chip, PLACE.backend) == [stranded]


def test_a_killed_run_reads_as_interrupted_once_it_is_overdue(store, monkeypatch):
    assert store.nightly.begin(PLACE, LIMITS, []).status == "running"
    monkeypatch.setattr("tiletune.store.pool.nightly.GRACE", timedelta(seconds=-LIMITS.step_seconds))
    assert store.nightly.begin(PLACE, LIMITS, []).status == "interrupted"
