"""What opens, updates and closes a regression, when hosts differ and people step in."""

import pytest

from tests.nightly.test_nightly import WORKLOAD, device
from tests.support.records import CHIP
from tiletune.core.results import Rejection
from tiletune.kernels.operator import load_operator
from tiletune.nightly.plan import make_plan
from tiletune.nightly.retime import Unusable, retime
from tiletune.tuner.budget import Budget
from tiletune.tuner.try_config import try_config
from tiletune.tuner.tune import tune

DEFAULT = load_operator("rms_norm").default(WORKLOAD, device().chip)
A, B = (DEFAULT.replace(BT=rows) for rows in (1, 2))


def host(times, **options):
    """`times` is A's time, or those of several configs."""
    times = times if isinstance(times, dict) else {A: times}
    return device(lambda config, n: times.get(config, 100.0), **options)


def tuned(store, backend, fresh=False):
    return tune(WORKLOAD, backend, store, Budget(3), configs=[A, B], fresh=fresh).champion


def night(store, backend):
    own = store.champions.find(WORKLOAD, backend.target("rms_norm"), "msprof")
    return retime(own or store.champions.get(1), backend, store, None, None)


def states(store):
    return [(one.resolution, one.latest_us) for one in store.regressions.page(chip=CHIP).items]


@pytest.fixture(autouse=True)
def _champion_at_10_5_us(store):
    tuned(store, host(10.5))


@pytest.mark.parametrize("old", ["8.5.0", "8.3.0"])
def test_a_host_that_is_not_upgraded_closes_nothing_that_the_upgrade_opened(store, old):
    assert night(store, host(12.6, cann="9.0.0")).regression
    night(store, host(10.5, cann=old))
    tuned(store, host(10.5, cann=old))
    assert states(store) == [(None, 12.6)]
    assert [task.reason for task in make_plan(host(10.5, cann=old), store)] == ["retime"]
    night(store, host(10.5, cann="9.1.0"))
    assert states(store) == [("recovered", 10.5)]


def test_it_is_superseded_once_only_older_hosts_are_left(store):
    night(store, host(12.6, cann="9.0.0"))
    for _ in range(7):
        assert states(store) == [(None, 12.6)]
        night(store, host(10.5))
    assert states(store) == [("superseded", 12.6)]


def test_a_faster_upgrade_is_no_baseline_for_a_host_that_lacks_it(store):
    tuned(store, host(8, cann="9.0.0"))
    for _ in range(3):
        night(store, host(8, cann="9.0.0"))
    assert night(store, host(10.5)).regression is None
    assert night(store, host(10.5, cann="9.0.0")).regression


def test_accepting_takes_the_latest_time_as_the_normal(store):
    opened = night(store, host(12.6)).regression
    night(store, host(15.75))
    assert store.regressions.accept(opened.id).latest_us == 15.75
    after = night(store, host(15.75))
    assert (after.regression, after.baseline_us) == (None, pytest.approx(15.75))
    assert night(store, host(20)).regression


@pytest.mark.parametrize("open_before", [False, True])
def test_the_time_of_a_wrong_config_is_no_baseline(store, open_before):
    if open_before:
        night(store, host(12.6))
    wrong = host({A: 10.5, B: 17.0}, fault={A: Rejection("wrong_output", "NaN")}.get)
    with pytest.raises(Unusable):
        night(store, wrong)
    assert tuned(store, wrong, fresh=True).config == B
    assert night(store, wrong).regression is None
    assert states(store) == [("superseded", 12.6)] * open_before


@pytest.mark.parametrize(("other_us", "resolution"), [(10.4, "retuned"), (10.8, "retuned"), (11.1, None)])
def test_tuning_by_hand_brings_it_up_to_date(store, other_us, resolution):
    night(store, host(12.6))
    tuned(store, host({A: 12.6, B: other_us}), fresh=True)
    assert states(store) == [(resolution, other_us)]


def test_only_a_new_time_judges_a_rollback(store):
    tuned(store, host({A: 10.5, B: 10.3}), fresh=True)
    night(store, host({A: 10.5, B: 12.6}))
    store.pins.roll_back(1)
    store.pins.unpin(1)
    assert states(store) == [(None, 12.6)]
    night(store, host({A: 10.4, B: 12.6}))
    assert states(store) == [("retuned", 10.4)]


def test_a_pin_that_was_measured_brings_a_new_time(store):
    night(store, slow := host({A: 12.6, B: 10.6}))
    store.pins.pin(1, B, checked=try_config(WORKLOAD, B, slow, store)[1])
    assert states(store) == [("retuned", 10.6)]


@pytest.mark.parametrize("accepted_first", [False, True])
def test_a_restored_config_is_judged_by_no_time_of_another_config_or_from_before(store, accepted_first):
    tuned(store, host({A: 10.5, B: 8.0}), fresh=True)
    night(store, host({A: 10.5, B: 8.0}))
    opened = night(store, slow := host({A: 13.65, B: 10.4})).regression
    steps = [lambda: store.pins.roll_back(1), lambda: store.regressions.accept(opened.id)]
    for step in steps[:: -1 if accepted_first else 1]:
        step()
    assert [night(store, slow).regression for _ in range(2)] == [None, None]
    assert states(store) == [("accepted", 10.4)]
    assert night(store, host(18.0)).regression.baseline_us == pytest.approx(13.65)


def test_only_its_own_target_judges_one_that_came_with_no_upgrade(store):
    tuned(store, host(10.5, cann="9.0.0"))
    for _ in range(3):
        night(store, host(13))
        night(store, host(10.5, cann="9.0.0"))
    assert states(store) == [(None, 13)]
    for _ in range(6):
        night(store, host(10.5, cann="9.0.0"))
    assert states(store) == [("superseded", 13)]


def test_an_upgraded_host_without_a_champion_keeps_it_open(store):
    for _ in range(8):
        night(store, host(12.6, cann="9.0.0"))
        night(store, host(10.5))
    assert states(store) == [(None, 12.6)]


@pytest.mark.parametrize(("accepted", "right"), [(A, B), (B, A)])
def test_an_accepted_time_is_no_baseline_once_its_config_is_banned(store, accepted, right):
    opened = night(store, host(12.6)).regression
    tuned(store, host({A: 12.6, accepted: 12}), fresh=True)
    store.regressions.accept(opened.id)
    wrong = host({right: 17.0}, fault={accepted: Rejection("wrong_output", "NaN")}.get)
    with pytest.raises(Unusable):
        night(store, wrong)
    assert tuned(store, wrong, fresh=True).config == right
    assert night(store, wrong).regression is None


def test_a_wrong_output_on_an_upgraded_host_bans_the_config_there(store):
    upgraded = host(10.5, cann="9.0.0", fault={A: Rejection("wrong_output", "NaN")}.get)
    for backend in (upgraded, host(10.5, cann="9.0.0")):  # A fault need not show every night.
        with pytest.raises(Unusable, match="NaN"):
            night(store, backend)
    assert list(store.bans.of(WORKLOAD, upgraded.target("rms_norm"))) == [A]
    assert store.champions.best(WORKLOAD, CHIP, cann="9.0.0") is None
    assert store.champions.best(WORKLOAD, CHIP, cann="8.5.0").champion.config == A


def test_a_slowdown_on_the_night_after_a_large_gain_is_caught(store):
    assert tuned(store, host({A: 10.5, B: 6.0}), fresh=True).config == B
    assert night(store, host({A: 10.5, B: 8.0})).regression.baseline_us == pytest.approx(6)
