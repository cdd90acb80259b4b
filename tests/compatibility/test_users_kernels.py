"""What a release stored for decorated functions stays whole, and is served once it has been checked again."""

import json
from pathlib import Path

import pytest

from tests.compatibility.record_pool import PROGRAM, run_python
from tests.compatibility.test_migration import restore
from tests.compatibility.test_releases import RELEASES
from tests.support.orders import postgres_only
from tests.support.records import CHIP
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.store import open_store

POOLS = [release / "pool" for release in RELEASES if (release / "pool" / PROGRAM).exists()]
SCALE, SHIFT = (Workload(op, "fp32", 256, 128) for op in ("scale", "shift"))
SERVED = f"""
import runpy, sys
from tiletune.runtime import trace

sys.argv[1:] = "200", "cpu"
with trace() as choices:
    runpy.run_path("{PROGRAM}", run_name="__main__")
print([(one.workload.op, one.config and one.config["BT"]) for one in choices])
"""
NIGHT = f"""
import {Path(PROGRAM).stem}
from tiletune.backends.offline import OfflineBackend
from tiletune.core.chips import find_chip
from tiletune.nightly.plan import make_plan
from tiletune.nightly.step import environment_of, run_step
from tiletune.store import open_store
from tiletune.store.pool.nightly import Limits

with open_store() as store, OfflineBackend(find_chip("{CHIP}")) as backend:
    def plan():
        return [task for task in make_plan(backend, store) if task.workload.op in ("scale", "shift")]

    night = store.nightly.begin(environment_of(backend), Limits(3600, 900, 3), plan())
    while step := store.nightly_steps.start_next(night.id):
        store.nightly_steps.end(step, outcome := run_step(step, backend, store))
        print(outcome.error or outcome.status)
    print(*(task.reason for task in plan()))
"""
TAKEN = f"""
import {Path(PROGRAM).stem}
from tests.support.orders import consumer
from tiletune.core.target import Toolchain
from tiletune.store import open_store
from tiletune.store.pool.workers import Environment

with open_store() as store:
    own = Environment("{CHIP}", "offline", "estimate", Toolchain("3.2.0"))
    (worker := consumer(store, own)).offer_again([])
    order = worker.take().order
print(order.workload.key, order.min_rows)
"""

pytestmark = pytest.mark.parametrize("pool", POOLS, ids=lambda pool: pool.parent.name)


def test_champions_stay_whole_and_nothing_serves_them(pool, database_url):
    restore(pool, database_url)
    with open_store(database_url) as store:
        by_workload = {one.champion.workload: one for one in store.champions.page(retired=True).items}
        scale, shift = by_workload[SCALE], by_workload[SHIFT]
        assert [(one.champion.suits, one.pinned) for one in (scale, shift)] == [
            ((128, 512), True),
            ((128, 256), False),
        ]
        kinds = [one.kind for one in store.history.page(scale.id).items]
        assert kinds == ["withdrawn", "rolled_back", "pinned", "promoted"]
        assert [store.calls.of_width(one.op, 128)[0].workload for one in (SCALE, SHIFT)] == [SCALE, SHIFT]
        assert {one.workload: one.calls for one in store.demand.page(CHIP).items}[SCALE] == 7
        assert store.bans.page(op="scale").total == 0

        for changes in ({}, {"BT": 2}):
            with pytest.raises(InputError, match="cannot be pinned"):
                store.pins.pin(scale.id, changes)
        with pytest.raises(InputError, match="no earlier config"):
            store.pins.roll_back(scale.id)
        assert not store.pins.unpin(scale.id).pinned
        assert [store.champions.best(one, CHIP, True) for one in (SCALE, SHIFT)] == [None, None]
        assert not {"scale", "shift"} & {
            one["op"] for one in json.loads(store.served.of(CHIP).snapshot())["champions"]
        }


def test_the_program_runs_no_champion_of_an_old_snapshot(pool, sqlite_url):
    allowed = {"TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_ALLOW_STALE": "1", "TILETUNE_CHIP": CHIP}
    printed = run_python(sqlite_url, pool, "-c", SERVED, TILETUNE_SNAPSHOT="snapshot.json", **allowed)
    assert printed.strip() == "[('scale', 1), ('shift', 1)]"


@pytest.mark.slow
def test_a_night_checks_them_again_and_the_next_one_only_times_them(pool, sqlite_url):
    restore(pool, sqlite_url)
    first, second, *next_night = run_python(sqlite_url, pool, "-c", NIGHT).split()
    assert (first, second, set(next_night)) == ("done", "done", {"retime"})
    with open_store(sqlite_url) as store:
        served = [one.champion for one in store.champions.page().items]
    assert {one.workload.op for one in served if one.config["BT"] == 4} >= {"scale", "shift"}


@postgres_only
def test_a_worker_with_the_function_takes_its_waiting_job(pool, database_url):
    restore(pool, database_url)
    printed = run_python(database_url, pool, "-c", TAKEN, PYTHONPATH=str(Path(__file__).parents[2]))
    assert printed.strip() == "scale fp32 1024x128 600"


@pytest.mark.parametrize("op", ["scale", "shift"])
@pytest.mark.slow
def test_a_recorded_call_is_built_again_for_tuning(pool, sqlite_url, op):
    restore(pool, sqlite_url)
    named = op, "--shape", "256x128", "--dtype", "fp32", "--plugin", Path(PROGRAM).stem
    offline = "--chip", CHIP, "--backend", "offline", "--json"
    [tuned] = json.loads(run_python(sqlite_url, pool, "-m", "tiletune", "tune", *named, *offline))
    assert tuned["config"] == {"BT": 4}
