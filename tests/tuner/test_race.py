import random
import time
from statistics import mean

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.records import make_config, make_workload
from tiletune.backends.base import VENDOR
from tiletune.backends.registry import OP, TRACE
from tiletune.core.results import Rejection
from tiletune.tuner.pace import Pace
from tiletune.tuner.race.decision import RESERVES
from tiletune.tuner.race.rounds import race

HOLDER, CHALLENGER, *OTHERS = (make_config(rows) for rows in range(1, 6))
FINALISTS = OP.repeats.finalists
UNREADABLE = Rejection("measurement_error", "the profile was cut short")


def run(timer, entrants=(HOLDER, CHALLENGER), **options):
    backend = FakeBackend(timer, **options)
    return race(backend, make_workload(), entrants, [HOLDER]), backend


def winners(challenger_us, noise, races=200):
    draw = random.Random(0)

    def timer(config, n):
        return (challenger_us if config == CHALLENGER else 10) * draw.gauss(1, noise)

    return [run(timer, (HOLDER, CHALLENGER, *OTHERS))[0].winner for _ in range(races)]


def test_noise_among_equal_configs_almost_never_unseats_the_holder():
    assert winners(10, noise=0.05).count(HOLDER) >= 197


@pytest.mark.parametrize(("challenger_us", "noise"), [(8, 0.05), (9.6, 0.01)])
def test_a_real_gain_wins_through_the_noise(challenger_us, noise):
    assert winners(challenger_us, noise).count(CHALLENGER) >= 190


def test_a_clear_lead_costs_one_interleaved_heat():
    outcome, backend = run(lambda config, n: 5 if config == CHALLENGER else 10)
    assert outcome.winner == CHALLENGER
    assert backend.batches == [([HOLDER, CHALLENGER, VENDOR], 5)]


def test_a_lead_that_does_not_repeat_in_the_final_is_no_win():
    outcome, backend = run(lambda config, n: (9.7 if config == CHALLENGER and n < 5 else 10) + n % 3 * 0.1)
    assert outcome.winner == HOLDER
    assert backend.batches[1] == ([HOLDER, CHALLENGER], 9)
    assert len(outcome.readings[HOLDER].samples_us) == 14


@pytest.mark.parametrize(
    ("failing", "rejection", "expected"),
    [
        (CHALLENGER, Rejection("crash", "aborted"), HOLDER),
        (HOLDER, Rejection("crash", "aborted"), CHALLENGER),
        (HOLDER, UNREADABLE, HOLDER),
        (CHALLENGER, UNREADABLE, HOLDER),
    ],
)
def test_a_failure_in_the_final(failing, rejection, expected):
    def timer(config, n):
        return (
            rejection if config == failing and n >= 5 else (9.7 if config == CHALLENGER else 10) + n % 3 / 10
        )

    assert run(timer)[0].winner == expected


@pytest.mark.parametrize(("challenger_us", "expected"), [(9.999, CHALLENGER), (10, HOLDER)])
def test_estimates_are_read_once_and_a_tie_stays(challenger_us, expected):
    outcome, backend = run(
        lambda config, n: challenger_us if config == CHALLENGER else 10,
        (CHALLENGER, HOLDER),
        source="estimate",
    )
    assert outcome.winner == expected
    assert [repeats for _, repeats in backend.batches] == [1]


THIRTY = [make_config(rows) for rows in range(1, 31)]


def search_and_race(times, noise, draw):
    """The winner's true time over the best one's, and the race's readings. The first config holds."""
    true = dict(zip(THIRTY, times, strict=True))
    backend = FakeBackend(lambda config, n: true[config] * draw.gauss(1, noise))
    searched = {config: backend.timer(config, 0) for config in THIRTY[1:]}
    ranking = sorted(searched, key=searched.get)

    def reserves(limit_us):
        return [config for config in ranking[FINALISTS:] if searched[config] <= limit_us][:RESERVES]

    outcome = race(backend, make_workload(), [HOLDER, *ranking[:FINALISTS]], [HOLDER], reserves=reserves)
    return true[outcome.winner] / min(times), backend.readings.total()


@pytest.mark.parametrize(
    ("slowest", "noise", "least_right", "most_readings"),
    [(1.15, 0.05, 96, 220), (2.0, 0.05, 98, 100), (1.15, 0.01, 100, 40)],
)
def test_the_winner_is_within_three_percent_of_the_best_tried(slowest, noise, least_right, most_readings):
    draw = random.Random(0)
    races = [search_and_race([draw.uniform(1, slowest) for _ in THIRTY], noise, draw) for _ in range(100)]
    right, readings = sum(ratio <= 1.03 for ratio, _ in races), mean(count for _, count in races)
    print(
        f"\nup to {slowest} times the best, {noise:.0%} noise: {right} of 100 right, {readings:.0f} readings"
    )
    assert right >= least_right
    assert readings <= most_readings


def test_one_stalled_launch_decides_nothing():
    outcome, _ = run(
        lambda config, n: 10 + n % 3 / 50 if config == HOLDER else 90 if n == 2 else 9 + n % 3 / 50
    )
    assert outcome.winner == CHALLENGER


def test_past_its_planned_end_a_race_takes_only_a_heat_and_a_short_final():
    draw = random.Random(1)
    backend = FakeBackend(lambda config, n: (10 if config == HOLDER else 9.6) * draw.gauss(1, 0.05))
    race(
        backend, make_workload(), [HOLDER, CHALLENGER, *OTHERS], [HOLDER], Pace(planned_end=time.monotonic())
    )
    assert [repeats for _, repeats in backend.batches] == [5, 9]


@pytest.mark.parametrize(("challenger_us", "finished"), [(9.6, False), (5, True)])
def test_a_race_that_time_cuts_short_while_in_doubt_is_unfinished(challenger_us, finished):
    draw = random.Random(1)
    backend = FakeBackend(lambda config, n: (10 if config == HOLDER else challenger_us) * draw.gauss(1, 0.05))
    outcome = race(
        backend, make_workload(), [HOLDER, CHALLENGER], [HOLDER], Pace(planned_end=time.monotonic())
    )
    assert (outcome.finished, outcome.winner) == (finished, CHALLENGER if finished else HOLDER)


def test_by_trace_a_gain_of_two_percent_wins_through_the_noise_in_three_traces():
    draw = random.Random(0)

    def timer(config, n):
        return (9.8 if config == CHALLENGER else 10) * draw.gauss(1, 0.05)

    races = [run(timer, (HOLDER, CHALLENGER, *OTHERS), method="trace") for _ in range(40)]
    assert sum(outcome.winner == CHALLENGER for outcome, _ in races) >= 38
    assert mean(len(backend.batches) for _, backend in races) <= 3
    assert all(len(subjects) * repeats <= 1000 for _, one in races for subjects, repeats in one.batches)


def test_a_trace_that_runs_faster_than_the_heat_changes_no_ratio():
    draw = random.Random(0)

    def timer(config, n):
        in_heat = n < TRACE.repeats.heat
        return {HOLDER: 10, CHALLENGER: 9.7}.get(config, 12) * draw.gauss(1, 0.05) * (1 if in_heat else 0.8)

    outcome, backend = run(timer, (HOLDER, CHALLENGER, OTHERS[0]), method="trace")
    assert (outcome.winner, len(backend.batches)) == (CHALLENGER, 2)
    ratio = outcome.readings[OTHERS[0]].time_us / outcome.readings[CHALLENGER].time_us
    assert ratio == pytest.approx(12 / 9.7, rel=0.02)
