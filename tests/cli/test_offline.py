"""The commands on the real compiler and interpreter."""

import re
from pathlib import Path

import pytest

from tiletune.backends.offline import OfflineBackend
from tiletune.core.chips import find_chip
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator
from tiletune.store import open_store
from tiletune.tuner.tune import tune

SMALL = ("rms_norm", "--shape", "4096x128")
WIDE = ("rms_norm", "--shape", "4x32768", "--dtype", "fp32")
OVERSIZED = {"variant": "whole_row", "BT": 1, "BLOCK_N": 32768}
FAULTY = ("faulty", "--shape", "8x64", "--dtype", "fp32", "--plugin", "tests.support.faulty_plugin")


@pytest.fixture(scope="module")
def warm_backend():
    """Its child processes are slow to start, so it outlives the commands that close it."""
    with OfflineBackend(find_chip("Ascend910_9382"), time_limit=4) as backend:
        yield backend


@pytest.fixture
def offline(warm_backend, use_backend, monkeypatch):
    monkeypatch.setattr(warm_backend, "close", lambda: None)
    # Whichever test starts a child, it must know the plugin.
    monkeypatch.setenv("TILETUNE_PLUGINS", "tests.support.faulty_plugin")
    return use_backend(warm_backend)


def rejections(tuned):
    with open_store() as store:
        trials = [one.trial for one in store.trials.page(tuned["run_id"], rejected=True).items]
    return {trial.config.variant: trial.measurement.rejection for trial in trials}


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            yield path.read_bytes()
        except OSError:
            continue


def test_faulty_outputs_are_rejected_even_in_the_default(tiletune, offline):
    attrs = ("--attr", "faults=outputs", "--attr", "default_variant=input_changing")
    [tuned] = tiletune("tune", *FAULTY, *attrs, "--json").json
    assert (tuned["config"]["variant"], tuned["default_time_us"]) == ("right", None)
    reasons = rejections(tuned)
    assert set(reasons) == {"partly_written", "flaky", "input_changing"}
    assert {reason.cause for reason in reasons.values()} == {"wrong_output"}
    assert "changed this input" in reasons["input_changing"].detail


@pytest.mark.slow
def test_a_hang_a_crash_and_a_compile_error_each_have_a_reason_and_leave_no_child(tiletune, offline):
    [tuned] = tiletune("tune", *FAULTY, "--attr", "faults=process", "--json").json
    assert tuned["config"]["variant"] == "right"
    assert {variant: reason.cause for variant, reason in rejections(tuned).items()} == {
        "hanging": "timeout",
        "crashing": "crash",
        "not_compiling": "compile_error",
    }
    assert b"sleep\x003599.25\x00" not in command_lines()


def test_with_no_chip_it_says_what_it_took_and_labels_estimates(tiletune):
    result = tiletune("tune", *SMALL, "--backend", "offline", "--trials", 2, "--json")
    [tuned] = result.json
    assert (tuned["source"], tuned["vendor_time_us"], tuned["host_time_us"]) == ("estimate", None, None)
    assert 0 < tuned["time_us"] <= tuned["default_time_us"]
    assert "no --chip, took Ascend910_9382" in result.err
    candidates, *fates = map(int, re.findall(r"\d+", re.search(r".* candidates: .*", result.err)[0]))
    assert candidates == sum(fates)


def test_bench_has_no_vendor_call_offline(tiletune, offline):
    [timed] = tiletune("bench", *SMALL, "--config", "BT=1", "--json").json
    default, given = timed["results"]
    assert (default["name"], given["name"], given["source"]) == ("default", "given", "estimate")
    assert given["time_us"] > default["time_us"]
    assert [one["diagnosis"]["estimate_us"] for one in (default, given)] == [
        default["time_us"],
        given["time_us"],
    ]
    shown = " ".join(tiletune("bench", *SMALL, "--config", "BT=1").out.split())
    assert re.search(r"default: Estimated at .* given: Estimated at .* Raise BT from 1 to \d+", shown)


def test_an_oversized_tile_is_stored_as_a_ub_rejection_and_never_served(offline):
    workload = Workload.create("rms_norm", "fp32", (4, 32768))
    oversized = load_operator("rms_norm").default(workload, offline.chip).replace(**OVERSIZED)
    with open_store() as store:
        result = tune(workload, offline, store, configs=[oversized])
    assert result.champion.config != oversized
    assert rejections(result.to_json())["whole_row"].cause == "ub_overflow"


def test_check_says_when_the_compiler_drops_double_buffering(tiletune):
    flags = "--config", "BT=16", "--chip", "910b3", "--cann", "9.1"
    result = tiletune("check", "layer_norm", "--shape", "4096x1024", *flags)
    assert "double-buffered: no" in result.out
    assert "the compiler dropped it" in result.out


def test_check_does_not_take_a_compile_error_for_an_overflow(tiletune):
    result = tiletune("check", *FAULTY, "--attr", "faults=process", "--config", "variant=not_compiling")
    assert (result.status, "does not compile" in result.out) == (1, True)


def test_check_tells_a_fit_from_an_overflow(tiletune, tmp_path):
    result = tiletune("check", *WIDE, "--chip", "910b3", "--save-ir", tmp_path / "ir", "--json")
    [fitting] = result.json
    assert (result.status, fitting["fits"], fitting["reason"]) == (0, True, None)
    assert 0 < fitting["ub_bytes"] <= fitting["ub_capacity_bytes"]
    assert list((tmp_path / "ir").rglob("*.mlir"))
    assert "The intermediate code is under" in result.err
    result = tiletune("check", *WIDE, "--chip", "910b3", *(f"--config={k}={v}" for k, v in OVERSIZED.items()))
    assert result.status == 1
    assert "does not fit" in result.out
    assert "ub_overflow" in result.out
