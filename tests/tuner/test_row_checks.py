"""A winner of a user's function is checked at the other row counts that it would serve."""
# ruff: noqa: F811 (fixtures)

from functools import partial

import pytest
import torch

from tests.launchers.conftest import _own_operators, _own_records, recorded, user  # noqa: F401
from tests.launchers.mutant_tuning import ROWS, WIDTH, mutants, offline  # noqa: F401
from tests.support.records import make_champion, store_champion
from tiletune.core.checked_rows import rows_to_check
from tiletune.core.config import Config
from tiletune.core.deadline import OutOfTime
from tiletune.core.results import Rejection
from tiletune.core.usage import Post, Usage
from tiletune.launchers.calls import call_cache
from tiletune.operators.protocol import tunable_of
from tiletune.tuner.calls import ready
from tiletune.tuner.ranges import tune_rows
from tiletune.tuner.row_checks import Faulty, RowChecks
from tiletune.tuner.try_config import try_config
from tiletune.tuner.tune import tune

X = torch.randn(ROWS, WIDTH)
WHOLE = ROWS // 2, 2 * ROWS
RIGHT, FLOOR = Config(BT=4, fault="none"), Config(BT=8, fault="floor")


@pytest.fixture
def elsewhere(offline, monkeypatch):
    """Replaces the outcome of checks at other row counts than the tuned one."""
    check = offline.check

    def replace_by(outcome):
        def checked(workload, configs, deadline=None):
            if workload.rows == ROWS:
                return check(workload, configs, deadline)
            return [outcome(workload.rows, config) for config in configs]

        monkeypatch.setattr(offline, "check", checked)

    return replace_by


def out_of_time(rows, config):
    raise OutOfTime("the time budget is used up")


def test_the_next_best_wins_and_serves_its_whole_range(offline, store, recorded):
    workload = recorded("row_softmax", X)
    result = tune(workload, offline, store, configs=[FLOOR, Config(BT=8, fault="capped"), RIGHT])
    assert (result.champion.config, result.champion.suits, result.raced) == (RIGHT, WHOLE, True)
    assert "won a race, but was rejected: wrong_output: at " in result.notes[0]
    assert {one["fault"] for one in store.bans.of(workload, result.champion.target)} == {"floor", "capped"}


def test_a_right_config_is_not_lost_behind_a_wrong_one_that_launches_alike(offline, store, recorded):
    twin = Config(BT=8, fault="none")
    result = tune(recorded("row_softmax", X), offline, store, configs=[FLOOR, twin, RIGHT])
    assert (result.counts.collapsed, result.champion.config, result.champion.suits) == (1, twin, WHOLE)


def test_neighbours_leave_no_gap_and_share_no_wrong_config(offline, store, recorded):
    workload = recorded("row_softmax", X)
    low, high = (one.champion for one in tune_rows([workload.with_rows(32), workload], offline, store))
    assert low.config["fault"] == high.config["fault"] == "none"
    assert (low.min_rows, low.max_rows + 1, high.max_rows) == (16, high.min_rows, 2 * ROWS)


def test_where_the_default_raises_nothing_is_learnt(offline, store, recorded):
    workload = recorded("whole_dozens", X)
    champion = tune(workload, offline, store, configs=[FLOOR]).champion
    assert champion.config == FLOOR and champion.suits == (ROWS, ROWS)
    assert not store.bans.of(workload, champion.target)


def test_a_config_is_not_judged_where_it_is_not_among_the_choices(offline, store, recorded):
    workload = recorded("dividing_tiles", X)
    champion = tune(workload, offline, store).champion
    assert champion.config == {"BT": 8} and not store.bans.of(workload, champion.target)


