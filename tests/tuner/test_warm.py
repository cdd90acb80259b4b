"""Stored neighbours and the estimate guide a search of an operator's real space."""

import contextlib
import time
from collections import Counter
from statistics import median

import pytest

from tests.support import landscape
from tests.support.fake_backend import FakeBackend
from tests.support.records import make_workload
from tiletune.core.chips import find_chip
from tiletune.core.results import Rejection
from tiletune.store import open_store
from tiletune.tuner.budget import Budget
from tiletune.tuner.search.space import Space
from tiletune.tuner.search.warm import ESTIMATES
from tiletune.tuner.tune import tune

WORKLOAD = make_workload(shape=(65536, 256))


def backend_with(**options):
    return FakeBackend(lambda config, n: landscape.time_us(config), verdict=landscape.verdict, **options)


def regret(result):
    champion = result.champion
    return landscape.regret(
        [champion.config], Space(champion.workload, find_chip(champion.target.chip)).configs
    )


def typical_us(backend):
    """Of the configs that the search chose to measure. The best there is takes about 13."""
    return median(map(landscape.time_us, backend.searched))


def test_a_cold_search_first_measures_slow_configs(store):
    backend = backend_with()
    result = tune(WORKLOAD, backend, store, Budget(6))
    assert typical_us(backend) > 20
    assert result.to_json()["warm_start"] == {"neighbours": [], "estimates": 0}


@pytest.mark.parametrize(
    ("shape", "options"),
    [((16384, 1024), {}), ((65536, 256), {"chip": "Ascend910B3"}), ((65536, 256), {"cann": "8.0.0"})],
    ids=["another shape", "another chip", "an older toolchain"],
)
def test_a_neighbour_makes_a_short_search_enough(store, shape, options):
    tune(make_workload(shape=shape), backend_with(**options), store)
    backend = backend_with()
    result = tune(WORKLOAD, backend, store, Budget(6))
    assert regret(result) <= 1.03
    assert typical_us(backend) < 16
    assert (result.reused, result.counts.measured) == (0, 6)
    [neighbour] = result.to_json()["warm_start"]["neighbours"]
    assert neighbour["shape"] == list(shape)


def test_fresh_ignores_neighbours(store):
    tune(WORKLOAD, backend_with(chip="Ascend910B3"), store, Budget(4))
    assert not tune(WORKLOAD, backend_with(), store, Budget(4), fresh=True).warm_start.neighbours


def test_the_estimate_guides_the_search_but_is_never_stored(store):
    backend = backend_with(estimator=lambda config: landscape.time_us(config) / 100)
    result = tune(WORKLOAD, backend, store, Budget(6))
    assert regret(result) <= 1.03
    assert typical_us(backend) < 16
    assert len(set(backend.estimated)) == result.warm_start.estimates == ESTIMATES
    stored = [one.trial for one in store.trials.page(result.run_id, rejected=False).items]
    assert {trial.time_us / landscape.time_us(trial.config) for trial in stored} == {1}


def test_measurements_overrule_an_estimate_that_is_backwards(store):
    backend = backend_with(estimator=lambda config: 1 / landscape.time_us(config))
    assert regret(tune(WORKLOAD, backend, store)) <= 1.03


def test_a_broken_estimate_costs_only_a_warning(store, caplog):
    result = tune(WORKLOAD, backend_with(estimator=lambda config: config["gone"]), store, Budget(4))
    assert (result.raced, result.warm_start.estimates) == (True, 0)
    assert "without estimates" in caplog.text


def test_nothing_is_estimated_where_there_is_no_choice_to_guide(store):
    backend = backend_with(estimator=landscape.time_us)
    tune(WORKLOAD, backend, store, configs=Space(WORKLOAD, backend.chip).configs[:8])
    tune(WORKLOAD, backend, store, Budget(4))
    assert set(backend.estimated) <= {backend.default(WORKLOAD)}  # For the champion's range of rows.


def test_estimates_take_a_tenth_of_a_time_budget(store, monkeypatch):
    backend = backend_with(estimator=landscape.time_us)
    monkeypatch.setattr(time, "monotonic", lambda: float(len(backend.estimated)))
    result = tune(WORKLOAD, backend, store, Budget(4, deadline=80))
    assert (result.warm_start.estimates, result.stopped_by) == (8, "trials")


class Tracing(FakeBackend):
    """Notes beside what each config was first compiled."""

    def __init__(self, estimator=landscape.time_us, **options):
        options |= {"verdict": landscape.verdict, "estimator": estimator, "method": "trace", "batch_size": 16}
        super().__init__(lambda config, n: landscape.time_us(config), **options)
        self.beside = {}

    def note(self, configs, place):
        self.beside = dict.fromkeys(configs, place) | self.beside

    def screen(self, workload, configs, deadline=None):
        self.note(configs, "nothing")
        return super().screen(workload, configs, deadline)

    def estimate(self, workload, configs, deadline=None):
        self.note(configs, "nothing")
        return super().estimate(workload, configs, deadline)

    def measure_rows(self, requests):
        self.note([config for one in requests for config in one.ahead], "the parser")
        return super().measure_rows(requests)

    @contextlib.contextmanager
    def compiling(self, jobs, deadline):
        before = len(self.checked)
        yield
        self.note([config for _, config in jobs], "checks" if self.checked[before:] else "nothing")


def test_most_compiles_of_a_traced_search_run_beside_other_work_and_its_choices_repeat(store, tmp_path):
    first, second = Tracing(), Tracing()
    result = tune(WORKLOAD, first, store, fresh=True)
    assert (result.counts.measured, regret(result) <= 1.01) == (30, True)
    assert [len(subjects) for subjects, repeats in first.batches if repeats == 30] == [12, 18]
    places = Counter(first.beside.values())
    # Half of the prior, and one more round at most, in place of those that overflow.
    assert 16 <= places["nothing"] <= 24
    assert places["the parser"] == 16
    assert 0 < places["checks"] <= 8
    with open_store(f"sqlite:///{tmp_path}/other.db") as other:
        tune(WORKLOAD, second, other, fresh=True)
    assert second.batches == first.batches


def test_traced_measurements_overrule_an_estimate_that_is_backwards(store):
    assert regret(tune(WORKLOAD, Tracing(lambda config: 1 / landscape.time_us(config)), store)) <= 1.03


def test_a_leader_that_fails_its_check_beside_compiles_is_timed_once_and_does_not_win(store):
    backend = Tracing()
    default = backend.default(WORKLOAD)

    def fastest():
        return min(set(backend.batches[0][0]) - {default}, key=landscape.time_us)

    backend.fault = lambda config: Rejection("wrong_output", "off") if config == fastest() else None
    result = tune(WORKLOAD, backend, store)
    assert (result.counts.failed, result.counts.measured) == (1, 30)
    assert result.champion.config != fastest()
    assert len(backend.searched) == len(set(backend.searched))
