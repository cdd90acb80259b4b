import random
import time
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.fake_backend import FakeBackend
from tests.support.records import make_workload
from tiletune.backends.base import VENDOR
from tiletune.core.chips import find_chip
from tiletune.core.errors import DeviceError, InputError
from tiletune.core.results import Rejection, Verdict
from tiletune.kernels.operator import load_operator
from tiletune.nightly.plan import make_plan
from tiletune.tuner.budget import Budget
from tiletune.tuner.race.decision import NoWinner
from tiletune.tuner.try_config import try_config
from tiletune.tuner.tune import tune

WORKLOAD = make_workload(shape=(65536, 64))
DEFAULT = load_operator("rms_norm").default(WORKLOAD, find_chip("Ascend910_9382"))
WRONG = Rejection("wrong_output", "y: rows 4 to 7 are NaN")
CRASH = Rejection("crash", "the process was killed by signal 6")
UNREADABLE = Rejection("measurement_error", "the profile was cut short")
OVERFLOW = Verdict(Rejection("ub_overflow", "needs 262144 bytes"), 262144)


def tiles(count):
    """Configs that differ from the default and from each other."""
    rows = [rows for rows in range(1, count + 2) if rows != DEFAULT.tile_rows]
    return [DEFAULT.replace(BT=one) for one in rows[:count]]


A, B, C = tiles(3)


def timed(times, **options):
    return FakeBackend(lambda config, n: times.get(config, 20.0), **options)


def run(backend, store, configs, trials=30, **options):
    return tune(WORKLOAD, backend, store, Budget(trials), configs=configs, **options)


def subject(backend):
    return WORKLOAD, backend.target("rms_norm"), backend.source


def causes(store, backend):
    trials = store.runs.search_trials(*subject(backend), backend.method)
    return {one.config: one.measurement.rejection and one.measurement.rejection.cause for one in trials}


def interrupt_at(measured):
    def on_progress(progress):
        if progress.counts.measured >= measured:
            raise KeyboardInterrupt

    return on_progress


def test_the_winner_is_served_with_its_evidence(store):
    backend = timed({B: 5.0})
    result = run(backend, store, [A, B, C])
    champion = store.champions.current(*subject(backend))
    assert champion == result.champion
    assert (champion.config, champion.default_config) == (B, DEFAULT)
    assert (champion.time_us, champion.default_time_us, champion.vendor_time_us) == (5, 20, 12)
    assert (champion.host_time_us, champion.vendor_host_time_us) == (40, 9)
    assert champion.pipe_utilisation == {"vector": 0.5}
    assert set(champion.samples_us) == {"champion", "default", "vendor"}
    assert backend.searched[0] == DEFAULT
    raced = store.trials.page(result.run_id, phase="race").items
    assert [one.trial.config for one in raced] == [DEFAULT, B]
    assert store.runs.get(result.run_id).status == "finished"


def test_the_real_space_is_screened_lazily_and_warps_never_compile(store):
    backend = FakeBackend(lambda config, n: 10 + 100 / config.tile_rows)
    result = tune(WORKLOAD, backend, store)
    assert len(set(backend.screened)) == len(set(backend.searched)) == result.counts.measured == 30
    assert len({config.replace(num_warps=1, num_stages=1) for config in backend.screened}) == 30
    assert result.counts.collapsed >= result.counts.candidates / 2
    assert max(len(subjects) for subjects, _ in backend.batches if VENDOR not in subjects) == 4


