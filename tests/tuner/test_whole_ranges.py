"""Configs are chosen for a range as a whole, and what is printed is what is served."""

import itertools
import random
from statistics import fmean

import pytest

from tests.support.records import CHIP
from tests.tuner.test_ranges import FAMILY, Device, group, time_us
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.operators.protocol import tunable_of
from tiletune.tuner.budget import Budget
from tiletune.tuner.few_configs import by_breakpoints
from tiletune.tuner.ranges import tune_rows
from tiletune.tuner.row_times import RowTimes
from tiletune.tuner.tile_sizes import even_tiles
from tiletune.tuner.tune import tune


def served(store, rows):
    match = store.champions.best(FAMILY.with_rows(rows), CHIP, allow_estimates=True)
    return match and match.champion.config


def over_best(store, backend, counts):
    ratios = []
    for workload in map(FAMILY.with_rows, counts):
        best = min(
            time_us(workload.rows, one) for one in tunable_of("rms_norm").choices(workload, backend.chip)
        )
        ratios.append(
            time_us(workload.rows, served(store, workload.rows) or backend.default(workload)) / best
        )
    return ratios


def test_two_far_ends_get_nearly_the_best_config_at_every_row_count_between(store):
    backend = Device()
    backend.source, backend.method, backend.shares_traces = "estimate", None, False
    results = tune_rows([FAMILY.with_rows(100), FAMILY.with_rows(3000)], backend, store, Budget(12))
    counts = random.Random(1).sample(range(100, 3001), 60)
    assert fmean(over_best(store, backend, counts)) <= 1.02
    assert {one.champion.workload.rows for one in results} > {100, 128, 256, 512, 1024, 2048, 3000}

    whole = results[0].whole_range
    for (first, last), config in whole.pieces:
        assert served(store, first) == served(store, last) == config
    assert whole.compiles == len({config for _, config in whole.pieces}) > whole.default_compiles > 1


def test_a_breakpoint_that_gains_next_to_nothing_is_left_out(store):
    def faint(rows, config):
        return 10 + (config["BT"] > 64) + 1e-4 * time_us(rows, config)

    results = tune_rows(group("256..2048x128"), Device(faint, faint), store, Budget(12))
    assert results[0].whole_range.compiles <= results[0].whole_range.default_compiles
    assert [one.champion.workload.rows for one in results] == [256, 512, 1024, 2048]


def test_where_a_race_takes_minutes_no_row_count_is_added(store):
    backend = Device()
    backend.method, backend.shares_traces = "op", False
    results = tune_rows(group("256..1024x128"), backend, store, Budget(8))
    assert [one.champion.workload.rows for one in results] == [256, 512, 1024]
    assert max(over_best(store, backend, [256, 512, 1024])) <= 1.01


def test_a_config_that_only_estimates_favour_is_not_served(store):
    def truth(rows, config):
        return time_us(rows, config) * (1.5 if config["BT"] in (8, 9, 14, 16) else 1)

    backend = Device(truth)
    results = tune_rows(group("256..1024x128"), backend, store, Budget(12))
    for champion in (one.champion for one in results):
        assert champion.time_us == pytest.approx(truth(champion.workload.rows, champion.config))
    for rows in range(256, 1025, 7):
        default = backend.default(FAMILY.with_rows(rows))
        assert truth(rows, served(store, rows) or default) <= 1.10 * truth(rows, default)


@pytest.mark.parametrize("earlier", [700, 1030], ids=["inside", "outside"])
def test_an_earlier_champion_keeps_no_rows_that_it_has_lost(store, earlier):
    def flat(rows, config):
        return 10 + (config["BT"] != 32)

    old = tune(
        FAMILY.with_rows(earlier),
        Device(flat, flat),
        store,
        configs=[Device().default(FAMILY).replace(BT=32)],
    )
    assert old.champion.min_rows < 600 and served(store, 600)["BT"] == 32

    backend = Device()
    tune_rows(group("512..1024x128"), backend, store, Budget(12), fresh=True)
    assert max(over_best(store, backend, [600, 699, 700, 701, 900, 1000])) < 1.07


def test_tuning_a_range_again_adds_no_champions(store):
    first, second = (tune_rows(group("256..768x128"), Device(), store, Budget(12)) for _ in range(2))
    assert [one.champion.workload for one in second] == [one.champion.workload for one in first]
    assert second[0].whole_range == first[0].whole_range


def test_a_search_of_two_trials_tries_the_rows_divided_by_the_cores(store):
    assert tune(FAMILY.with_rows(48 * 19), Device(), store, Budget(2)).champion.config["BT"] == 19


@pytest.mark.parametrize(
    ("own", "per_core", "expected"), [(32, 13, [13]), (32, 52, [52, 26]), (8, 33, [9, 7]), ("own", 13, [13])]
)
def test_even_tiles_lie_on_both_sides_of_a_configs_own(own, per_core, expected):
    candidates = [Config(ROWS=size, COLS=columns) for size in range(1, 65) for columns in (64, 128)]
    found = even_tiles([Config(ROWS=own, COLS=128)], candidates, per_core)
    assert found == [Config(ROWS=size, COLS=128) for size in expected]


@pytest.mark.parametrize("span", [(1, 1), (1, 9000), (97, 98), (1000, 10**9)])
def test_stretches_fill_their_span_and_stay_few(span):
    stretches = RowTimes(Device(), FAMILY).stretches(span)
    assert [span[0], *(last + 1 for _, last in stretches)] == [
        *(first for first, _ in stretches),
        span[1] + 1,
    ]
    assert len(stretches) <= 17 * (span[1] // span[0]).bit_length()


def test_a_row_count_at_which_no_call_can_be_made_ends_a_range(store):
    def model(rows, config):
        if rows > 300:
            raise InputError("no such call")
        return time_us(rows, config)

    assert 256 <= tune(FAMILY.with_rows(256), Device(model=model), store, Budget(4)).champion.max_rows <= 300


def test_each_number_of_breakpoints_gets_its_least_loss():
    draw, configs = random.Random(0), [None, Config(BT=1), Config(BT=2)]
    for _ in range(30):
        ranges = [{one: draw.random() for one in draw.sample(configs, draw.randint(1, 3))} for _ in range(5)]
        least = {}
        for chosen in itertools.product(*ranges):
            count = sum(one != other for one, other in itertools.pairwise(chosen))
            loss = sum(losses[one] for losses, one in zip(ranges, chosen, strict=True))
            least[count] = min(least.get(count, (loss, [*chosen])), (loss, [*chosen]), key=lambda one: one[0])
        assert {count: one.configs for count, one in by_breakpoints(ranges).items()} == {
            count: chosen for count, (_, chosen) in least.items()
        }
