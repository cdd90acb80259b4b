"""What a release stored for decorated functions still serves them, and can be tuned on."""

import json
from pathlib import Path

import pytest

from tests.compatibility.record_pool import PROGRAM, run_python
from tests.compatibility.test_migration import restore
from tests.compatibility.test_releases import RELEASES
from tests.support.orders import postgres_only
from tests.support.records import CHIP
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
TAKEN = f"""
import {Path(PROGRAM).stem}
from tests.support.orders import consumer
from tiletune.core.target import Toolchain
from tiletune.store import open_store
from tiletune.store.pool.workers import Environment

with open_store() as store:
    own = Environment("{CHIP}", "offline", "estimate", Toolchain("3.2.0"))
    order = consumer(store, own).take().work.order
print(order.workload.key, order.min_rows)
"""

pytestmark = pytest.mark.parametrize("pool", POOLS, ids=lambda pool: pool.parent.name)


def test_champions_keep_their_ranges_pins_history_and_calls(pool, database_url):
    restore(pool, database_url)
    with open_store(database_url) as store:
        scale, shift = (store.champions.best(one, CHIP, True) for one in (SCALE, SHIFT))
        assert [(one.champion.suits, one.pinned) for one in (scale, shift)] == [
            ((128, 512), True),
            ((128, 256), False),
        ]
        assert [one.kind for one in store.history.page(scale.id).items] == [
            "rolled_back",
            "pinned",
            "promoted",
        ]
        assert [list(store.calls.of_width(one.op, 128)) for one in (SCALE, SHIFT)] == [[SCALE], [SHIFT]]
        assert {one.workload: one.calls for one in store.demand.page(CHIP).items}[SCALE] == 7
        assert store.pins.pin(scale.id, {"BT": 2}).champion.suits == (256, 256)


def test_the_program_runs_the_champions_of_its_snapshot(pool, sqlite_url):
    allowed = {"TILETUNE_ALLOW_ESTIMATES": "1", "TILETUNE_ALLOW_STALE": "1", "TILETUNE_CHIP": CHIP}
    printed = run_python(sqlite_url, pool, "-c", SERVED, TILETUNE_SNAPSHOT="snapshot.json", **allowed)
    assert printed.strip() == "[('scale', 4), ('shift', 4)]"


@postgres_only
def test_a_worker_with_the_function_takes_its_waiting_job(pool, database_url):
    restore(pool, database_url)
    printed = run_python(database_url, pool, "-c", TAKEN, PYTHONPATH=str(Path(__file__).parents[2]))
    assert printed.strip() == "scale fp32 1024x128 600"


@pytest.mark.parametrize("op", ["scale", "shift"])
def test_a_recorded_call_is_built_again_for_tuning(pool, sqlite_url, op):
    restore(pool, sqlite_url)
    named = op, "--shape", "256x128", "--dtype", "fp32", "--plugin", Path(PROGRAM).stem
    offline = "--chip", CHIP, "--backend", "offline", "--json"
    [tuned] = json.loads(run_python(sqlite_url, pool, "-m", "tiletune", "tune", *named, *offline))
    assert tuned["config"] == {"BT": 4}
