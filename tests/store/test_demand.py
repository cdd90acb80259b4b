from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.records import CHIP, make_champion, make_config, make_target, make_workload, store_champion
from tiletune.core.target import Toolchain
from tiletune.core.usage import ConfigFailure, Post, Usage
from tiletune.core.workload import Workload
from tiletune.store.db import columns
from tiletune.store.db.queries import Window
from tiletune.store.demand import counts as module
from tiletune.store.demand.counts import MAX_CALLS, Coverage
from tiletune.store.demand.decay import HALF_LIFE_DAYS

OTHER_CHIP = "Ascend910B3"
SMALL, MEDIUM, LARGE = (make_workload(shape=(rows, 4096)) for rows in (16, 1024, 16384))


def calls(store, chip=CHIP):
    return {item.workload: item.calls for item in store.demand.page(chip).items}


def test_cost_is_calls_times_the_profiled_time_or_else_a_figure_from_the_size(store):
    store.demand.add(CHIP, [Usage(SMALL, 10), Usage(MEDIUM, 10), Usage(LARGE, 10)])
    assert [item.workload for item in store.demand.untuned(CHIP, "msprof")] == [LARGE, MEDIUM, SMALL]

    store.demand.add(None, [Usage(SMALL, 4, 2, 1001.0)])
    first, second = store.demand.untuned(CHIP, "msprof", 2)
    assert (first.workload, first.calls, first.cost_basis, first.chip) == (SMALL, 14, "profile", CHIP)
    assert first.cost_us == pytest.approx(14 * 500.5)
    assert (second.workload, second.cost_basis) == (LARGE, "bytes")
    assert first.first_seen_at < first.last_seen_at


def test_demand_without_a_chip_counts_for_every_chip(store):
    store.demand.add(None, [Usage(SMALL, 1)])
    store.demand.add(CHIP, [Usage(SMALL, 2), Usage(LARGE, 4), Usage(SMALL, 8)])
    assert calls(store) == {SMALL: 11, LARGE: 4}
    assert calls(store, OTHER_CHIP) == {SMALL: 1}
    unmerged = store.demand.page(window=Window(2, 1))
    assert ([(item.chip, item.calls) for item in unmerged.items], unmerged.total) == (
        [(CHIP, 10), (None, 1)],
        3,
    )
    assert store.demand.chips() == [CHIP]


def test_an_estimate_leaves_a_workload_untuned_for_a_device(store):
    assert store.demand.coverage(CHIP) == Coverage(0, 0, 0)
    store.demand.add(None, [Usage(SMALL, 1), Usage(MEDIUM, 10), Usage(LARGE, 100)])
    store_champion(
        store, make_champion(SMALL, make_target(OTHER_CHIP), min_rows=SMALL.rows, max_rows=SMALL.rows)
    )
    store_champion(
        store, make_champion(MEDIUM, source="estimate", min_rows=MEDIUM.rows, max_rows=MEDIUM.rows)
    )
    store_champion(store, make_champion(LARGE, source="estimate", min_rows=LARGE.rows, max_rows=LARGE.rows))
    for cann in ("8.5.0", "9.0.0"):
        store_champion(
            store, make_champion(LARGE, make_target(cann=cann), min_rows=LARGE.rows, max_rows=LARGE.rows)
        )

    def untuned(source):
        return [(item.workload, item.champion) for item in store.demand.untuned(CHIP, source)]

    assert untuned("msprof") == [(MEDIUM, "estimate"), (SMALL, None)]
    assert untuned("estimate") == [(SMALL, None)]
    assert store.demand.page(CHIP, untuned_for="msprof").total == 2
    assert store.demand.coverage(CHIP) == Coverage(111, 100, 10)
    assert store.demand.coverage(OTHER_CHIP) == Coverage(111, 1, 0)


def test_counts_stop_before_they_overflow(store):
    assert MAX_CALLS * module.MAX_WORKLOADS < 2**63
    for _ in range(2):
        store.demand.add(CHIP, [Usage(SMALL, 10**30), Usage(LARGE, MAX_CALLS - 1)])
    assert calls(store) == {SMALL: MAX_CALLS, LARGE: MAX_CALLS}
    assert store.demand.coverage(CHIP).calls == 2 * MAX_CALLS


def test_concurrent_posts_add_up_in_any_order(store):
    usages = [Usage(make_workload(shape=(rows, 64)), 1) for rows in range(1, 31)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda turn: store.demand.add(CHIP, usages[:: 1 if turn % 2 else -1]), range(24)))
    assert calls(store) == {usage.workload: 24 for usage in usages}


