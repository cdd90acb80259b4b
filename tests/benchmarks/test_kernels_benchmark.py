"""The device benchmark on a stand-in GPU, so that it is known to run before anyone has a real one."""

import importlib
from pathlib import Path

import pytest

from tests.support.standin.host import standin_host
from tiletune.backends.cuda import CudaBackend
from tiletune.backends.worker import Device, DeviceProcess
from tiletune.core.catalogue import load_plugins
from tiletune.core.results import Verdict
from tiletune.core.workload import Workload
from tiletune.store import open_store


@pytest.mark.slow
def test_every_contender_is_timed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    with standin_host(tmp_path, "cuda") as host:
        host.behave(soc="NVIDIA H100")
        benchmark = importlib.import_module("benchmarks.kernels")
        load_plugins(["peer_plugin"])
        with CudaBackend(DeviceProcess(Device("cuda", 0))) as backend, open_store() as store:
            backend.screen = lambda workload, configs, deadline=None: [Verdict() for _ in configs]
            backend.host_times = lambda workload, config: None
            result = benchmark.compare(Workload.create("softmax", "fp32", (4, 64)), backend, store, 2, 1)
    times = result["time_us"]
    assert list(times) == ["champion", "default", "mindspeed_rule", "vendor", "copy", "torch_compile"]
    assert None not in times.values()
    assert times["champion"] <= times["default"] < times["mindspeed_rule"]
    assert (result["source"], result["meets_aim"]) == ("cuda", None)
