"""When a remembered call leaves Triton out, on the fake hosts. test_real_launch.py checks its arguments."""
# ruff: noqa: F811 (a fixture is imported)

import os
import struct
from unittest import mock

import torch
import triton

from tests.support.fake_host.launches import watch
from tests.support.fake_host.process import host, on_the_host  # noqa: F401
from tiletune.core.triton_release import Release, installed
from tiletune.kernels import direct_launch
from tiletune.kernels.ops import rms_norm as ops
from tiletune.kernels.remembered import remembered

X, GAMMA = torch.ones(4, 64).half(), torch.ones(64).half()


def called_twice():
    function = remembered(ops.rms_norm)
    for _ in range(2):
        function(X, GAMMA)
    return function


def binary_of(function, x=X):
    (launch,) = watch(function, x, GAMMA).launches
    return launch.binary


@on_the_host
def test_what_triton_specialises_on_gets_tritons_binary(host):
    memory, function, binaries = torch.ones(4096).half(), called_twice(), set()
    for offset, stride in ((0, 64), (1, 64), (0, 65), (8, 80)):
        x = memory.as_strided((4, 64), (stride, 1), offset)
        expected = binary_of(ops.rms_norm, x)
        for _ in range(3):
            call = watch(function, x, GAMMA)
            (launch,) = call.launches
            assert (
                launch.binary == expected and struct.pack("Pi", x.data_ptr(), stride).hex() in launch.packed
            )
        assert not call.through_triton
        binaries.add(expected)
    # Only on a GPU is the code itself sure to differ.
    assert host.chip.is_ascend or len(binaries) > 1


@on_the_host
def test_it_follows_the_stream_and_not_another_device(host):
    current = mock.Mock(return_value=0)
    with mock.patch.object(torch.cpu, "current_device", current):
        function = called_twice()
    with mock.patch.dict(os.environ, FAKE_HOST_STREAM="7"):
        call = watch(function, X, GAMMA)
    assert ([one.stream for one in call.launches], call.through_triton) == ([7], 0)
    current.return_value = 1
    assert watch(function, X, GAMMA).through_triton == 1


@on_the_host
def test_launch_hooks_are_called(host):
    function, seen = called_twice(), []

    def hook(*given, **_):
        seen.append(given)

    patches = []
    for name in ("launch_enter_hook", "launch_exit_hook"):
        if installed() is Release.ASCEND_3_2:
            patches.append(mock.patch.object(triton.compiler.CompiledKernel, name, hook))
        else:
            patches.append(mock.patch.object(getattr(triton.knobs.runtime, name), "calls", [hook]))
            patches.append(mock.patch.object(triton.knobs.runtime, name, hook))
    for patch in patches:
        with patch:
            function(X, GAMMA)
        assert seen.pop() and not seen
    ops.rms_norm_kernel.add_pre_run_hook(hook)
    function(X, GAMMA)
    ops.rms_norm_kernel.pre_run_hooks.clear()
    assert len(seen) == 1 and watch(function, X, GAMMA).through_triton == 0


@on_the_host
def test_a_debugging_mode_goes_through_triton_and_leaves_no_binary_behind(host):
    function = called_twice()
    plain = binary_of(function)
    if installed() is Release.ASCEND_3_2:
        debugging = mock.patch.dict(os.environ, TRITON_DEBUG="1")
    else:
        debugging = mock.patch.object(triton.knobs.runtime, "debug", True)
    with debugging, mock.patch.dict(os.environ, TRITON_DUMP_DIR=str(host.folder / "dump")):
        call = watch(function, X, GAMMA)
        assert (call.through_triton, call.loads) == (1, 1)
        function = called_twice()
    assert [watch(function, X, GAMMA).through_triton for _ in range(2)] == [1, 0]
    assert binary_of(function) == plain


@on_the_host
def test_an_untested_release_or_mode_goes_through_triton(host):
    versions = "3.2.1", "3.6.0.post5", "3.6.1"
    untested = [mock.patch.object(direct_launch, "triton_version", lambda v=v: v) for v in versions]
    if installed() is Release.ASCEND_3_6:
        untested.append(mock.patch.dict(os.environ, TRITON_ASCEND_ENABLE_DYNAMIC_REUSE="1"))
    for patch in untested:
        with patch:
            convention = direct_launch.tested_convention.__wrapped__()
        with mock.patch("tiletune.kernels.replay.tested_convention", return_value=convention):
            assert watch(called_twice(), X, GAMMA).through_triton == 1
