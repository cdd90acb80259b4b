import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.fake_backend import FakeBackend
from tiletune.core.errors import DeviceError
from tiletune.core.results import Rejection
from tiletune.store import open_store

GATED = ("layer_norm_fwd_1pass", "--shape", "4096x128", "--attr", "gate=after_norm", "--attr", "has_bias=no")
TWO_SHAPES = ("rms_norm", "--shape", "4096x64", "--shape", "4096x128", "--trials", "8")
KILLED_IN_THE_SECOND_BATCH = """
import os, sys
from tests.support.fake_backend import FakeBackend
from tiletune.backends import selection
from tiletune.cli.main import main
backend = FakeBackend(lambda config, n: os.kill(os.getpid(), 9) if len(backend.batches) > 1 else 10.0)
selection.open_backend = lambda *_: backend
main(sys.argv[1:])
"""


def by_tile(config, n):
    return 10_000 + 1000 / config.tile_rows


def statuses():
    with open_store() as store:
        return [run.status for run in reversed(store.runs.page().items)]


def test_json_holds_the_result_alone(tiletune, use_backend):
    backend = use_backend(FakeBackend(by_tile))
    result = tiletune("tune", *GATED, "--dtype", "BF16", "--trials", 5, "--json")
    [tuned] = result.json
    assert result.status == 0
    assert (tuned["op"], tuned["dtype"], tuned["shape"]) == ("layer_norm_fwd_1pass", "bf16", [4096, 128])
    assert tuned["attrs"] == {"gate": "after_norm", "has_bias": False}
    assert (tuned["chip"], tuned["source"], tuned["target"]["cann"]) == ("Ascend910_9382", "msprof", "8.5.0")
    assert tuned["time_us"] == 10_000 + 1000 / tuned["config"]["BT"] <= tuned["default_time_us"]
    assert (tuned["vendor_time_us"], tuned["host_time_us"], tuned["counts"]["measured"]) == (12, 40, 5)
    assert "chosen by auto" in result.err
    assert backend.closed


@pytest.mark.parametrize("source", ["msprof", "estimate"])
def test_the_table_fits_and_labels_and_ends_with_a_curl_line(tiletune, use_backend, source):
    use_backend(FakeBackend(by_tile, source=source))
    *lines, curl = tiletune("tune", *GATED, "--trials", 3).out.splitlines()
    assert max(map(len, lines)) <= 80
    text = "\n".join(lines)
    for whole in ("layer_norm_fwd_1pass", "gate=after_norm", "variant=", source, "x vs default"):
        assert whole in text
    assert ("x vs vendor" in text) == (source == "msprof")
    program, url = shlex.split(curl)
    assert curl == f"{program} '{url}'"
    assert url.startswith("http://127.0.0.1:8000/v1/configs/best?")
    query = parse_qsl(urlsplit(url).query)
    assert {("attr", "gate=after_norm"), ("attr", "has_bias=false"), ("shape", "4096x128")} < set(query)
    assert (("allow_estimates", "true") in query) == (source == "estimate")


def test_the_curl_line_takes_another_server(tiletune, use_backend, monkeypatch):
    use_backend(FakeBackend())
    monkeypatch.setenv("TILETUNE_URL", "http://127.0.0.1:9000/")
    assert "'http://127.0.0.1:9000/v1/" in tiletune("tune", *GATED, "--trials", 1).out
    assert "'http://127.0.0.1:9001/v1/" in tiletune("tune", *GATED, "--url", "http://127.0.0.1:9001").out


@pytest.mark.parametrize("error", [DeviceError("out of memory"), ZeroDivisionError("out of memory")])
def test_one_failed_workload_does_not_lose_the_others(tiletune, use_backend, error):
    def fault(config):
        if statuses() == ["running"]:
            raise error

    use_backend(FakeBackend(fault=fault))
    result = tiletune("tune", *TWO_SHAPES, "--json")
    assert (result.status, [one["shape"] for one in result.json]) == (1, [[4096, 128]])
    assert "error: rms_norm fp16 4096x64: " in result.err
    assert "out of memory" in result.err
    assert statuses() == ["failed", "finished"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_with_the_results_so_far(tiletune, use_backend, number):
    def timer(config, n):
        if len(backend.batches) == 5:
            os.kill(os.getpid(), number)
        return 10.0

    backend = use_backend(FakeBackend(timer))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # ignored in a background job
    result = tiletune("tune", *TWO_SHAPES, "--json")
    signal.signal(signal.SIGINT, previous)
    assert (result.status, len(result.json)) == (128 + number, 1)
    assert statuses() == ["finished", "interrupted"]
    assert backend.closed


def test_a_killed_run_resumes(tiletune, use_backend):
    arguments = ["tune", "rms_norm", "--shape", "4096x64", "--trials", "8", "--json"]
    command = [sys.executable, "-c", KILLED_IN_THE_SECOND_BATCH, *arguments]
    assert subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True).returncode == -9
    backend = use_backend(FakeBackend())
    [tuned] = tiletune(*arguments).json
    assert (tuned["reused"], len(backend.searched), tuned["counts"]["measured"]) == (4, 4, 8)
    assert statuses() == ["interrupted", "finished"]


