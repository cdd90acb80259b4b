from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.records import CHIP, make_champion, make_config, make_target, make_workload, store_champion
from tiletune.core.usage import ConfigFailure, Usage
from tiletune.store.db.queries import Window
from tiletune.store.demand import records as module
from tiletune.store.demand.records import MAX_CALLS, Coverage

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
    store_champion(store, make_champion(SMALL, make_target(OTHER_CHIP)))
    store_champion(store, make_champion(MEDIUM, source="estimate"))
    store_champion(store, make_champion(LARGE, source="estimate"))
    for cann in ("8.5.0", "9.0.0"):
        store_champion(store, make_champion(LARGE, make_target(cann=cann)))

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
