import math
import random
from itertools import product
from statistics import median

import optuna
import pytest

from tests.support import landscape
from tiletune.tuner.sampler import CandidateSampler
from tiletune.tuner.search.acquisition import MAX_RESULTS
from tiletune.tuner.search.study import Search

GRID = [
    {"rows": rows, "columns": columns, "mode": mode, "buffered": buffered}
    for rows, columns, mode, buffered in product(range(1, 21), range(1, 11), "ab", (True, False))
]


def test_every_candidate_comes_once_and_then_none():
    search = Search(GRID[:23])
    seen = []
    while batch := search.ask(5):
        assert len(batch) == min(5, 23 - len(seen))
        seen += batch
        for index in batch:
            search.tell(index, None if index % 3 else 1.0 + index)
    assert sorted(seen) == list(range(23))


def test_first_candidates_come_first_unless_already_told():
    search = Search(GRID, first=[7, 3, 7, 500])
    search.tell(3, 1.0)
    assert search.ask(2) == [7, 500]


def test_the_same_seed_asks_the_same():
    assert Search(GRID, seed=1).ask(6) == Search(GRID, seed=1).ask(6) != Search(GRID, seed=2).ask(6)


def test_candidates_may_be_one_or_have_different_parameters():
    assert Search([{"rows": 1}]).ask(3) == [0]
    assert sorted(Search([{"rows": 1}, {"rows": 2, "split": 4}, {"mode": "a"}]).ask(9)) == [0, 1, 2]


def test_it_learns_where_candidates_fail():
    def fits(candidate):
        return candidate["rows"] <= 6

    search = Search(GRID)
    outcomes = []
    for _ in range(50):
        [index] = search.ask(1)
        outcomes.append(fits(GRID[index]))
        search.tell(index, 10.0 if outcomes[-1] else None)
    # Blind draws would fit 9 times in 30.
    assert sum(outcomes[20:]) >= 18


TILES = [
    {"variant": variant, "BT": rows, "BLOCK_N": columns, "grid_multiple": grid, "multibuffer": buffered}
    for variant, widths in (("whole_row", (1000, 1024)), ("column_loop", (128, 256, 336, 512)))
    for columns, rows, grid, buffered in product(
        widths, (1, 2, 3, 4, 6, 8, 11, 12, 13, 16, 20, 24, 32, 48), (1, 2, 4, 8), (True, False)
    )
]


def regret(search, budget, batch=1):
    """As in a tuning run, a config that does not fit is free."""
    timed = []
    while len(timed) < budget:
        for index in search.ask(batch):
            search.tell(index, landscape.result(TILES[index]))
            timed += [TILES[index]] * landscape.fits(TILES[index])
    return landscape.regret(timed[:budget], TILES)


def hint(transform, seed):
    sample = random.Random(seed).sample(TILES, 40)
    return [(tile, transform(landscape.time_us(tile)) if landscape.fits(tile) else None) for tile in sample]


@pytest.mark.parametrize("batch", [1, 5])
def test_it_finds_the_edge_of_a_cliff_that_random_draws_miss(batch):
    fitting = [tile for tile in TILES if landscape.fits(tile)]
    blind = median(landscape.regret(random.Random(seed).sample(fitting, 30), TILES) for seed in range(9))
    assert median(regret(Search(TILES, seed=seed), 30, batch) for seed in range(5)) <= 1.01 < 1.08 < blind


def test_a_hint_saves_measurements_whatever_its_unit():
    cold = median(regret(Search(TILES, seed=seed), 5) for seed in range(5))
    warm = median(regret(Search(TILES, hints=[hint(lambda time: time * 1e3, seed)]), 5) for seed in range(5))
    assert warm <= 1.05 < 1.2 < cold


def test_a_hint_that_is_backwards_is_overruled():
    assert (
        median(regret(Search(TILES, hints=[hint(lambda time: 1 / time, seed)]), 30) for seed in range(5))
        <= 1.03
    )


@pytest.mark.parametrize(
    "useless",
    [[], [(TILES[0], None)], [(tile, 5.0) for tile in TILES[:9]], [({"variant": "gone"}, 1.0), ({}, 2.0)]],
)
def test_a_hint_that_says_nothing_changes_nothing(useless):
    assert Search(TILES, hints=[useless]).ask(6) == Search(TILES).ask(6)


def test_it_goes_on_when_everything_fails_and_past_the_results_it_can_fit():
    search = Search(GRID)
    for index in range(2 * MAX_RESULTS):
        search.tell(index, None)
    [found] = search.ask(1)
    search.tell(found, 1.0)
    assert len({found, *search.ask(3), *range(2 * MAX_RESULTS)}) == 2 * MAX_RESULTS + 4


def test_the_sampler_serves_any_optuna_study():
    def speed(trial):
        tile = {
            name: trial.suggest_categorical(name, one.choices) for name, one in sampler.distributions.items()
        }
        return 1 / landscape.time_us(tile) if landscape.fits(tile) else -math.inf

    sampler = CandidateSampler(TILES, seed=0)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(speed, n_trials=60)
    assert len({TILES.index(trial.params) for trial in study.trials}) == 60
    assert landscape.regret([study.best_params], TILES) <= 1.03


def test_the_sampler_says_when_it_has_nothing_to_propose():
    sampler = CandidateSampler(GRID[:2])
    study = optuna.create_study(sampler=sampler)
    assert study.ask(sampler.distributions).params != study.ask(sampler.distributions).params
    with pytest.raises(ValueError, match="every candidate"):
        study.ask(sampler.distributions)
    with pytest.raises(ValueError, match="must differ"):
        CandidateSampler([GRID[0], GRID[0]])