def test_a_row_count_that_cannot_be_judged_costs_its_side(offline, store, recorded, elsewhere):
    elsewhere(lambda rows, config: Rejection("unchecked", "too slow") if rows > ROWS + 1 else None)
    champion = tune(recorded("row_softmax", X), offline, store, configs=[RIGHT]).champion
    assert (champion.config, champion.suits) == (RIGHT, (ROWS // 2, ROWS))


def test_a_deadline_leaves_only_what_was_checked(offline, store, recorded, elsewhere, monkeypatch):
    workload = recorded("row_softmax", X)

    def tuned():
        result = tune(workload, offline, store, configs=[RIGHT])
        return result.champion.suits, result.raced

    elsewhere(out_of_time)
    assert tuned() == ((ROWS, ROWS), False)
    elsewhere(lambda rows, config: None)
    assert tuned() == (WHOLE, True)
    elsewhere(out_of_time)
    assert tuned() == (WHOLE, False)


def test_an_incumbent_that_crashes_in_its_range_loses_its_place(offline, store, recorded, elsewhere):
    workload = recorded("row_softmax", X)
    elsewhere(lambda rows, config: None)
    assert tune(workload, offline, store, configs=[RIGHT]).champion.config == RIGHT
    elsewhere(lambda rows, config: Rejection("crash", "a fault") if config == RIGHT else None)
    champion = tune(workload, offline, store, configs=[RIGHT]).champion
    assert champion.config == champion.default_config and not store.bans.of(workload, champion.target)

    # Its old range would come back with a pin, so a new time alone does not clear it.
    assert try_config(workload, RIGHT, offline, store)[0].measurement.rejection.cause == "crash"


def test_a_pin_gives_a_new_config_only_the_row_count_that_was_checked(offline, store, recorded):
    workload = recorded("row_softmax", X)
    champion = tune(workload, offline, store, configs=[RIGHT]).champion
    assert try_config(workload, FLOOR, offline, store)[0].time_us
    stored = store.champions.find(workload, champion.target, champion.source)
    assert store.pins.pin(stored.id, dict(FLOOR)).champion.suits == (ROWS, ROWS)
    assert store.pins.roll_back(stored.id).champion.suits == WHOLE


def test_a_measured_pin_gives_back_only_the_rows_that_its_checks_covered(offline, store, recorded, elsewhere):
    workload = recorded("row_softmax", X)
    elsewhere(lambda rows, config: None)
    champion = tune(workload, offline, store, configs=[RIGHT]).champion
    stored = store.champions.find(workload, champion.target, champion.source)
    elsewhere(lambda rows, config: Rejection("unchecked", "too slow") if rows > ROWS + 1 else None)
    _, checked = try_config(workload, RIGHT, offline, store)
    assert champion.suits == WHOLE
    assert store.pins.pin(stored.id, checked=checked).champion.suits == (ROWS // 2, ROWS)


@pytest.mark.parametrize("promoted_on_it", [True, False])
def test_a_champion_that_differs_on_a_post_yields_only_if_it_was_promoted_on_that_post(
    offline, store, recorded, promoted_on_it
):
    workload = recorded("row_softmax", X)
    calls = dict(call_cache.of_width(workload.op, workload.width))
    call_cache.forget(workload)
    store.demand.add_posts([Post(offline.chip.name, [Usage(workload, 1)], calls=calls)])
    if promoted_on_it:
        ready(workload, offline.chip, store)
    target = offline.target(workload.op)
    store_champion(store, make_champion(workload, target, "estimate", config=FLOOR, max_rows=2 * ROWS))

    result = tune(workload, offline, store, configs=[FLOOR, RIGHT])
    assert result.champion.config == (RIGHT if promoted_on_it else FLOOR)
    assert ("stays, as its check decides nothing" in str(result.notes)) != promoted_on_it
    assert not store.bans.of(workload, target)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["none", "floor", "capped", "unmasked", "aligned", "band", "large_aligned"])
def test_witnesses_spare_the_large_counts_and_no_fault(offline, recorded, monkeypatch, fault):
    workload, check, checked = recorded("add", *[torch.randn(768, WIDTH)] * 2), offline.check, []
    monkeypatch.setattr(offline, "check", lambda one, *rest: checked.append(one.rows) or check(one, *rest))
    cover = partial(RowChecks(offline).cover, workload, Config(BT=8, fault=fault), (640, 1536))
    if fault == "none":
        assert cover().suits == (640, 1536) and sum(rows >= 640 for rows in checked) <= 3
    else:
        with pytest.raises(Faulty) as raised:
            cover()
        assert 640 <= raised.value.seen_at.rows <= 1536


@pytest.mark.slow
def test_neighbours_with_one_config_are_checked_as_one_range(offline, store, recorded, elsewhere):
    workload, seen = recorded("row_softmax", X), set()
    elsewhere(
        lambda rows, config: (
            seen.add(rows) or (Rejection("wrong_output", "off") if config["fault"] != "none" else None)
        )
    )
    champions = [one.champion for one in tune_rows([workload.with_rows(32), workload], offline, store)]
    assert champions[0].config == champions[-1].config != champions[0].default_config
    whole, tiles = (16, 2 * ROWS), tunable_of(workload.op).tiles(workload, champions[0].config, offline.chip)
    assert seen >= set(rows_to_check(workload.with_rows(32), whole, tiles, offline.chip)) - {ROWS}
    assert champions[0].max_rows not in seen or champions[-1].min_rows not in seen