def test_bench_sets_four_side_by_side_and_stores_nothing(tiletune, use_backend):
    use_backend(FakeBackend(by_tile))
    [tuned] = tiletune("tune", *GATED, "--trials", 5, "--json").json
    backend = use_backend(FakeBackend(by_tile))
    [timed] = tiletune("bench", *GATED, "--config", "bt=1", "--repeats", 3, "--json").json
    assert {one["name"]: one["time_us"] for one in timed["results"]} == {
        "default": tuned["default_time_us"],
        "champion": tuned["time_us"],
        "given": 11_000,
        "vendor": 12,
    }
    assert [repeats for _, repeats in backend.batches] == [3]
    assert statuses() == ["finished"]
    lines = tiletune("bench", *GATED).out.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("msprof" in line for line in lines) == 3


def test_bench_gives_a_wrong_config_no_time(tiletune, use_backend):
    wrong = Rejection("wrong_output", "y is NaN")
    use_backend(FakeBackend(fault=lambda config: wrong if config.tile_rows == 1 else None))
    result = tiletune("bench", *GATED, "--config", "BT=1")
    assert result.status == 1
    assert "given: wrong_output: y is NaN" in result.out
    assert "no champion" in result.err


def test_bench_says_when_the_champion_is_from_another_target(tiletune, use_backend):
    use_backend(FakeBackend(by_tile))
    tiletune("tune", *GATED, "--trials", 2)
    use_backend(FakeBackend(by_tile, cann="9.0.0"))
    result = tiletune("bench", *GATED)
    assert "champion" in result.out
    assert "no champion on this target" in result.err


@pytest.mark.parametrize(("chip", "calibrated"), [("Ascend910B3", True), ("Ascend950PR_9599", False)])
def test_an_estimate_for_a_950_is_called_uncalibrated(tiletune, use_backend, chip, calibrated):
    use_backend(FakeBackend(source="estimate", chip=chip))
    result = tiletune("tune", "rms_norm", "--shape", "64x1024", "--trials", 1)
    assert (result.status, "uncalibrated" in result.err) == (0, not calibrated)


@pytest.mark.parametrize("command", [("tune", "--trials", 2), ("bench",)])
def test_a_missing_vendor_time_and_an_assumed_chip_are_said(tiletune, use_backend, command):
    use_backend(FakeBackend(by_tile, chip="Ascend910_9363", vendor_us=None))
    done = tiletune(*command, "rms_norm", "--shape", "64x128")
    assert "not available" in done.out
    assert "Ascend910_9363 is not in the chip table" in done.err


@pytest.mark.parametrize(
    ("url", "shown"),
    [("http://me:s3@cret@tuner:9000", "tuner:9000"), ("http://bücher.example", "xn--bcher-kva.example")],
)
def test_an_address_that_is_only_printed_does_not_stop_a_tuning(tiletune, use_backend, url, shown):
    use_backend(FakeBackend())
    result = tiletune("tune", *GATED, "--trials", 1, "--url", url)
    assert (result.status, f"'http://{shown}/v1/" in result.out) == (0, True)
    assert "cret" not in result.out + result.err


def test_a_range_has_an_item_for_each_row_count_and_shows_its_breakpoints(tiletune, use_backend):
    use_backend(FakeBackend(by_tile))
    result = tiletune(
        "tune", "rms_norm", "--shape", "8..32x128", "--shape", "16x128", "--trials", 3, "--json"
    )
    assert [item["shape"][0] for item in result.json] == [8, 16, 32]
    assert all(item["min_rows"] <= item["shape"][0] <= item["max_rows"] for item in result.json)
    assert "rms_norm fp16 8..32x128" in result.err
    assert "rows: the default rule" in result.err


def test_a_dry_run_needs_no_device_and_stores_nothing(tiletune, tmp_path):
    plan = ("tune", "rms_norm", "--shape", "1..8x128", "--dry-run")
    by_trace, by_op = (tiletune(*plan, "--json", *flags).json for flags in ((), ("--method", "op")))
    assert [item["shape"][0] for item in by_trace] == [1, 2, 4, 8]
    assert 0 < 10 * by_trace[0]["expected_seconds"] < by_op[0]["expected_seconds"]
    assert "estimate" in tiletune(*plan).out
    assert not (tmp_path / "tiletune.db").exists()
