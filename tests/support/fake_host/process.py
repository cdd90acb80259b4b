"""A model's process on a fake host, whose CPU tensors pass for the device's, and tests that run in it."""

import contextlib
import functools
import importlib
import os
import traceback
from types import SimpleNamespace

import pytest

from tests.support.fake_host.host import AscendHost, CudaHost
from tiletune.isolation import Child, ChildFailure


@pytest.fixture(scope="module", params=[AscendHost, CudaHost], ids=["triton-ascend", "upstream"])
def host(request, tmp_path_factory):
    """Each host in turn. A module's tests share one process on it, and so its compiled kernels."""
    yield from with_a_process(request.param(tmp_path_factory))


def with_a_process(host):
    child = Child(functools.partial(_start, host), host.environment)
    with contextlib.closing(child):
        yield SimpleNamespace(described=host, child=child)


def on_the_host(test):
    """The test's body runs in the process of its `host` fixture, so its other arguments must pickle."""

    @functools.wraps(test)
    def send(host, **arguments):
        try:
            host.child.call(_run, test.__module__, test.__name__, host.described, arguments, timeout=900)
        except ChildFailure as error:
            raise pytest.fail.Exception(f"{error}\n{host.child.output()[-2000:]}", pytrace=False) from None

    return send


def _run(module, name, host, arguments):
    try:
        getattr(importlib.import_module(module), name).__wrapped__(host, **arguments)
    except Exception:
        raise ChildFailure(traceback.format_exc()) from None


def _start(host):
    from benchmarks.null_driver import take_cpu_tensors

    if host.kind == "npu":
        importlib.import_module("torch_npu")
    else:
        _answer_for_the_gpu(host.chip)
    take_cpu_tensors(host.chip)


def _answer_for_the_gpu(chip):
    import torch

    def stream(_):
        return int(os.environ["FAKE_HOST_STREAM"])

    torch._C._cuda_getCurrentRawStream = stream
    vars(torch.cuda).update(
        is_available=lambda: True,
        device=contextlib.nullcontext,
        current_device=lambda: 0,
        is_current_stream_capturing=lambda: False,
        get_device_capability=lambda _: (9, 0),
        get_device_properties=lambda _: SimpleNamespace(
            name=chip.name, multi_processor_count=chip.vector_cores, L2_cache_size=chip.l2_bytes
        ),
    )
