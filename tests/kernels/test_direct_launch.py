"""Remembered calls under both real Tritons, down to a driver that records what it is given.

Each Triton runs the `check_` functions in a process of its own, with the interpreter off.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

ROOT = Path(__file__).parents[2]
UPSTREAM_TRITON = ROOT / ".upstream-triton"


@pytest.mark.parametrize("path", [[], [UPSTREAM_TRITON]], ids=["triton-ascend", "upstream"])
def test_a_direct_launch_is_the_one_that_triton_makes(path):
    if not all(folder.is_dir() for folder in path):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs upstream Triton")
    env = {"PYTHONPATH": ":".join(map(str, [*path, ROOT])), "TRITON_INTERPRET": "0"}
    done = subprocess.run(
        [sys.executable, "-P", __file__], env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stdout.split() == [name for name in globals() if name.startswith("check_")]


def watch(function, *arguments):
    """The result, the launches, and how many of them went through Triton."""
    run = triton.JITFunction.run
    spy = mock.patch.object(triton.JITFunction, "run", autospec=True, side_effect=run)
    with driver.watching() as launches, spy as through_triton:
        return function(*arguments), launches, through_triton.call_count


def fresh_rms_norm(*arguments):
    function = remembered(importlib.import_module("tiletune.kernels.ops.rms_norm").rms_norm)
    for _ in range(2):
        function(*arguments)
    return function


def check_every_operator():
    from tests.support.operator_cases import all_cases
    from tiletune import kernels
    from tiletune.core.catalogue import BUILTIN_SPECS
    from tiletune.kernels.operator import load_operator

    for spec in BUILTIN_SPECS:
        module = importlib.import_module(spec.implementation.partition(":")[0])
        setattr(kernels, spec.name, remembered(getattr(module, spec.name)))

    def described(case):
        workload = case.workload()
        inputs = load_operator(case.op).make_inputs(workload, seed=0)
        outputs, launches, through_triton = watch(case.call, workload, inputs)
        names = {tensor.data_ptr(): name for name, tensor in (inputs | outputs).items()}

        def role(value):
            if not isinstance(value, torch.Tensor):
                return type(value), value
            return names.setdefault(value.data_ptr(), len(names)), value.dtype, value.numel()

        layouts = {name: (one.shape, one.dtype, one.is_contiguous()) for name, one in outputs.items()}
        given = [(one.kernel, one.grid, [*map(role, one.arguments)]) for one in launches]
        return (layouts, given), through_triton

    direct = set()
    for case in all_cases():
        (first, _), (second, _), (third, through_triton) = (described(case) for _ in range(3))
        assert first == second == third and first[1], (str(case), first, third)
        if not through_triton:
            direct.add(case.op)
    assert direct == {spec.name for spec in BUILTIN_SPECS}


def check_what_triton_specialises_on():
    from tiletune.kernels.ops.rms_norm import rms_norm

    memory, gamma = torch.ones(4096).half(), torch.ones(64).half()
    function, kernels = fresh_rms_norm(memory[:256].view(4, 64), gamma), set()
    for offset, stride in ((0, 64), (1, 64), (0, 65), (8, 80)):
        x = memory.as_strided((4, 64), (stride, 1), offset)
        _, (expected,), _ = watch(rms_norm, x, gamma)
        for _ in range(3):
            _, (launch,), through_triton = watch(function, x, gamma)
            assert launch.kernel is expected.kernel and stride in launch.arguments[1:2]
        assert not through_triton
        kernels.add(launch.kernel)
    assert len(kernels) == 3


def check_the_stream_and_the_device():
    arguments = torch.ones(4, 64), torch.ones(64)
    current = mock.Mock(return_value=0)
    with mock.patch.object(torch.cpu, "current_device", current):
        function = fresh_rms_norm(*arguments)
    with mock.patch.object(driver, "stream", 7):
        _, (launch,), through_triton = watch(function, *arguments)
    assert (launch.stream, through_triton) == (7, 0)
    current.return_value = 1
    assert watch(function, *arguments)[2] == 1


def check_launch_hooks():
    from tiletune.kernels.ops.rms_norm import rms_norm_kernel

    arguments = torch.ones(4, 64), torch.ones(64)
    function, seen = fresh_rms_norm(*arguments), []

    def hook(*given, **_):
        seen.append(given)

    patches = []
    for name in ("launch_enter_hook", "launch_exit_hook"):
        if hasattr(triton, "knobs"):
            patches.append(mock.patch.object(getattr(triton.knobs.runtime, name), "calls", [hook]))
            patches.append(mock.patch.object(triton.knobs.runtime, name, hook))
        else:
            patches.append(mock.patch.object(triton.compiler.CompiledKernel, name, hook))
    for patch in patches:
        with patch:
            watch(function, *arguments)
        assert seen.pop() and not seen
    rms_norm_kernel.add_pre_run_hook(hook)
    function(*arguments)
    rms_norm_kernel.pre_run_hooks.clear()
    assert len(seen) == 1 and watch(function, *arguments)[2] == 0


def check_a_debugging_binary():
    arguments = torch.ones(4, 64), torch.ones(64)
    function = fresh_rms_norm(*arguments)
    if hasattr(triton, "knobs"):
        debugging = mock.patch.object(triton.knobs.runtime, "debug", True)
    else:
        debugging = mock.patch.dict(os.environ, TRITON_DEBUG="1")
    with debugging:
        assert watch(function, *arguments)[1][0].kernel.options["debug"]
        function = fresh_rms_norm(*arguments)
    assert not any(watch(function, *arguments)[1][0].kernel.options["debug"] for _ in range(2))


def check_an_untested_release():
    from tiletune.kernels import direct_launch

    arguments = torch.ones(4, 64), torch.ones(64)
    direct_launch.tested_release.cache_clear()
    with mock.patch.object(direct_launch, "package_version", lambda _: "3.2.1"):
        assert watch(fresh_rms_norm(*arguments), *arguments)[2] == 1
    direct_launch.tested_release.cache_clear()


if __name__ == "__main__":
    import triton

    from benchmarks import null_driver
    from tiletune.kernels.remembered import remembered

    driver = null_driver.install()
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            check()
            print(name)
