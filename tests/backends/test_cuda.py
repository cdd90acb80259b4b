"""The cuda backend on a stand-in GPU, where a warm L2 halves a time and an idle device waits for the host."""

import os

import pytest

from tests.support.standin.host import standin_host
from tiletune.backends.base import VENDOR
from tiletune.backends.cuda import CudaBackend
from tiletune.backends.worker import Device, DeviceProcess
from tiletune.core.results import Measurement
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    with standin_host(tmp_path_factory.mktemp("gpu"), "cuda") as host:
        host.behave(soc="NVIDIA H100 80GB HBM3", by_tile_rows={3: "fault"})
        with CudaBackend(DeviceProcess(Device("cuda", 1))) as backend:
            yield backend


def two_step(backend, vendor="two_kernels"):
    workload = Workload.create("two_step", "fp32", (4, 8), {"vendor": vendor})
    return workload, load_operator(workload.op).default(workload, backend.chip)


def test_the_gpu_describes_itself(opened):
    assert (opened.source, opened.chip.name, opened.chip.vector_cores) == ("cuda", "NVIDIA_H100_80GB_HBM3", 4)
    assert (opened.toolchain.compiler, opened.toolchain.cann) == ("cuda 12.8", None)


def test_times_are_on_a_cold_l2_without_host_gaps_and_outlive_a_fault(opened):
    workload, config = two_step(opened)
    faulty, ours, vendor = opened.measure(workload, [config.replace(BT=3), config, VENDOR], 3)
    assert faulty.rejection.cause == "crash"
    assert ours.samples_us == pytest.approx([22.0] * 3)
    assert vendor.samples_us == pytest.approx([10.0] * 3)
    assert opened.check(workload, [config]) == [None]


def test_a_vendor_call_that_waits_for_the_device_has_no_time(opened):
    (measured,) = opened.measure(two_step(opened, "waits")[0], [VENDOR], 2)
    assert (measured.time_us, measured.rejection.cause) == (None, "measurement_error")


def test_no_vendor_call_is_an_empty_result(opened):
    workload, config = two_step(opened, "none")
    assert opened.measure(workload, [VENDOR], 2) == [Measurement()]
    assert opened.host_times(workload, config).vendor_us is None


def test_a_vendor_call_that_the_host_lacks_costs_nothing_else(opened):
    workload, config = two_step(opened, "lacked")
    worker = opened.worker.child.call(os.getpid, timeout=60)
    vendor, ours = opened.measure(workload, [VENDOR, config], 2)
    times = opened.host_times(workload, config)
    assert (vendor, len(ours.samples_us)) == (Measurement(), 2)
    assert times.ours_us > 0 and times.vendor_us is None
    assert opened.worker.child.call(os.getpid, timeout=60) == worker


def test_our_host_time_is_kept_when_the_vendor_refuses(opened):
    times = opened.host_times(*two_step(opened, "refuses"))
    assert times.ours_us > 0
    assert times.vendor_us is None