def test_rejections_and_duplicates_are_stored_but_cost_no_budget(store):
    def verdict(config):
        rows = config.tile_rows
        return OVERFLOW if rows > 16 and config != DEFAULT else Verdict(code_hash=str(rows // 2))

    backend = FakeBackend(verdict=verdict)
    result = run(backend, store, tiles(30), trials=8)
    tally = Counter(causes(store, backend).values())
    assert tally[None] == len({config.tile_rows // 2 for config in backend.searched}) == 8
    assert tally["ub_overflow"] == result.counts.rejected_by_screen > 0
    assert tally["duplicate"] == result.counts.collapsed > 0
    assert set(backend.checked) == set(backend.searched)


def test_an_oversized_tile_is_a_ub_rejection_and_is_never_served(store):
    backend = timed({A: 1.0}, verdict=lambda config: OVERFLOW if config == A else Verdict())
    assert run(backend, store, [A]).champion.config == DEFAULT
    assert causes(store, backend)[A] == "ub_overflow"
    assert A not in backend.checked + backend.searched


def test_compiles_and_device_failures_are_bounded(store):
    unfit = FakeBackend(verdict=lambda config: Verdict() if config == DEFAULT else OVERFLOW)
    assert run(unfit, store, tiles(200), trials=10).stopped_by == "compiles"
    assert len(unfit.screened) == 40
    crashing = FakeBackend(fault=lambda config: None if config == DEFAULT else CRASH, cann="9.0.0")
    assert run(crashing, store, tiles(200), trials=10).stopped_by == "failures"
    assert len(crashing.checked) < 16


def test_a_config_that_the_operator_refuses_has_a_stored_reason(store):
    backend = FakeBackend()
    odd = DEFAULT.replace(variant="diagonal")
    run(backend, store, [odd])
    assert causes(store, backend)[odd] == "compile_error"
    assert odd not in backend.screened


def test_a_wrong_config_is_never_timed_even_if_it_is_the_default(store):
    backend = timed({DEFAULT: 1.0, A: 2.0}, fault=lambda config: None if config == B else WRONG)
    result = run(backend, store, [A, B])
    assert (result.champion.config, result.champion.default_time_us) == (B, None)
    assert set(backend.readings) == {B, VENDOR}
    assert "default config was rejected: wrong_output" in result.notes[0]


def test_offline_only_contenders_are_checked_and_no_unchecked_config_wins(store):
    times = {A: 1.0, B: 5.0, C: 6.0}
    first = timed(times, fault={A: WRONG}.get, source="estimate")
    assert run(first, store, [A, B, C]).champion.config == B
    assert Counter(first.checked) == Counter([DEFAULT, A, B])
    second = timed(times, fault={B: WRONG, C: WRONG}.get, source="estimate")
    assert run(second, store, [A, B, C]).champion.config == DEFAULT
    assert C in second.checked


def test_with_nothing_right_the_run_fails_and_says_why(store):
    backend = FakeBackend(fault=lambda config: WRONG)
    with pytest.raises(NoWinner, match=r"2 wrong_output.*rows 4 to 7"):
        run(backend, store, [A])
    assert store.champions.current(*subject(backend)) is None
    assert store.runs.last_status(*subject(backend)) == "failed"


@pytest.mark.parametrize("fault", [WRONG, CRASH])
def test_an_incumbent_that_has_gone_wrong_is_replaced(store, fault):
    run(timed({A: 5.0, B: 15.0}), store, [A, B])
    backend = timed({A: 5.0, B: 15.0}, fault=lambda config: fault if config == A else None)
    assert run(backend, store, [A, B]).champion.config == B


def test_an_incumbent_does_not_lose_to_an_unreadable_profile(store):
    first = run(timed({A: 5.0, B: 7.0}), store, [A, B])
    second = run(timed({A: UNREADABLE, B: 7.0}), store, [A, B])
    assert second.champion == first.champion
    assert not second.raced


class TestNoise:
    @pytest.fixture(autouse=True)
    def _incumbent_at_10_us(self, store):
        assert run(timed({A: 10.0}), store, [A]).champion.config == A

    def test_a_lucky_first_reading_does_not_win(self, store):
        backend = FakeBackend(lambda config, n: {A: 10, B: 11 if n else 8}.get(config, 20))
        assert run(backend, store, [A, B]).champion.config == A
        assert backend.readings[B] > 1

    def test_thirty_equal_configs_do_not_win(self, store):
        draw = random.Random(0)
        backend = FakeBackend(lambda config, n: draw.gauss(10, 0.5))
        assert run(backend, store, tiles(30), trials=31).champion.config == A

    def test_a_faster_config_wins_though_it_warms_up_slowly(self, store):
        backend = FakeBackend(lambda config, n: {A: 10, B: 8 * 1.3 if n < 3 else 8}.get(config, 20))
        result = run(backend, store, [A, B])
        assert (result.previous.config, result.champion.config, result.champion.time_us) == (A, B, 8)


def test_a_config_that_was_unlucky_in_a_noisy_search_still_races(store):
    draw = random.Random(0)
    *others, unlucky = tiles(6)

    def timer(config, n):
        if n == 0:
            return 10.2 if config == unlucky else 10.0
        return (9 if config == unlucky else 10) * draw.gauss(1, 0.05)

    assert run(FakeBackend(timer), store, [*others, unlucky]).champion.config == unlucky


class TestBandwidthLimit:
    LARGE = make_workload(shape=(262144, 1024))

    def searched(self, store, share, workload=LARGE, **options):
        """Every config but the default reaches that share of 1.6 TB/s."""
        operator = load_operator("rms_norm")
        backend = FakeBackend(**options)
        default = operator.default(workload, backend.chip)
        floor_us = operator.min_bytes(workload) / 1.6e6
        backend.timer = lambda config, n: floor_us / (0.5 if config == default else share)
        return tune(workload, backend, store, Budget(12))

    def test_a_measurement_at_the_limit_ends_the_search_and_still_races(self, store):
        result = self.searched(store, 0.96)
        assert (result.stopped_by, result.counts.measured, result.raced) == ("bandwidth", 4, True)
        assert result.champion.config != result.champion.default_config

    @pytest.mark.parametrize(
        "case",
        [
            {"share": 0.9},
            {"share": 3.0},
            {"share": 0.96, "source": "estimate"},
            {"share": 0.96, "chip": "Ascend910B2C"},
            {"share": 0.96, "workload": make_workload(shape=(90000, 1024))},
        ],
        ids=["too slow", "impossible", "an estimate", "limit unknown", "under twice the L2"],
    )
    def test_nothing_else_does(self, store, case):
        assert self.searched(store, **case).stopped_by == "trials"


def test_without_an_incumbent_the_default_holds_the_place(store):
    backend = FakeBackend(lambda config, n: (9.9 if config == A else 10) + n % 3 * 0.2)
    assert run(backend, store, [A]).champion.config == DEFAULT


def test_a_small_space_is_measured_once_and_may_grow(store):
    def space(*rows):
        return [DEFAULT.replace(BT=one, multibuffer=on) for one in rows for on in (True, False)]

    rows = [DEFAULT.tile_rows, A.tile_rows, B.tile_rows]
    first, second = FakeBackend(), FakeBackend()
    assert run(first, store, space(*rows), trials=20).stopped_by == "space"
    assert Counter(first.searched) == Counter(space(*rows))
    result = run(second, store, space(*rows, C.tile_rows), trials=20)
    assert Counter(second.searched) == Counter(space(C.tile_rows))
    assert (result.counts.measured, result.reused) == (8, 6)


def test_an_interrupted_run_resumes_without_measuring_again(store):
    first, second = (timed({}, fault=lambda config: CRASH if config == A else None) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        run(first, store, tiles(11), on_progress=interrupt_at(9))
    assert store.runs.last_status(*subject(first)) == "interrupted"
    assert store.champions.current(*subject(first)) is None
    result = run(second, store, tiles(11))
    assert Counter(first.searched + second.searched) == Counter({DEFAULT, *tiles(11)} - {A})
    assert (first.checked + second.checked).count(A) == 1
    assert result.reused == len(first.searched)


def test_a_later_run_retries_a_crash_but_never_a_wrong_output(store):
    run(timed({}, fault={A: CRASH, B: WRONG}.get), store, [A, B])
    backend = timed({A: 5.0, B: 1.0})
    assert run(backend, store, [A, B]).champion.config == A
    assert B not in backend.screened


def test_a_spent_budget_only_races_and_fresh_searches_again(store):
    run(FakeBackend(), store, tiles(9), trials=4)
    again, more, fresh = FakeBackend(), FakeBackend(), FakeBackend()
    assert run(again, store, tiles(9), trials=4).raced
    run(more, store, tiles(9), trials=6)
    run(fresh, store, tiles(9), trials=4, fresh=True)
    assert [len(backend.searched) for backend in (again, more, fresh)] == [0, 2, 4]


@pytest.mark.parametrize("change", ["cann", "triton", "kernel", "chip", "source", "dtype", "width"])
def test_no_result_outlives_its_conditions(store, change, monkeypatch):
    old = timed({A: 5.0})
    before = run(old, store, [A, B]).champion
    new = timed({B: 1.0}, source="estimate" if change == "source" else "msprof")
    workload = {"dtype": replace(WORKLOAD, dtype="bf16"), "width": replace(WORKLOAD, width=63)}.get(change)
    if change in ("cann", "triton"):
        new.toolchain = replace(new.toolchain, **{change: "9.9.9"})
    elif change == "chip":
        new.chip = find_chip("Ascend910B1")
    elif change == "kernel":
        monkeypatch.setattr(new, "target", lambda op: replace(old.target(op), kernel_hash="f" * 16))
    result = tune(workload or WORKLOAD, new, store, configs=[A, B])
    assert (result.previous, result.reused, result.champion.config) == (None, 0, B)
    assert A in new.searched
    assert store.champions.current(*subject(old)) == before


def test_an_older_targets_champion_is_tried_right_after_the_default(store):
    run(timed({C: 5.0}), store, [C])
    upgraded = timed({C: 5.0}, cann="9.0.0")
    run(upgraded, store, tiles(60), trials=2)
    assert upgraded.searched == [DEFAULT, C]


@pytest.fixture
def slow_backend(monkeypatch):
    """Each reading takes one second of a clock that nothing else moves."""
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    return FakeBackend(lambda config, n: 20 if config == DEFAULT else 5, seconds_per_reading=1)


def test_the_time_budget_leaves_room_for_the_race(store, slow_backend):
    result = tune(WORKLOAD, slow_backend, store, Budget(100, deadline=60), configs=tiles(100))
    assert (result.stopped_by, result.raced, result.champion.time_us) == ("time", True, 5)
    assert result.counts.measured >= 30
    assert time.monotonic() <= 60


def test_with_no_time_to_race_the_default_stands_and_the_next_run_finishes(store, slow_backend):
    cut = tune(WORKLOAD, slow_backend, store, Budget(deadline=6), configs=tiles(6))
    assert (cut.raced, cut.champion.config) == (False, DEFAULT)
    assert time.monotonic() <= 6
    assert "before the race" in cut.notes[0]
    assert run(slow_backend, store, tiles(6)).champion.time_us == 5


def test_a_time_budget_that_is_already_over_promotes_nothing(store):
    with pytest.raises(NoWinner, match="time budget"):
        tune(WORKLOAD, FakeBackend(), store, Budget(deadline=time.monotonic()), configs=[A])


def test_a_device_fault_fails_the_run_and_keeps_its_trials(store):
    def timer(config, n):
        if len(backend.batches) > 1:
            raise DeviceError("the device is gone")
        return 10.0

    backend = FakeBackend(timer)
    with pytest.raises(DeviceError):
        run(backend, store, tiles(9))
    [failed] = store.runs.page().items
    assert (failed.status, failed.error, failed.trial_count) == ("failed", "the device is gone", 4)


def test_a_champion_is_not_lost_for_want_of_a_diagnosis(store, monkeypatch, caplog):
    backend = timed({A: 5.0})
    monkeypatch.setattr(backend, "diagnose", lambda workload, configs: 1 / 0)
    champion = run(backend, store, [A]).champion
    assert (champion.config, champion.diagnoses) == (A, {})
    assert "ZeroDivisionError" in caplog.text


def test_a_champion_is_not_lost_for_want_of_pipe_utilisation(store, monkeypatch):
    def broken(workload, config):
        raise DeviceError("the profiler is busy")

    backend = timed({A: 5.0})
    monkeypatch.setattr(backend, "pipe_utilisation", broken)
    result = run(backend, store, [A])
    assert (result.champion.config, result.champion.host_time_us) == (A, 40)
    assert "the profiler is busy" in result.notes[0]


@pytest.mark.parametrize("trials", [0, -1, 10**6])
def test_a_budget_must_be_sensible(trials):
    with pytest.raises(InputError, match="trials"):
        Budget(trials)


def test_a_pinned_champion_stays_and_the_result_says_why(store):
    backend = timed({A: 10.0, B: 5.0})
    run(backend, store, [DEFAULT, A])
    store.pins.pin(store.champions.find(*subject(backend)).id)
    result = run(backend, store, [DEFAULT, A, B])
    assert result.champion.config == A
    assert any("pinned" in note for note in result.notes)


def test_a_race_that_the_budget_cuts_short_says_so_and_is_taken_up_again(store, slow_backend):
    draw = random.Random(1)
    slow_backend.timer = lambda config, n: (10 if config == DEFAULT else 9.6) * draw.gauss(1, 0.05)
    cut = tune(WORKLOAD, slow_backend, store, Budget(deadline=40), configs=[A])
    assert (cut.raced, cut.champion.config) == (False, DEFAULT)
    assert "unfinished" in cut.notes[0]
    assert [task.reason for task in make_plan(slow_backend, store)] == ["retime", "unfinished"]

    tune(WORKLOAD, slow_backend, store, Budget(deadline=time.monotonic() + 40), configs=[A])
    other = make_workload(shape=(8, 64))
    assert [task.reason for task in make_plan(slow_backend, store, [other])][1:] == ["suite", "unfinished"]

    finished = run(slow_backend, store, [A])
    assert (finished.raced, finished.champion.config) == (True, A)
    assert [task.reason for task in make_plan(slow_backend, store)] == ["retime"]


class TestByTrace:
    def test_only_leaders_and_finalists_are_checked_and_no_unchecked_config_wins(self, store):
        *slow, wrong, unchecked = tiles(8)
        times = {wrong: 1.0, A: 5.0, unchecked: 6.0}
        first = timed(times, fault={wrong: WRONG}.get, method="trace", batch_size=16)
        assert run(first, store, [*slow, wrong, unchecked]).champion.config == A
        assert Counter(first.checked) == Counter([DEFAULT, wrong, A])
        assert causes(store, first)[wrong] == "wrong_output"
        with pytest.raises(InputError, match="never checked"):
            store.pins.pin(store.champions.find(*subject(first)).id, dict(unchecked))

        second = timed(times, fault={A: WRONG, unchecked: WRONG}.get, method="trace")
        assert run(second, store, [*slow, wrong, unchecked]).champion.config not in (A, wrong, unchecked)
        assert unchecked in second.checked

    def test_times_by_op_are_neither_reused_nor_raced_against(self, store):
        run(timed({A: 5.0, B: 6.0}), store, [A, B])
        result = run(timed({A: 9.0, B: 8.0, DEFAULT: 30.0}, method="trace"), store, [A, B])
        champion = result.champion
        assert (result.reused, result.previous.method, result.to_json()["method"]) == (0, "op", "trace")
        assert (champion.config, champion.time_us, champion.default_time_us) == (B, 8, 30)


def test_an_interrupted_fresh_run_resumes_from_its_own_trials_alone(store):
    run(FakeBackend(), store, tiles(30), trials=20)
    with pytest.raises(KeyboardInterrupt):
        run(FakeBackend(), store, tiles(30), trials=20, fresh=True, on_progress=interrupt_at(4))
    resumed = FakeBackend()
    assert run(resumed, store, tiles(30), trials=20).reused == 4
    assert len(resumed.searched) == 16


def test_a_config_that_is_tried_alone_ends_its_run_as_a_tuning_does(store):
    def interrupted(config, n):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        try_config(WORKLOAD, A, FakeBackend(interrupted), store)
    assert store.runs.get(1).status == "interrupted"


@pytest.mark.parametrize("options", [{}, {"method": "trace"}])
def test_a_config_that_was_wrong_at_another_row_count_is_never_tried_again(store, options):
    assert run(timed({A: 5.0, B: 7.0}), store, [A, B]).champion.config == A
    tune(replace(WORKLOAD, rows=1001), timed({}, fault={A: WRONG}.get), store, configs=[A, B])
    for fresh in (False, True):
        backend = timed({A: 5.0, B: 7.0}, **options)
        assert run(backend, store, [A, B], fresh=fresh).champion.config == B
        assert A not in backend.checked + backend.searched


@pytest.mark.parametrize("fresh", [False, True])
def test_a_config_with_the_code_of_a_banned_one_does_not_take_its_place(store, fresh):
    def device(**options):
        return timed({A: 5.0, B: 5.0}, verdict=lambda one: Verdict(code_hash=str(one in (A, B))), **options)

    winner = run(device(), store, [A, B]).champion.config
    tune(replace(WORKLOAD, rows=1001), device(fault={winner: WRONG}.get), store, configs=[winner])
    assert run(device(), store, [A, B], fresh=fresh).champion.config == DEFAULT
