"""The method `trace`, with its real child process, on a stand-in profiler and device."""

import contextlib
import os
import random
import shutil
import tempfile
import time
from collections import Counter

import pytest

from tests.backends.test_msprof import RMS_NORM, outcomes, tiles, two_step
from tests.support.standin.host import standin_host
from tests.support.standin.state import reference_kept
from tiletune.backends.base import VENDOR, Request
from tiletune.backends.msprof.trace.drift import slowdowns
from tiletune.backends.msprof.trace.kernels import trace_plan
from tiletune.backends.msprof.trace.rows import CONTROL, MARKER, read_trace
from tiletune.backends.selection import open_backend, with_method
from tiletune.backends.self_test import Comparison
from tiletune.core.chips import CHIPS
from tiletune.core.deadline import OutOfTime
from tiletune.core.errors import DeviceError
from tiletune.core.results import Measurement


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with standin_host(tmp_path_factory.mktemp("npu"), "npu") as host, open_backend("auto") as backend:
        yield host, backend


@pytest.fixture
def host(opened):
    opened[0].behave()
    return opened[0]


@pytest.fixture
def backend(opened, host):
    """With nothing learnt from earlier tests, on the same warm process."""
    return opened[1].lend_to(type(opened[1]))


def names(trace):
    return [launch["name"] for launch in trace["launches"]]


def test_auto_takes_the_npu_by_trace_and_names_its_toolchain(backend):
    assert (backend.name, backend.source, backend.method) == ("msprof", "msprof", "trace")
    assert (backend.chip.name, backend.toolchain.cann) == ("Ascend910B3", "8.5.0")


def test_a_batch_is_one_trace_of_interleaved_calls_each_after_l2_is_cleared(backend, host):
    measured = backend.measure(RMS_NORM, tiles(backend, 4, 1, 2), 100)
    assert outcomes(measured) == [(14.0,) * 100, (11.0,) * 100, (12.0,) * 100]
    (trace,) = host.traces
    timed = [launch for launch in trace["launches"] if launch["name"] != CONTROL][backend.warm_up - 1 :]
    assert {launch["name"] for launch in timed[::2]} == {MARKER}
    assert [launch["us"] for launch in timed[1::2]] == [14, 11, 12] * 100
    assert host.collections == []


def test_more_calls_than_a_trace_holds_go_to_several(backend, host):
    backend.calls_per_trace = 10
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 1, 2), 30)) == [(11.0,) * 30, (12.0,) * 30]
    assert len(host.traces) == 5


def test_several_launches_are_summed_and_the_vendors_set_up_is_not(backend, host):
    workload = two_step()
    subjects = [*tiles(backend, 1, 5, workload=workload), VENDOR]
    assert outcomes(backend.measure(workload, subjects, 3)) == [(22.0,) * 3, (30.0,) * 3, (10.0,) * 3]
    assert len(host.traces) == 1


def test_pipe_utilisation_comes_from_the_trace_that_timed_the_config(backend, host):
    workload = two_step()
    first, second = tiles(backend, 1, 2, workload=workload)
    backend.measure(workload, [first], 1)
    expected = pytest.approx({"vector": 0.3, "scalar": 0.1, "mte2": 0.9, "mte3": 0.3})
    assert (backend.pipe_utilisation(workload, first), len(host.traces)) == (expected, 1)
    assert (backend.pipe_utilisation(workload, second), len(host.traces)) == (expected, 2)


@pytest.mark.parametrize("vendor", ["none", "lacked", "refuses"])
def test_a_vendor_call_that_is_missing_or_refuses_costs_no_trace_and_no_process(backend, host, vendor):
    workload = two_step(vendor)
    process = backend.worker.child.call(os.getpid, timeout=60)
    theirs, ours = backend.measure(workload, [VENDOR, *tiles(backend, 1, workload=workload)], 1)
    if vendor == "refuses":
        assert "does not support this dtype" in theirs.rejection.detail
    else:
        assert theirs == Measurement()
    assert (ours.samples_us, len(host.traces)) == ((22.0,), 1)
    assert backend.worker.child.call(os.getpid, timeout=60) == process


@pytest.mark.parametrize(
    ("fault", "kernel"),
    [
        ("lost_row", "step_1"),
        ("lost_row", "Reduce"),
        ("lost_row", MARKER),
        ("lost_row", CONTROL),
        ("na_duration", "step"),
        ("wrong_block_dim", "step"),
        ("no_file", ""),
        ("truncated", ""),
    ],
)
def test_a_spoilt_reading_is_never_used_and_is_taken_again(backend, host, fault, kernel):
    host.behave(fault=fault, kernel=kernel, times=1)
    workload = two_step()
    measured = backend.measure(workload, [*tiles(backend, 1, 2, workload=workload), VENDOR], 3)
    assert outcomes(measured) == [(22.0,) * 3, (24.0,) * 3, (10.0,) * 3]
    assert len(host.traces) > 1


