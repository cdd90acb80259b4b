"""Several row counts in one search, and the rows that their champions then serve."""

import math
import random
import time
from statistics import fmean

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.records import CHIP, make_workload
from tiletune.backends.base import VENDOR
from tiletune.backends.offline import OfflineBackend
from tiletune.core.chips import find_chip
from tiletune.core.deadline import ensure_time_left
from tiletune.core.errors import DeviceError, InputError
from tiletune.core.results import Measurement, Rejection
from tiletune.core.row_ranges import cautious_range
from tiletune.core.serving import Wanted
from tiletune.operators.protocol import tunable_of
from tiletune.tuner.budget import Budget
from tiletune.tuner.groups import group_of
from tiletune.tuner.ranges import tune_rows
from tiletune.tuner.suite import load_suite, parse_suite
from tiletune.tuner.tune import tune

FAMILY = make_workload(dtype="bf16", shape=(1, 128))


def group(shape):
    return group_of("rms_norm", "bf16", shape, {})


def time_us(rows, config):
    """48 cores take tiles in turn, so the time rises in steps."""
    trips = math.ceil(math.ceil(rows / config["BT"]) / 48)
    others = (config.variant != "whole_row") + (not config["multibuffer"]) + (config["grid_multiple"] > 1)
    return (2 + trips * (0.6 + 0.1 * config["BT"])) * (1 + 0.1 * others)


class Device(FakeBackend):
    """Its times depend on the row count. `model` gives its estimates."""

    shares_traces = True

    def __init__(self, truth=time_us, model=time_us, wrong=lambda rows, config: False):
        super().__init__(method="trace", batch_size=16)
        self.truth, self.model, self.wrong, self.traces = truth, model, wrong, []

    def measure_rows(self, requests):
        self.traces.append(requests)
        return super().measure_rows(requests)

    def measure(self, workload, subjects, repeats, deadline=None):
        ensure_time_left(deadline)
        times = [1.0 if one == VENDOR else self.truth(workload.rows, one) for one in subjects]
        return [Measurement((one,) * min(repeats, 5)) for one in times]

    def estimate(self, workload, configs, deadline=None):
        return [Measurement((self.model(workload.rows, one),) if self.model else ()) for one in configs]

    def check(self, workload, configs, deadline=None):
        return [
            Rejection("wrong_output", "off") if self.wrong(workload.rows, one) else None for one in configs
        ]


def slowdowns(store, backend, row_counts, timer=time_us):
    """The served config's time over the default's."""
    index, ratios = store.served.of(CHIP), []
    configs = {one.id: one.champion.config for one in store.champions.page().items}
    for workload in map(FAMILY.with_rows, row_counts):
        found = index.best(workload, Wanted())
        served, default = found and configs[found[0].id], backend.default(workload)
        same = served in (None, default)
        ratios.append(1.0 if same else timer(workload.rows, served) / timer(workload.rows, default))
    return ratios


def test_by_the_real_compilers_estimates_nothing_served_is_slower_than_untuned(store):
    with OfflineBackend(find_chip(CHIP)) as backend:

        def estimate(rows, config):
            return backend.estimate(FAMILY.with_rows(rows), [config])[0].time_us

        small = tune(
            FAMILY.with_rows(8), backend, store, Budget(3), configs=[backend.default(FAMILY).replace(BT=1)]
        )
        assert estimate(4096, small.champion.config) > 2 * estimate(
            4096, backend.default(FAMILY.with_rows(4096))
        )
        assert small.champion.min_rows < 8 < small.champion.max_rows
        assert slowdowns(store, backend, [4096, 131072], estimate) == [1, 1]

        # It fills each core once. As an older champion it has no stored range.
        full = FAMILY.with_rows(768)
        first, last = cautious_range(full.rows, 1.0, 1.0)
        for rows in (first, last, last + 1):
            ratio = estimate(rows, backend.default(full)) / estimate(
                rows, backend.default(full.with_rows(rows))
            )
            assert (ratio <= 1.10) == (rows <= last)

        results = tune_rows(group("8..48x128"), backend, store, Budget(6))
        edges = [rows + step for one in results for rows in one.champion.suits for step in (-1, 0, 1)]
        between = slowdowns(store, backend, range(8, 49), estimate)
        assert max(between + slowdowns(store, backend, [*edges, *range(1, 100)], estimate)) <= 1.10
        assert fmean(between) < 1