def test_a_full_table_keeps_the_most_costly(store, monkeypatch):
    monkeypatch.setattr(module, "MAX_WORKLOADS", 2)
    assert store.demand.add(CHIP, [Usage(SMALL, 1), Usage(MEDIUM, 1)]) == set()
    assert store.demand.add(CHIP, [Usage(LARGE, 1)]) == set()
    assert store.demand.add(CHIP, [Usage(SMALL, 1), Usage(LARGE, 1)]) == {SMALL}
    assert calls(store) == {LARGE: 2, MEDIUM: 1}


def test_a_profile_counts_once_for_each_chip(store):
    def add(chip, fingerprint="one", **options):
        return store.demand.add_profile(chip, [Usage(SMALL, 1)], fingerprint, "a.csv", **options).earlier

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(add, [CHIP] * 4)).count(None) == 1
    assert (add(None).name, add(None).chip) == ("a.csv", CHIP)
    assert add(OTHER_CHIP) is None
    assert add(CHIP, again=True) is None
    assert add(None, "two") is None
    assert add(CHIP, "two").chip is None
    assert (calls(store), calls(store, OTHER_CHIP)) == ({SMALL: 3}, {SMALL: 2})


def test_failures_are_counted_by_config_and_the_oldest_make_room(store, monkeypatch):
    monkeypatch.setattr(module, "MAX_FAILURES", 2)
    for tile, reason in [(1, "first"), (2, "other"), (1, "\0" + "x" * 5000), (4, "last")]:
        store.demand.add(CHIP, [], [ConfigFailure(SMALL, make_config(tile), reason)] * 2)
    last, repeated = store.demand.failures(CHIP).items
    assert (last.config, last.reports, last.reason) == (make_config(4), 1, "last")
    assert (repeated.config, repeated.reports, len(repeated.reason)) == (make_config(1), 2, 2000)
    assert store.demand.failures(OTHER_CHIP).total == 0


@pytest.fixture
def days(monkeypatch):
    """Moves the store's clock on."""
    moment = [columns.now()]
    monkeypatch.setattr(columns, "wall_clock", lambda: moment[0])
    return lambda count: moment.__setitem__(0, moment[0] + timedelta(days=count))


def test_old_demand_gives_way_to_todays_and_keeps_its_count(store, days):
    store.demand.add(CHIP, [Usage(LARGE, 10**12)])
    days(3000)
    for _ in range(60):
        days(0.25)
        store.demand.add(CHIP, [Usage(SMALL, 250)])
    live, retired = store.demand.untuned(CHIP, "msprof")
    assert (live.workload, retired.calls) == (SMALL, 10**12)
    assert live.daily_calls == pytest.approx(1000, rel=0.05) and retired.daily_calls < 1e-9
    days(HALF_LIFE_DAYS)
    assert store.demand.today(CHIP)[0].daily_calls == pytest.approx(live.daily_calls / 2)


def test_a_full_table_makes_room_for_new_work(store, days, monkeypatch):
    monkeypatch.setattr(module, "MAX_WORKLOADS", 10)
    busy = [Usage(make_workload(shape=(rows, 64)), 10**9) for rows in range(1, 11)]
    store.demand.add(CHIP, busy)
    assert store.demand.add(CHIP, [Usage(SMALL, 1)]) == set()
    days(300)
    assert store.demand.add(CHIP, [Usage(MEDIUM, 1), Usage(LARGE, 1), Usage(SMALL, 1)]) == set()
    assert len(calls(store)) == 10 and {SMALL, MEDIUM, LARGE} < set(calls(store))


def test_demand_is_split_by_model_target_and_what_ran(store, days):
    old, new = Toolchain("3.2.0", "8.5.0"), Toolchain("3.2.0", "8.5.1")
    store.demand.add_profile(None, [Usage(SMALL, 1, 1, 50.0)], "digest", "a.csv", model="qwen")
    for model in ("qwen", "llama"):
        store.demand.add(
            CHIP, [Usage(SMALL, 10, kernel_hash="k", ran="measured")], model=model, toolchain=old
        )
    days(1)
    withheld = Usage(SMALL, 100, kernel_hash="k", ran="default", why="other_toolchain")
    store.demand.add(CHIP, [withheld], model="qwen", toolchain=new)
    assert [(one.client, one.ran, one.why, one.calls, one.call_us) for one in store.demand.today(CHIP)] == [
        ((new, "k"), "default", "other_toolchain", 100, 50),
        ((old, "k"), "measured", None, 20, 50),
        (None, None, None, 1, 50),
    ]
    by_model = [(one.model, one.calls) for one in store.demand.today(CHIP, by_model=True)]
    assert sorted(by_model) == [("llama", 10), ("qwen", 1), ("qwen", 10), ("qwen", 100)]
    assert calls(store) == {SMALL: 121} and store.demand.page().total == 2
    ages = {one.client.toolchain: columns.now() - one.last_seen_at for one in store.demand.sightings()}
    assert ages == {old: timedelta(days=1), new: timedelta(0)}