def test_one_lost_marker_in_a_long_trace_costs_its_block_and_no_second_trace(backend, host):
    host.behave(fault="lost_row", kernel=MARKER)
    measured = backend.measure(RMS_NORM, tiles(backend, 6, 7), 128)
    assert outcomes(measured) == [(16.0,) * 126, (17.0,) * 126]
    assert len(host.traces) == 1


def test_a_config_that_is_never_read_is_rejected_and_the_rest_are_not(backend, host):
    host.behave(fault="na_duration", kernel="step_1")
    workload = two_step()
    ours, vendor = backend.measure(workload, [*tiles(backend, 1, workload=workload), VENDOR], 3)
    assert (ours.rejection.cause, vendor.time_us) == ("measurement_error", 10)
    assert "'N/A'" in ours.rejection.detail


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"fault": "no_file"}, r"no kernel_details.csv.*'msprof' command not found.*another --method"),
        ({"fault": "truncated"}, "cut short"),
        ({"dead": True}, "507035"),
    ],
    ids=str,
)
def test_a_host_that_fails_everything_blames_no_config(backend, host, behaviour, words):
    host.behave(**behaviour)
    with pytest.raises(DeviceError, match=words):
        backend.measure(RMS_NORM, tiles(backend, 1, 2, 3), 1)
    assert len(host.traces) <= 2


def test_readings_from_a_slow_stretch_are_set_aside_and_warm_up_is_raised(backend, host):
    host.behave(full_clock_from=1000)
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 2, 3), 32)) == [(12.0,) * 32, (13.0,) * 32]
    assert [names(trace).index(CONTROL) for trace in host.traces] == [200, 1000]


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.15])
def test_scatter_is_not_taken_for_drift_and_a_down_clocked_stretch_is(noise):
    draw = random.Random(0)

    def slow_parts(slowdown):
        controls = [draw.lognormvariate(0, noise) * (slowdown if index < 16 else 1) for index in range(64)]
        return tuple(map(bool, slowdowns(controls)[::16]))

    assert Counter(slow_parts(1) for _ in range(200))[False, False, False, False] >= 198
    assert Counter(slow_parts(1850 / 800) for _ in range(200))[True, False, False, False] >= 198


@pytest.mark.slow
def test_hang_abort_and_fault_inside_a_trace_are_told_apart_and_the_rest_go_on(backend, host):
    backend.measure(RMS_NORM, tiles(backend, 2), 1)
    host.behave(by_tile_rows={3: "hang", 5: "abort", 7: "fault"}, traced_only=True)
    backend.time_limit = 3
    measured = backend.measure(RMS_NORM, tiles(backend, 2, 3, 5, 7, 4), 2)
    assert outcomes(measured) == [(12.0, 12.0), "timeout", "crash", "crash", (14.0, 14.0)]
    assert "signal 6" in measured[2].rejection.detail
    assert "507035" in measured[3].rejection.detail
    assert host.survivors() == []


def test_a_config_that_cannot_launch_never_enters_a_trace(backend, host):
    host.behave(by_tile_rows={6: "no_compile", 7: "fault"})
    configs = tiles(backend, 6, 7, 4)
    measured = backend.measure(RMS_NORM, [*configs, configs[0].replace(variant="none")], 1)
    assert outcomes(measured) == ["compile_error", "crash", (14.0,), "compile_error"]
    assert len(host.traces) == 1


@pytest.mark.slow
def test_a_trace_whose_parser_hangs_is_killed_whole_and_halved(backend, host):
    host.behave(hang_above=500)
    backend.parse_seconds = 3
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 1, 2), 80)) == [(11.0,) * 80, (12.0,) * 80]
    assert (len(host.traces), host.survivors()) == (4, [])  # The second is the probe.
    assert 80 < backend.calls_per_trace < 100


def test_the_end_of_the_budget_blames_no_config_and_leaves_no_trace_running(backend, host):
    backend.measure(RMS_NORM, tiles(backend, 2), 1)
    with pytest.raises(OutOfTime):
        backend.measure(RMS_NORM, tiles(backend, 3), 10**5, time.monotonic() + 0.5)
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 2), 1)) == [(12.0,)]


def test_the_reference_outlives_a_wrong_config(backend, host):
    def is_kept():
        return backend.worker.child.call(reference_kept, timeout=60)

    backend.check(RMS_NORM, tiles(backend, 2))
    assert not is_kept()
    host.behave(by_tile_rows={6: "no_stores"})
    wrong, right = backend.check(RMS_NORM, tiles(backend, 6, 4))
    assert (wrong.cause, right, is_kept()) == ("wrong_output", None, True)


@pytest.mark.parametrize("method", ["trace", "op"])
def test_host_times_are_taken_where_no_trace_has_run(backend, host, method):
    workload = two_step()
    [config] = tiles(backend, 1, workload=workload)
    backend.measure(workload, [config], 1)
    host.behave(no_reporting=True)
    times = with_method(backend, method).host_times(workload, config)
    assert times and times.ours_us > 0 and times.vendor_us > 0