@pytest.mark.parametrize("model", [time_us, None], ids=["estimates", "no estimates"])
def test_a_range_shares_traces_and_is_never_slower_between_its_row_counts(store, model):
    backend = Device(model=model)
    results = tune_rows(group("300..4096x128"), backend, store, Budget(12))
    by_rows = {one.champion.workload.rows: one for one in results}
    asked = [by_rows[rows] for rows in (300, 512, 1024, 2048, 4096)]
    assert all(one.raced for one in results)
    heats = [trace for trace in backend.traces if VENDOR in trace[0].subjects]
    assert [len(trace) for trace in heats] == [len(results)]
    if model:
        assert [one.counts.measured == 12 for one in asked] == [True, False, False, False, True]
    else:
        assert [one.counts.measured for one in results] == [12, 4, 4, 4, 12]
        assert [one.workload.rows for one in results[2].warm_start.neighbours] == [300, 4096]
    limits = [rows for one in results for rows in one.champion.suits]
    assert limits == sorted(limits)
    ratios = slowdowns(store, backend, range(1, 9000, 3))
    assert max(ratios) <= 1.10
    assert fmean(ratios[100:1365]) < 1


def test_row_counts_that_can_share_a_config_do(store):
    def flat(rows, config):
        return 10 + 0.01 * random.Random(f"{rows} {config.key}").random() + (config["BT"] != 2)

    results = tune_rows(group("4..64x128"), Device(flat, flat), store)
    assert len({one.champion.config for one in results}) == 1
    served = [rows for one in results for rows in range(one.champion.min_rows, one.champion.max_rows + 1)]
    assert served == list(range(2, 129))


def test_a_breakpoint_lies_where_the_next_config_becomes_faster(store):
    def crossing(rows, config):
        return {2: 5 + rows / 100, 4: 6.805}.get(config["BT"], 10)

    results = tune_rows(group("100..200x128"), Device(crossing, crossing), store, Budget(500))
    assert [one.champion.config["BT"] for one in results] == [2, 2, 4]
    assert 165 <= results[1].champion.max_rows == results[2].champion.min_rows - 1 <= 185


def test_the_device_overrules_estimates_between_the_row_counts(store):
    def model(rows, config):
        return 10 + (config["BT"] != 2)

    def truth(rows, config):
        return model(rows, config) * (3 if config["BT"] == 2 and rows > 40 else 1)

    backend = Device(truth, model)
    results = tune_rows(group("16..32x128"), backend, store)
    assert results[-1].champion.config["BT"] == 2
    assert max(slowdowns(store, backend, range(1, 100), truth)) == 1


def test_on_a_gpu_a_single_shape_gets_the_rows_at_which_it_was_measured_to_keep_up(store):
    def truth(rows, config):
        return (10 + (config["BT"] != 2)) * (3 if config["BT"] == 2 and rows > 40 else 1)

    backend = Device(truth, None)
    backend.source, backend.method = "cuda", None
    champion = tune(FAMILY.with_rows(32), backend, store).champion
    assert champion.config["BT"] == 2
    assert champion.min_rows == 16 and 32 < champion.max_rows <= 40


def test_a_config_that_is_wrong_at_one_row_count_wins_at_none(store):
    def truth(rows, config):
        return 10 + (config["BT"] != 2)

    results = tune_rows(
        group("8..32x128"),
        Device(truth, None, lambda rows, one: rows == 16 and one["BT"] == 2),
        store,
        Budget(8),
    )
    banned = store.bans.of(FAMILY, results[0].champion.target)
    assert banned and len(results) == 3
    assert not {one.champion.config for one in results} & banned.keys()


