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
from tiletune.core.workload import Workload
from tiletune.store.champions.current import record
from tiletune.store.champions.revisions import next_revision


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


OWN = Workload.named("own_kernel", "fp16", (64, 1024))


def _withdraw(store):
    stored = store.champions.get(1)
    with store.database.writing() as connection:
        record(connection, stored.champion, "withdrawn", next_revision(connection, CHIP), stored.run_id)


@pytest.mark.parametrize("source", ["msprof", "cuda"])
def test_on_a_device_a_runner_up_of_a_users_function_needs_a_winners_checks(store, source):
    store_champion(store, make_champion(OWN, source=source, BT=2))
    raced = [make_trial(rows, phase="race") for rows in (1, 2, 4, 8)]
    store_champion(store, make_champion(OWN, source=source), raced)
    with pytest.raises(InputError, match=r"never watched.*pin --measure"):
        store.pins.pin(1, {"BT": 8})
    assert [store.pins.pin(1, {"BT": rows}).champion.config["BT"] for rows in (1, 2)] == [1, 2]
    assert store.pins.pin(1, {"BT": 8}, checked=(64, 64)).champion.suits == (64, 64)


def test_a_pin_restores_no_more_rows_than_were_just_checked(store):
    for rows in (2, 4):
        store_champion(store, make_champion(OWN, BT=rows, min_rows=32, max_rows=128))
    assert store.pins.former_range(1, make_config(2)) == (32, 128)
    assert store.pins.pin(1, {"BT": 2}, checked=(32, 64)).champion.suits == (32, 64)
    assert store.pins.pin(1, checked=(64, 128)).champion.suits == (64, 64)
    _withdraw(store)
    assert store.pins.former_range(1, make_config(4)) is None


@pytest.mark.parametrize(("BT", "pinned"), [(4, True), (8, False)])
def test_a_withdrawn_champion_keeps_its_pin_if_it_wins_again(store, BT, pinned):
    store_champion(store)
    store.pins.pin(1)
    _withdraw(store)
    store_champion(store, make_champion(BT=BT))
    stored = store.champions.get(1)
    assert (stored.champion.config["BT"], stored.pinned, stored.retired) == (BT, pinned, False)