def test_host_times_cost_no_process_start_and_a_fault_in_either_process_spares_the_other(backend, host):
    def processes():
        return [one.call(os.getpid, timeout=60) for one in (backend.worker.child, backend.worker.untraced)]

    workload = two_step()
    right, faulty = tiles(backend, 1, 7, workload=workload)
    assert backend.worker.untraced.is_running
    before = processes()
    backend.measure(workload, [right], 1)
    assert backend.host_times(workload, right) and processes() == before
    host.behave(by_tile_rows={7: "fault"})
    assert backend.measure(workload, [faulty], 1)[0].rejection
    tracing, untraced = processes()
    assert tracing != before[0] and untraced == before[1]
    assert backend.host_times(workload, faulty) is None
    assert processes()[0] == tracing and backend.host_times(workload, right)


@pytest.mark.parametrize(("folder", "name"), [("c++", "npu1"), ("a@b", "npu1"), ("plain", "rack+1")])
def test_the_profiler_gets_a_path_that_it_accepts(backend, host, tmp_path, monkeypatch, folder, name):
    host.behave(host=name)
    (tmp_path / folder).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 2), 1)) == [(12.0,)]


def test_the_other_method_shares_the_process(backend, host):
    other = with_method(backend, "op")
    assert (other.method, other.worker) == ("op", backend.worker)
    assert outcomes(other.measure(RMS_NORM, tiles(backend, 2), 1)) == [(12.0,)]
    assert (len(host.collections), host.traces) == (1, [])


@pytest.mark.parametrize("chip", CHIPS.values(), ids=list(CHIPS))
def test_the_marker_reads_twice_the_l2_and_stays_in_its_buffer(chip):
    plan = trace_plan(chip)
    marker = plan.launches[0]
    read = marker.grid * marker.values["trips"] * marker.values["BLOCK"] * 4
    assert 2 * chip.l2_bytes <= read == plan.workspaces["buffer"].nbytes < 2**31


@pytest.mark.parametrize(
    ("sample", "rows", "row", "expected", "busiest"),
    [
        ("torch-triton-muladd/mul-add-kernel-details.csv", 5, -1, ("mul_add_kernel", 3.32, 40), "scalar"),
        ("torch-level1-crlf/kernel_details.csv", 191, 0, ("trans_TransData_0", 53.741, 32), "mte3"),
        ("torch-vllm-serving/kernel_details.csv", 6, 0, ("_compute_slot_mapping_kernel", 10.3, 5), "mte3"),
    ],
)
def test_published_traces(public_data, tmp_path, sample, rows, row, expected, busiest):
    output = tmp_path / "a_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    shutil.copy(public_data / "profiles" / sample, output / "kernel_details.csv")
    readings = read_trace(tmp_path)
    one = readings[row]
    assert (len(readings), (one.kernel, one.time_us, one.block_dim)) == (rows, expected)
    assert max(one.pipes, key=one.pipes.get) == busiest
    assert "cube" not in one.pipes


@pytest.mark.parametrize(("noise", "by_op", "agree"), [(0.15, 1, True), (0.05, 1.5, False)])
def test_the_methods_disagree_only_beyond_their_scatter(noise, by_op, agree):
    draw = random.Random(0)

    def samples(time_us, count):
        return [[time_us * draw.lognormvariate(0, noise) for _ in range(count)] for _ in range(3)]

    runs = (
        Comparison(RMS_NORM, [], {"trace": samples(10, 125), "op": samples(10 * by_op, 5)}, {})
        for _ in range(100)
    )
    assert sum(run.to_json()["agree"] == agree for run in runs) >= 97


def test_several_row_counts_share_a_trace_and_keep_their_own_times(backend, host, monkeypatch):
    taller = RMS_NORM.with_rows(2 * RMS_NORM.rows)
    requests = [Request(taller, tiles(backend, 2), 5), Request(RMS_NORM, tiles(backend, 1, 2), 3)]
    expected = [[(12.0,) * 5], [(11.0,) * 3, (12.0,) * 3]]
    assert [outcomes(measured) for measured in backend.measure_rows(requests)] == expected
    assert backend.pipe_utilisation(taller, tiles(backend, 2)[0])
    assert len(host.traces) == 1

    monkeypatch.setattr("tiletune.backends.msprof.trace.backend.SHARED_BYTES", 1)
    assert [outcomes(measured) for measured in backend.measure_rows(requests)] == expected
    assert len(host.traces) == 3


def test_compiles_run_beside_the_parser_and_beside_no_launch(backend, host, monkeypatch):
    events, call = [], backend.worker.child.call

    @contextlib.contextmanager
    def meanwhile(jobs, deadline, rounds):
        events.append(jobs)
        yield
        events.append("compiled")

    def noted(function, *args, timeout):
        events.append(function.__name__)
        return call(function, *args, timeout=timeout)

    monkeypatch.setattr(backend._screen, "meanwhile", meanwhile)
    monkeypatch.setattr(backend.worker.child, "call", noted)
    timed, ahead = tiles(backend, 1, 2)
    [measured] = backend.measure_rows([Request(RMS_NORM, [timed], 3, None, [ahead])])
    assert outcomes(measured) == [(11.0,) * 3]
    assert events[-5:] == ["control", [(RMS_NORM, ahead)], "stop", "compiled", "release_memory"]