def test_a_row_count_that_fails_costs_only_itself_and_a_broken_device_ends_all(store):
    def truth(rows, config):
        if rows == 16:
            raise failure
        return time_us(rows, config)

    failure, failed = InputError("too large"), []
    results = tune_rows(
        group("8..32x128"), Device(truth), store, Budget(4), on_failure=lambda *one: failed.append(one)
    )
    assert [one.champion.workload.rows for one in results] == [8, 32]
    assert failed == [(FAMILY.with_rows(16), failure)]
    assert sorted(run.status for run in store.runs.page().items) == ["failed", "finished", "finished"]

    failure = DeviceError("no answer")
    with pytest.raises(DeviceError):
        tune_rows(group("8..32x128"), Device(truth), store, Budget(4))
    assert [run.status for run in store.runs.page().items[:3]] == ["failed"] * 3


def test_an_interrupted_range_goes_on_from_its_trials(store):
    def interrupt(progress):
        if progress.stage == "race":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune_rows(group("256..1024x128"), Device(), store, Budget(6), on_progress=interrupt)
    assert {run.status for run in store.runs.page().items} == {"interrupted"}
    results = tune_rows(group("256..1024x128"), Device(), store, Budget(6))
    assert [one.reused for one in results] == [one.counts.measured for one in results]
    reused = {one.champion.workload.rows: one.reused for one in results}
    assert reused[256] and reused[512] and reused[1024] == 6


def test_a_range_with_no_time_left_says_so(store):
    with pytest.raises(Exception, match="time budget"):
        tune_rows(group("8..32x128"), Device(), store, Budget(4, time.monotonic()))


def test_a_function_that_runs_only_where_it_was_recorded_is_tuned_there(store, monkeypatch):
    monkeypatch.setattr(type(tunable_of("rms_norm")), "row_counts", lambda *_: [5, 40, 100, 5000])
    backend = Device()
    results = tune_rows(group("8..128x128"), backend, store, Budget(4))
    assert [one.champion.workload.rows for one in results] == [40, 100]
    assert {request.workload.rows for trace in backend.traces for request in trace} == {40, 100}
    with pytest.raises(InputError, match="was recorded"):
        tune_rows(group("200..300x128"), backend, store)


@pytest.mark.parametrize(
    ("shape", "attrs", "expected"),
    [
        ("1..9x64", {}, [1, 2, 4, 9]),
        (" 100 .. 1000 X 64", {}, [100, 128, 256, 512, 1000]),
        ("7..7x64", {}, [7]),
        ("1..100x64", {"batch": 24}, [24, 48, 96]),
    ],
)
def test_a_range_stands_for_its_ends_and_the_powers_of_two(shape, attrs, expected):
    assert [one.rows for one in group_of("ada_layer_norm", "fp16", shape, attrs)] == expected


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("9..1x64", "smaller comes first"),
        ("0..8x64", "starts at 1"),
        ("1-8x64", "1..8192x1024"),
        ("1..8", "1..8192x1024"),
        ("1..9999999999x64", "rows must be between"),
    ],
)
def test_a_bad_range_is_refused(shape, message):
    with pytest.raises(InputError, match=message):
        group(shape)


def test_suites_take_ranges_within_their_limit():
    assert len(load_suite("qwen3-32b")) == 14 + 14 + 17

    def suite(widths):
        return (
            f"[[workloads]]\nop = 'rms_norm'\nshapes = {[f'1..8192x{n + 1}' for n in range(widths)]}".encode()
        )

    assert len(parse_suite(suite(60))) == 60 * 14
    with pytest.raises(InputError, match="more than the limit"):
        parse_suite(suite(5000))
