"""Times by `trace` and by `op` are kept apart."""

import pytest

from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.snapshot import Entry, decode, encode

SUBJECT = (make_workload(), make_target(), "msprof")


def by_trace(**fields):
    return make_champion(method="trace", **fields)


def try_by(store, method, *trials):
    store.runs.add_trials(begin_run(store, make_champion(method=method)), trials)


def recent(store, method, limit=40):
    return [
        one.time_us for one in store.timings.recent(make_workload(), make_target(), "msprof", limit, method)
    ]


def test_a_search_takes_up_only_the_trials_of_its_own_method(store):
    own, wrong = make_trial(2, 7.0), make_rejected_trial(2, "wrong_output", "y is off")
    others = [make_trial(4), make_rejected_trial(8, "crash", "under msprof op"), wrong]
    try_by(store, "trace", own)
    store.runs.add_trials(store.runs.begin(*SUBJECT, {}, 3, "op"), others)
    assert store.runs.search_trials(*SUBJECT, "trace") == [own]
    assert store.runs.search_trials(*SUBJECT, "op") == others


def test_a_concurrent_champion_of_another_method_falls_only_in_a_race(store):
    challenger = by_trace(BT=8, time_us=1.0)
    blind, racing = begin_run(store, challenger), begin_run(store, challenger)
    store_champion(store)
    assert store.champions.promote(blind, challenger) == make_champion()
    store.runs.add_trials(racing, [make_trial(4, 2.0, "race")])
    assert store.champions.promote(racing, challenger) == store.champions.current(*SUBJECT) == challenger
    assert [event.champion.method for event in store.history.page(1).items] == ["trace", "op"]


def test_a_pin_and_a_rollback_take_all_their_times_from_one_method(store):
    first = make_champion(vendor_time_us=9.0)
    store_champion(store, first, [make_trial(2, 15.0), make_trial(1, 20.0, "race")])
    try_by(store, "trace", make_trial(8, 6.0, "race"), make_trial(1, 12.0, "race"))

    def pin(BT):
        one = store.pins.pin(1, {"BT": BT}).champion
        return one.method, one.time_us, one.default_time_us, one.vendor_time_us

    assert pin(8) == ("trace", 6, 12, None)
    assert store.pins.roll_back(1).champion == first
    assert pin(2) == ("op", 15, None, None)
    try_by(store, "trace", make_trial(2, 9.0, "race"), make_trial(1, 13.0, "race"))
    assert pin(2) == ("trace", 9, 13, None)
    store.timings.confirm(1, make_champion(BT=2, time_us=16.0))
    assert pin(2) == ("op", 16, 20, None)


def test_each_method_has_its_own_history_and_a_pin_ends_both(store):
    for night in range(3):
        store_champion(store, make_champion(time_us=10.0 + night), [make_trial(2, 15.0)])
        store_champion(store, by_trace(time_us=5.0 + night))
    assert (recent(store, "op"), recent(store, "trace", limit=2)) == ([10, 11, 12], [6, 7])
    store.pins.pin(1, {"BT": 2})
    assert (recent(store, "op"), recent(store, "trace")) == ([15], [])


def test_a_neighbour_and_the_evidence_show_the_latest_search_alone(store):
    def searched():
        (neighbour,) = store.neighbours.nearest(make_workload(shape=(128, 1024)), make_target(), "msprof")
        search = store.evidence.search(store.champions.current(*SUBJECT))
        assert [one.time_us for one in search.attempts] == list(neighbour.times_us.values())
        return search.method, list(neighbour.times_us.values())

    store_champion(store, trials=[make_trial(2, 15.0), make_trial(4, 10.0)])
    store_champion(store, by_trace(), [make_trial(4, 5.0, "race")])
    assert searched() == ("op", [15, 10])
    try_by(store, "trace", make_trial(8, 6.0))
    assert searched() == ("trace", [6])


@pytest.mark.parametrize(("named", "read"), [("trace", "trace"), (None, "op"), ("later", None), ([], None)])
def test_a_snapshot_keeps_a_champion_whatever_its_method(named, read):
    entry = {**make_champion().to_json(), "method": named}
    (record,) = decode(encode(CHIP, "1", [entry])).records
    assert (Entry.of(record).method, Entry.of(record).time_us) == (read, 10)
