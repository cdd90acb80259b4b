"""A `--run` program on a host with devices."""

import shlex
import sys

import pytest
import torch

from tests.support.standin.host import standin_host
from tiletune.backends.device_lock import device_lock
from tiletune.launchers import decorated, lookup
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.examples import Example
from tiletune.launchers.calls.key import Key
from tiletune.launchers.programs import decorated_calls

# It says what it sees, whether another process could lock the device, and whether it can itself.
LOOKS_AROUND = """
import os, sys, time
from filelock import FileLock, Timeout
from tiletune.backends.device_lock import device_lock, lock_folder
print("sees", os.environ.get(sys.argv[1]))
try:
    FileLock(lock_folder() / f"{sys.argv[2]}.lock").acquire(timeout=0)
except Timeout:
    print("the lock is held")
with device_lock(sys.argv[2], time.monotonic() + 5):
    print("it may measure")
"""
NPUS, GPUS = "ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


@pytest.mark.parametrize(
    ("kind", "arguments", "mask", "seen", "serial"),
    [
        ("npu", "tune --device 2", None, "2", "npu-2"),
        ("npu", "tune --device 0", "1,3", "1", "npu-1"),
        ("npu", "tune", "1,3", "1,3", "npu-1"),
        ("npu", "check", None, None, "npu-0"),
        ("cuda", "tune --backend cuda --device 1", "4,6", "6", "cuda-standin1"),
    ],
)
def test_it_runs_on_the_chosen_device_under_its_lock(
    tiletune, tmp_path, monkeypatch, kind, arguments, mask, seen, serial
):
    variable, report = NPUS if kind == "npu" else GPUS, tmp_path / "report"
    monkeypatch.delenv(variable, raising=False)
    if mask:
        monkeypatch.setenv(variable, mask)
    if kind == "cuda":  # The stand-in has no driver to find.
        monkeypatch.setattr("tiletune.backends.registry.BackendSpec.require", lambda spec: None)
    command = shlex.join([sys.executable, "-c", LOOKS_AROUND, variable, serial])
    with standin_host(tmp_path, kind):
        done = tiletune(*arguments.split(), "--run", f"{command} > {report}")
    assert report.exists(), done.err
    assert report.read_text().splitlines() == [f"sees {seen}", "the lock is held", "it may measure"]


@pytest.mark.slow
def test_it_waits_for_the_device_no_longer_than_the_budget(tiletune, tmp_path):
    with standin_host(tmp_path, "npu"), device_lock("npu-0", None):
        done = tiletune("tune", "--run", f"touch {tmp_path}/ran", "--time-budget", 8)
    assert (done.status, (tmp_path / "ran").exists()) == (1, False)
    assert "the time budget is used up" in done.err


@pytest.fixture
def collect(user, monkeypatch):
    """Each of the program's processes makes one call, during a capture or not."""
    function = decorated.functions["bias_grad"]
    arguments = function.bind((torch.ones(13, 32),), {})

    def run(*captures):
        def program(command, chip, hook, folder, **_):
            for rank, capturing in enumerate(captures):
                with monkeypatch.context() as patch:
                    patch.setattr(torch.cpu, "is_current_stream_capturing", capturing.__bool__, raising=False)
                    patch.setattr(lookup, "observers", [])
                    patch.setattr(decorated_calls.os, "getpid", rank.__int__)
                    decorated_calls.observe(folder)
                    lookup.observers[0](function, arguments, Key(function, arguments).workload)
            return 0

        monkeypatch.setattr(decorated_calls, "run_program", program)
        return decorated_calls.collect("program", None)

    with call_cache.scratch():
        yield run


def test_a_call_during_a_capture_is_described_and_nothing_is_copied(collect, monkeypatch):
    copies = []
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: copies.append(tensor) or tensor)
    [(workload, call)] = collect(True).calls.items()
    assert (copies, call_cache.of_width(workload.op, workload.width)) == ([], {workload: call})
    Example(call).ensure_complete()


@pytest.mark.parametrize("runs", [[(True, False)], [(False, True)], [(False,), (True,)]], ids=str)
def test_a_captured_call_does_not_displace_the_values_of_another(collect, runs):
    for captures in runs:
        [workload] = collect(*captures).calls
    assert len(torch.load(call_cache.contents_path(workload))) == 1
