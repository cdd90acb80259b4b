import random

import pytest

from tiletune.nightly.detect import HISTORY, baseline


def rates(nights, noise, slowdown, series=2000):
    """The shares of slowed and of unchanged nights that are flagged, after `nights()` of history."""
    generator = random.Random(5)
    caught = false = 0
    for _ in range(series):
        normal = baseline([generator.gauss(100, 100 * noise) for _ in range(nights(generator))])
        for _ in range(10):
            caught += normal.is_exceeded_by((1 + slowdown) * generator.gauss(100, 100 * noise))
            false += normal.is_exceeded_by(generator.gauss(100, 100 * noise))
    return caught / series / 10, false / series / 10


@pytest.mark.parametrize(("shortest", "longest"), [(1, HISTORY), (7, 7), (HISTORY, HISTORY)])
def test_ten_percent_is_caught_through_two_percent_of_noise(shortest, longest):
    caught, false = rates(lambda generator: generator.randint(shortest, longest), 0.02, 0.10)
    print(f"{shortest} to {longest} nights: {caught:.1%} of slowdowns, {false:.2%} of unchanged nights")
    assert caught >= 0.95
    assert false < 0.01


def test_the_margin_follows_the_noise_that_a_history_shows():
    assert rates(lambda _: HISTORY, 0.005, 0.04, series=100)[0] > 0.99
    assert rates(lambda _: HISTORY, 0.08, 0, series=200)[1] < 0.1


def test_a_lasting_slowdown_never_becomes_the_normal():
    normal = baseline([100] * 10 + [120] * 30)
    assert (normal.time_us, normal.last_normal) == (pytest.approx(100), 9)


def test_a_creeping_slowdown_is_caught():
    times = [100 * 1.004**night for night in range(HISTORY)]
    assert any(baseline(times[:night]).is_exceeded_by(times[night]) for night in range(1, HISTORY))


def test_a_lasting_improvement_is_the_new_normal_but_one_lucky_night_is_not():
    assert baseline([100] * 20 + [80, 80]).is_exceeded_by(90)
    assert not baseline([100] * 20 + [50]).is_exceeded_by(101)
    assert not baseline([100] * 10 + [50] + [100] * 10).is_exceeded_by(101)


def test_estimates_have_no_noise_to_hide_in():
    assert baseline([100], exact=True).is_exceeded_by(102)
    assert not baseline([100], exact=True).is_exceeded_by(100.5)
