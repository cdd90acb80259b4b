import pytest
from sqlalchemy.exc import StatementError

from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_diagnoses,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.errors import InputError
from tiletune.core.workload import MAX_ROWS
from tiletune.store.champions import current as champions


def _current(store, champion):
    return store.champions.current(champion.workload, champion.target, champion.source)


def _history(store):
    (stored,) = store.champions.page().items
    return [(event.kind, event.champion) for event in reversed(store.history.page(stored.id).items)]


def test_promotions_and_confirmations_are_kept_whole(store):
    first = make_champion(
        make_workload("layer_norm_fwd_1pass", ngroups=2, is_rms_norm=True, gate="after_norm"),
        vendor_time_us=12.5,
        host_time_us=40.0,
        vendor_host_time_us=9.0,
        min_bytes=2**40,
        pipe_utilisation={"vector": 0.5},
        diagnoses=make_diagnoses(),
    )
    again, slower = make_champion(first.workload, time_us=11), make_champion(first.workload, BT=8, time_us=12)
    assert _current(store, first) is None
    for champion in (first, again, slower):
        assert store.champions.promote(begin_run(store, champion), champion) == champion
        assert _current(store, first) == champion
    assert _history(store) == [("promoted", first), ("confirmed", again), ("promoted", slower)]


def test_each_target_and_source_has_its_own_champion(store):
    all_three = [
        make_champion(),
        make_champion(source="estimate", BT=8, time_us=1),
        make_champion(target=make_target(cann=None), BT=16),
    ]
    for champion in all_three * 2:
        store_champion(store, champion)
    assert [_current(store, champion) for champion in all_three] == all_three
    assert store.champions.page().total == 3


@pytest.mark.parametrize(
    ("time_us", "raced", "wins"), [(12, False, False), (9, False, True), (12, True, True)]
)
def test_a_concurrent_runs_champion_stays_unless_beaten(store, time_us, raced, wins):
    late_run = begin_run(store)
    incumbent, challenger = make_champion(BT=4, time_us=10), make_champion(BT=8, time_us=time_us)
    store_champion(store, incumbent)
    if raced:
        store.runs.add_trials(late_run, [make_trial(4, 15, "race")])
    served = store.champions.promote(late_run, challenger)
    assert served == _current(store, incumbent) == (challenger if wins else incumbent)
    assert len(_history(store)) == 1 + wins


def test_a_failed_promotion_leaves_no_trace(store, monkeypatch):
    run_id = store_champion(store)
    before = store.served.by_chip()
    with pytest.raises(InputError, match="positive and finite"):
        store.champions.promote(run_id, make_champion(time_us=float("inf")))
    with pytest.raises(InputError, match="no run"):
        store.champions.promote(run_id + 1, make_champion(BT=8))
    with pytest.raises(StatementError):
        # The event, which is written last, is refused.
        champions_insert = champions.insert
        monkeypatch.setattr(champions, "insert", lambda table: champions_insert(table).values(id=1))
        store.champions.promote(run_id, make_champion(BT=8))
    assert _history(store) == [("promoted", make_champion())]
    assert (_current(store, make_champion()), store.served.by_chip()) == (make_champion(), before)


def test_a_promotion_moves_only_its_chips_revision(store):
    assert store.served.by_chip() == {}
    for chip in (CHIP, "Ascend910B4", CHIP):
        store_champion(store, make_champion(target=make_target(chip)))
    numbers = {chip: index.revision.number for chip, index in store.served.by_chip().items()}
    assert numbers == {CHIP: 2, "Ascend910B4": 1}
    assert [stored.revision for stored in store.champions.page().items] == [2, 1]


def test_the_nearest_row_count_is_nearest_by_ratio(store):
    for rows in (16, 1024, 4096):
        store_champion(store, make_champion(make_workload(shape=(rows, 1024))))
    for asked, served in {1: 16, 16: 16, 127: 16, 128: 1024, 200: 1024, 2049: 4096, MAX_ROWS: 4096}.items():
        found = store.champions.best(make_workload(shape=(asked, 1024)), CHIP, False)
        assert found.champion.workload.rows == served
        assert (found.match, found.stale) == ("exact" if asked == served else "nearest", None)


def test_the_order_of_preference(store):
    other_rows = make_workload(shape=(128, 1024))
    worst_first = [
        make_champion(source="estimate", time_us=1),
        make_champion(target=make_target(kernel_hash="other")),
        make_champion(target=make_target(cann=None)),
        make_champion(other_rows),
        make_champion(),
    ]
    caller = {"cann": "8.5.0", "triton": "3.2.0", "kernel_hash": make_target().kernel_hash}
    for champion, stale in zip(worst_first, (False, True, True, False, False), strict=True):
        store_champion(store, champion)
        # The latest result only settles ties.
        for worse in worst_first[: worst_first.index(champion)]:
            store_champion(store, worse)
        found = store.champions.best(make_workload(), CHIP, True, **caller)
        assert (found.champion, found.stale) == (champion, stale)
    assert store.champions.best(make_workload(), CHIP, True).champion == worst_first[2]


def test_an_estimate_is_served_only_when_allowed(store):
    store_champion(store, make_champion(source="estimate"))
    assert store.champions.best(make_workload(), CHIP, False) is None
    assert store.champions.best(make_workload(), CHIP, True).champion.source == "estimate"
