"""Decorated functions under both of msprof's methods, on the stand-in profiler and device."""

import pytest
import torch

from tests.launchers.mutant_tuning import mutants  # noqa: F401
from tests.launchers.test_other_rows import growing  # noqa: F401
from tests.launchers.test_strict_check import fallible  # noqa: F401
from tests.support.standin.host import standin_host
from tiletune.backends.selection import open_backend, with_method
from tiletune.core.config import Config
from tiletune.store import open_store
from tiletune.tuner.tune import tune

X, WEIGHT = torch.ones(13, 32), torch.ones(32)


@pytest.fixture(scope="module")
def opened(tmp_path_factory, user):
    with standin_host(tmp_path_factory.mktemp("npu"), "npu") as host, open_backend("auto") as backend:
        yield host, backend


@pytest.fixture
def backend(opened):
    opened[0].behave()
    return opened[1]


@pytest.mark.parametrize("method", ["trace", "op"])
def test_every_launch_of_a_call_is_timed(backend, recorded, method):
    configs = [Config(BT=8, atomic=True), Config(BT=8, atomic=False)]
    measured = with_method(backend, method).measure(recorded("bias_grad", X), configs, 3)
    assert [one.samples_us for one in measured] == [(18.0,) * 3, (18.0 + 12.0,) * 3], measured


def test_the_fastest_right_config_wins(backend, recorded):
    with open_store() as store:
        result = tune(recorded("capped_norm", X[:8], WEIGHT), backend, store)
        # BT=4 is faster, and right at 8 rows, but not at 9.
        assert (result.champion.config, result.champion.source) == ({"BT": 8}, "msprof")
        assert (result.champion.time_us, result.champion.default_time_us) == (18, 18)
        banned = store.bans.of(result.champion.workload, result.champion.target)
        assert set(banned) == {Config(BT=1), Config(BT=2), Config(BT=4)}


def test_a_default_that_does_not_compile_lends_its_results_from_the_interpreter(opened, backend, recorded):
    opened[0].behave(by_tile_rows={"4": "no_compile", "2": "no_stores"})
    found = backend.check(recorded("in_place_norm", X, WEIGHT), [Config(BT=rows) for rows in (4, 8, 2)])
    assert [one and one.cause for one in found] == ["compile_error", None, "unchecked"]


def test_a_device_gets_other_indexes_only_after_the_interpreter_has_tried_them(backend, recorded):
    workload = recorded("pick_with_inputs", X, torch.zeros(13, dtype=torch.int64))
    assert backend.check(workload, [Config(BT=2)]) == [None]
    workload = recorded("prefix_sums", X, torch.zeros(13, dtype=torch.int32))
    right, wrong = backend.check(workload, [Config(BLOCK=size, loops=False) for size in (64, 8)])
    assert right is None and str(wrong).startswith("wrong_output: with other values in lengths")


@pytest.mark.slow
def test_a_device_gets_no_guessed_call_that_the_interpreter_finds_unsound(backend, recorded, growing):  # noqa: F811
    workload, config = recorded("with_parts", X, torch.ones(3), torch.ones(2)), Config(BT=8, fault="none")
    assert backend.check(workload.with_rows(40), [config]) == [None]
    [checked] = backend.check(unsound := workload.with_rows(200), [config])
    [timed] = backend.measure(unsound, [config], 1)
    assert checked.cause == "unchecked" and timed.time_us is None
    assert all("parts cannot follow the rows" in one.detail for one in (checked, timed.rejection))


def test_the_guards_show_an_overrun_on_a_device(backend, recorded):
    [overrun] = backend.check(recorded("faulty_norm", X[:1, :16], WEIGHT[:16]), [Config(fault="overrun")])
    assert str(overrun) == "wrong_output: a kernel wrote outside its tensors"


def test_a_stray_read_that_no_output_shows_does_not_win(backend, recorded, mutants):  # noqa: F811
    stray, right = Config(BT=2, fault="unmasked"), Config(BT=4, fault="none")
    workload = recorded("tall_softmax", X)
    assert backend.check(workload, [stray]) == [None]
    with open_store() as store:
        result = tune(workload, backend, store, configs=[stray, right])
    assert result.champion.config == right and "reads outside X" in result.notes[0]
