"""The method `op`, with its real child processes, on a stand-in profiler and device."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.support.standin.host import standin_host
from tiletune.backends.base import VENDOR
from tiletune.backends.device_lock import device_lock
from tiletune.backends.selection import open_backend
from tiletune.compiler.screen import Screen, triton_cache_env
from tiletune.core.deadline import OutOfTime
from tiletune.core.errors import DeviceError, InputError
from tiletune.core.results import Measurement
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

RMS_NORM = Workload.create("rms_norm", "fp32", (12, 32))


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with (
        standin_host(tmp_path_factory.mktemp("npu"), "npu") as host,
        open_backend("msprof", method="op") as backend,
    ):
        yield host, backend, replace(backend.profiler)


@pytest.fixture
def host(opened):
    opened[0].behave()
    return opened[0]


@pytest.fixture
def backend(opened, host):
    _, backend, fresh = opened
    backend.profiler, backend.time_limit = replace(fresh, vendor_launches={}), fresh.call_seconds
    return backend


def tiles(backend, *rows, workload=RMS_NORM):
    """The stand-in device takes 10 + BT microseconds a launch."""
    default = load_operator(workload.op).default(workload, backend.chip)
    return [default.replace(BT=count) for count in rows]


def two_step(vendor="two_kernels"):
    return Workload.create("two_step", "fp32", (4, 8), {"vendor": vendor})


def outcomes(measurements):
    return [one.rejection.cause if one.rejection else one.samples_us for one in measurements]


@pytest.mark.parametrize("names", ["plain", "numbered", "mix"])
def test_configs_that_share_a_kernel_name_each_get_their_own_times(backend, host, names):
    host.behave(names=names)
    measured = backend.measure(RMS_NORM, tiles(backend, 4, 1, 2), 4)
    assert outcomes(measured) == [(14.0,) * 4, (11.0,) * 4, (12.0,) * 4]
    assert [launch["us"] for launch in host.launches(0)] == [14, 11, 12] * 4
    (flags,) = host.collections
    assert (flags["aic-metrics"], flags["launch-count"]) == ("BasicInfo", "1000")
    assert flags["kernel-name"] == host.launches(0)[0]["name"]


@pytest.mark.parametrize(
    "behaviour", [{}, {"stray": True}, {"fault": "bad_status"}, {"fault": "na_clock"}], ids=str
)
def test_a_single_launch_is_read_whatever_surrounds_it(backend, host, behaviour):
    host.behave(**behaviour)
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 3), 1)) == [(13.0,)]
    assert len(host.collections) == 1


def test_several_launches_are_summed_and_the_vendors_set_up_is_not(backend, host):
    workload = two_step()
    subjects = [*tiles(backend, 1, 5, workload=workload), VENDOR]
    backend.profiler.launches = 100
    assert outcomes(backend.measure(workload, subjects, 3)) == [(22.0,) * 3, (30.0,) * 3, (10.0,) * 3]
    assert outcomes(backend.measure(workload, [VENDOR], 1)) == [(10.0,)]
    assert len(host.collections) == 3


@pytest.mark.parametrize("fault", ["truncated", "no_file", "lost_launch"])
def test_a_vendor_call_with_a_kernel_unread_has_no_time(backend, host, fault):
    workload = two_step()
    backend.profiler.launches = 100
    backend.measure(workload, [VENDOR], 1)
    host.behave(fault=fault, kernel="Reduce")
    ours, vendor = backend.measure(workload, [*tiles(backend, 1, workload=workload), VENDOR], 3)
    assert ours.samples_us == (22.0,) * 3
    assert (vendor.time_us, vendor.rejection.cause) == (None, "measurement_error")


def test_a_missing_vendor_call_is_empty_and_a_failing_one_is_rejected(backend):
    assert backend.measure(two_step("none"), [VENDOR], 2) == [Measurement()]
    assert backend.measure(two_step("lacked"), [VENDOR], 2) == [Measurement()]
    workload = two_step("refuses")
    vendor, ours = backend.measure(workload, [VENDOR, *tiles(backend, 1, workload=workload)], 1)
    assert "does not support this dtype" in vendor.rejection.detail
    assert ours.samples_us == (22.0,)


@pytest.mark.parametrize(
    "fault",
    [
        "lost_launch",
        "unparsed_launch",
        "wrong_block_dim",
        "failed_replay",
        "na_duration",
        "zero_duration",
        "truncated",
        "no_data",
    ],
)
def test_a_spoilt_collection_is_made_again(backend, host, fault):
    host.behave(fault=fault, times=1)
    # Equal grids, so that only the count of launches can show a shift.
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 6, 7), 2)) == [(16.0, 16.0), (17.0, 17.0)]
    assert len(host.collections) > 1


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [("na_duration", "measurement_error", "'NA'"), ("failed_replay", "crash", "could not replay")],
)
def test_a_config_that_msprof_never_reads_is_rejected(backend, host, fault, cause, words):
    host.behave(fault=fault, kernel="step_1")
    (measured,) = backend.measure(two_step(), tiles(backend, 1, workload=two_step()), 1)
    assert (measured.samples_us, measured.rejection.cause) == ((), cause)
    assert words in measured.rejection.detail


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ({"fault": "no_msopprof"}, "msprof printed nothing"),
        ({"fault": "unsupported_chip"}, "not supported on current chip"),
        ({"fault": "no_data"}, "No profiling data dumped"),
        ({"fault": "truncated"}, "cut short"),
        ({"dead": True}, "507035"),
        ({"devices": 0}, "finds no npu device"),
        ({"full_clock_from": 501}, "800 of its 1800 MHz"),
    ],
    ids=str,
)
def test_a_host_that_fails_everything_blames_no_config(backend, host, behaviour, words):
    host.behave(**behaviour)
    with pytest.raises(DeviceError, match=words):
        backend.measure(RMS_NORM, tiles(backend, 1, 2, 3), 1)
    assert len(host.collections) <= 3


def test_down_clocked_readings_are_set_aside_and_warm_up_is_raised(backend, host):
    host.behave(full_clock_from=100)
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 2), 2)) == [(12.0, 12.0)]
    assert [flags["warm-up"] for flags in host.collections] == ["20", "100"]


@pytest.mark.slow
def test_hang_abort_fault_and_compile_error_are_told_apart_and_the_rest_go_on(backend, host):
    host.behave(by_tile_rows={3: "hang", 5: "abort", 6: "no_compile", 7: "fault"})
    backend.profiler.call_seconds = 2
    configs = tiles(backend, 2, 3, 9, 5, 6, 7, 4)
    measured = backend.measure(RMS_NORM, [*configs, configs[0].replace(variant="none")], 2)
    assert outcomes(measured) == [
        *((12.0, 12.0), "timeout", (19.0, 19.0), "crash", "compile_error", "crash", (14.0, 14.0)),
        "compile_error",
    ]
    assert "signal 6" in measured[3].rejection.detail
    assert "507035" in measured[5].rejection.detail
    assert host.survivors() == []


def test_a_collection_past_its_limit_is_killed_whole_and_halved(backend, host):
    host.behave(hang_above=2)
    backend.profiler.collection_seconds = 2
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 1, 2), 2)) == [(11.0, 11.0), (12.0, 12.0)]
    assert host.survivors() == []


def test_the_end_of_the_budget_blames_no_config(backend, host):
    host.behave(by_tile_rows={3: "hang"})
    with pytest.raises(OutOfTime):
        backend.measure(RMS_NORM, tiles(backend, 3), 1, time.monotonic() + 1.5)
    assert host.survivors() == []


def test_collections_start_small_and_grow_to_what_the_profiler_manages(backend, host):
    workload = two_step()
    (measured,) = backend.measure(workload, tiles(backend, 1, workload=workload), 30)
    assert measured.samples_us == (22.0,) * 30
    assert [len(host.launches(number)) for number in range(len(host.collections))] == [20, 40]
    assert backend.profiler.launches <= 1000


def test_pipe_utilisation_is_collected_only_when_asked(backend, host):
    workload = two_step()
    pipes = backend.pipe_utilisation(workload, *tiles(backend, 1, workload=workload))
    assert pipes == pytest.approx({"vector": 0.3, "scalar": 0.1, "mte2": 0.9, "mte3": 0.3})
    assert [flags["aic-metrics"] for flags in host.collections] == ["PipeUtilization"]


def test_collections_on_one_device_take_turns(backend, host):
    with ThreadPoolExecutor() as pool:
        measured = pool.map(lambda rows: backend.measure(RMS_NORM, tiles(backend, rows), 1)[0], (1, 2, 3))
        assert outcomes(measured) == [(11.0,), (12.0,), (13.0,)]
    assert not (host.folder / "collided").exists()
    with device_lock("npu-0", None), pytest.raises(OutOfTime):
        backend.check(RMS_NORM, tiles(backend, 1), time.monotonic() + 0.1)


def test_the_profiled_process_finds_what_the_screen_compiled(backend, host):
    backend.measure(RMS_NORM, tiles(backend, 1), 1)
    with Screen(backend.chip, host_compiler=True) as screen:
        assert screen.toolchain == backend.toolchain
    assert [(host.folder / "triton_cache").read_text()] == [*triton_cache_env(backend.toolchain).values()]


@pytest.mark.parametrize("method", ["trace", "op"])
def test_the_device_mask_is_translated_and_kept_from_the_profiler(host, monkeypatch, method):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2,3")
    with open_backend("msprof", method=method) as backend:
        backend.measure(RMS_NORM, tiles(backend, 1), 1)
    (run,) = host.collections + host.traces
    assert (run["mask"], (run.get("launches") or host.launches(0))[0]["on"]) == (None, 2)


def test_spaces_in_the_paths_of_python_and_the_temporary_folder(backend, host, tmp_path, monkeypatch):
    folder = tmp_path / "my files"
    folder.mkdir()
    (folder / "env").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(folder / "env" / "bin" / "python"))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert outcomes(backend.measure(RMS_NORM, tiles(backend, 2), 1)) == [(12.0,)]


def test_host_times_cover_our_call_and_the_vendors(backend):
    workload = two_step()
    times = backend.host_times(workload, *tiles(backend, 1, workload=workload))
    assert times.ours_us > 0
    assert times.vendor_us > 0


def test_outputs_are_checked_outside_the_profiler_in_a_fresh_child_after_a_fault(backend, host):
    host.behave(by_tile_rows={3: "fault", 5: "no_compile", 6: "no_stores", 7: "hang"})
    backend.check(RMS_NORM, tiles(backend, 2))
    backend.time_limit = 2
    results = backend.check(RMS_NORM, tiles(backend, 3, 2, 5, 6, 7, 4))
    causes = [result and result.cause for result in results]
    assert causes == ["crash", None, "compile_error", "wrong_output", "timeout", None]
    assert host.collections == []
    assert host.survivors() == []


def test_a_device_that_gets_everything_wrong_blames_no_config(backend, host):
    host.behave(wrong=True)
    with pytest.raises(DeviceError, match="fails even on rms_norm"):
        backend.check(RMS_NORM, tiles(backend, 1, 2))


def test_a_named_backend_refuses_another_chip(host):
    with pytest.raises(InputError, match="device 0 is Ascend910B3, not Ascend910B4"):
        open_backend("msprof", "910b4")


def test_auto_goes_offline_for_another_chip(host):
    with open_backend("auto", "910b4") as backend:
        assert (backend.source, backend.chip.name) == ("estimate", "Ascend910B4")
