from dataclasses import replace

import pytest

from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.errors import InputError


def _kinds(store):
    return [event.kind for event in reversed(store.history.page(1).items)]


def _back(store):
    return store.pins.roll_back(1, pin=False).champion.config["BT"]


def test_tuning_times_a_pinned_champion_again_but_never_replaces_it(store):
    store_champion(store)
    pinned = store.pins.pin(1)
    assert store.pins.pin(1) == pinned
    faster = make_champion(BT=8, time_us=1.0)
    assert store.champions.promote(begin_run(store), faster) == pinned.champion
    store_champion(store, make_champion(time_us=11.0))
    assert (store.champions.get(1).pinned, store.champions.get(1).champion.time_us) == (True, 11.0)

    store_champion(store, make_champion(target=make_target(cann="9.0.0"), BT=2))
    found = [store.champions.best(make_workload(), CHIP, cann=cann) for cann in (None, "9.0.0")]
    assert [(one.id == 1, one.pinned) for one in found] == [(True, True), (False, False)]

    assert store.pins.unpin(1) == store.pins.unpin(1)
    assert store.champions.promote(begin_run(store), faster) == faster
    assert _kinds(store) == ["promoted", "pinned", "confirmed", "unpinned", "promoted"]


def test_a_pin_carries_the_times_of_its_own_config(store):
    first = make_champion(vendor_time_us=9.0, host_time_us=50.0)
    raced = [make_trial(8, 12.0), make_trial(8, 13.0, "race"), make_trial(1, 21.0, "race")]
    store_champion(store, first, [make_trial(2, 15.0), make_trial(4, 10.0, "race"), *raced])

    from_race = store.pins.pin(1, {"BT": 8}).champion
    assert (from_race.time_us, from_race.default_time_us, from_race.verdict) == (13.0, 21.0, raced[1].verdict)
    assert (from_race.vendor_time_us, from_race.host_time_us) == (None, None)
    from_search = store.pins.pin(1, {"BT": 2}).champion
    assert (from_search.time_us, from_search.default_time_us) == (15.0, None)
    assert store.pins.pin(1, {"BT": 4}).champion == first

    other_keys = replace(make_trial(4, 17.0), config=make_config(4, variant="split", parts=2))
    store.runs.add_trials(begin_run(store), [make_trial(8, 14.0, "race"), other_keys])
    assert store.pins.pin(1, {"BT": 8}).champion.time_us == 14.0
    assert store.pins.pin(1, other_keys.config).champion.time_us == 17.0


def test_a_config_without_good_evidence_on_the_target_cannot_be_pinned(store):
    wrong, crashed = make_rejected_trial(8, "wrong_output", "y is off"), make_rejected_trial(16, "crash", "")
    unlucky = [make_trial(32), make_rejected_trial(32, "measurement_error", "")]
    store_champion(store, trials=[wrong, make_trial(8), make_trial(16), crashed, *unlucky])
    store_champion(store, make_champion(target=make_target(cann="9.0.0")), [make_trial(2)])
    store_champion(store, make_champion(source="estimate"), [make_trial(2)])
    estimate = store.champions.find(make_workload(), make_target(), "estimate").id
    before = store.champions.page(), store.served.by_chip()
    for champion_id, rows, cause in [
        (1, 8, "wrong_output: y is off"),
        (1, 16, "rejected on this target: crash"),
        (1, 2, "no stored time.*pin --measure"),
        (estimate, 2, "outputs were never checked.*pin --measure"),
        (99, 2, "no champion 99"),
    ]:
        with pytest.raises(InputError, match=cause):
            store.pins.pin(champion_id, {"BT": rows})
    assert (store.champions.page(), store.served.by_chip()) == before
    assert store.pins.pin(1, {"BT": 32}).pinned


def test_each_rollback_goes_further_back_and_skips_what_proved_wrong(store):
    for rows, time_us in [(1, 40.0), (2, 30.0), (4, 20.0), (4, 21.0), (8, 10.0), (16, 5.0)]:
        store_champion(store, make_champion(BT=rows, time_us=time_us))
    store.runs.add_trials(begin_run(store), [make_rejected_trial(8, "wrong_output", "")])

    restored = store.pins.roll_back(1)
    assert (restored.champion, restored.pinned) == (make_champion(BT=4, time_us=21.0), True)
    assert _back(store) == 2
    store_champion(store, make_champion(BT=32))
    assert [_back(store), _back(store)] == [2, 1]
    with pytest.raises(InputError, match="no earlier config"):
        _back(store)


def test_a_config_that_reigned_twice_does_not_shorten_the_way_back(store):
    for rows in (1, 2, 1, 4):
        store_champion(store, make_champion(BT=rows))
    assert [_back(store) for _ in range(3)] == [1, 2, 1]