def test_a_post_counts_once_however_often_and_wherever_it_arrives(store, days):
    def post(sequence, sender="a"):
        return Post(CHIP, [Usage(SMALL, 10**sequence)], sender=sender, sequence=sequence)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store.demand.add_posts, [[post(0), post(0, "b")], [post(0, "b"), post(0)]] * 4))
    outcomes = store.demand.add_posts([post(1), post(1), post(2), post(0), post(3, None), post(3, None)])
    assert [one.repeated for one in outcomes] == [False, True, False, True, False, False]
    assert store.demand.add_posts([post(1)])[0].repeated and store.demand.add_posts([post(2)])[0].repeated
    assert calls(store) == {SMALL: 2112}
    days(8)
    store.demand.add_posts([post(0, "c")])
    with store.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT sender FROM demand_senders").all() == [("c",)]


def test_a_description_goes_with_the_last_demand_for_it(store, monkeypatch):
    monkeypatch.setattr(module, "MAX_WORKLOADS", 2)
    mine = Workload.named("mine", "fp16", (8, 64))
    posts = [Post(CHIP, [Usage(mine, count)], model=str(count), calls={mine: {"a": 1}}) for count in (1, 9)]
    store.demand.add_posts(posts)
    store.demand.add(CHIP, [Usage(MEDIUM, 100)])
    assert store.calls.of_width("mine", 64) == [(mine, {"a": 1, "posted": True}, False)]
    store.demand.add(CHIP, [Usage(LARGE, 100)])
    assert store.calls.operators() == []


def test_a_workload_is_tuned_only_for_clients_that_can_use_its_champion(store, days):
    target = make_target(cann="8.5.0")
    old, new = target.toolchain, replace(target.toolchain, cann="8.5.1")
    store_champion(store, make_champion(MEDIUM, target, min_rows=16, max_rows=1024))
    store.demand.add(CHIP, [Usage(one, 100, ran="measured") for one in (SMALL, MEDIUM)], toolchain=old)
    store.demand.add(CHIP, [Usage(LARGE, 1, ran="default", why="other_rows")], toolchain=old)

    def untuned(toolchain=None):
        return {one.workload for one in store.demand.untuned(CHIP, "msprof", toolchain=toolchain)}

    assert untuned() == {LARGE}
    days(20)
    store.demand.add(CHIP, [Usage(MEDIUM, 10, ran="default", why="other_toolchain")], toolchain=new)
    assert (untuned(), untuned(old), untuned(new)) == ({LARGE, MEDIUM}, {LARGE}, {MEDIUM})
    coverage = store.demand.coverage(CHIP)
    assert (coverage, coverage.ran) == (Coverage(211, 200, 0), {"measured": 200, "default": 11})
    assert coverage.defaults_today["other_toolchain"] > 0.95 * sum(coverage.today.values())


@pytest.mark.parametrize("inner", [-1, 1000])
def test_a_users_attribute_is_not_read_as_a_size(store, monkeypatch, inner):
    monkeypatch.setattr(module, "MAX_WORKLOADS", 1)
    theirs, plain = (Workload.named("theirs", "fp16", "8192x8192", one) for one in ({"inner": inner}, {}))
    assert store.demand.add(CHIP, [Usage(theirs, 1), Usage(plain, 2)]) == {theirs}


def test_only_a_kernel_source_that_is_known_to_differ_leaves_demand_out(store):
    other_op = make_workload("softmax")
    codes = {SMALL: "ours", MEDIUM: None, LARGE: "theirs", other_op: "theirs"}
    store.demand.add(CHIP, [Usage(workload, 1, kernel_hash=code) for workload, code in codes.items()])
    found = store.demand.untuned(CHIP, "msprof", kernel_hashes={SMALL.op: "ours"})
    assert {one.workload for one in found} == {SMALL, MEDIUM, other_op}
