"""A model launches the binary that the screen compiled and the tuner timed, whatever its process did before.

On a 910B3, triton-ascend 3.6 would by itself merge the programs of a grid that is larger than the cores.
"""

import pytest
import torch

from tests.support.fake_host.host import AscendHost
from tests.support.fake_host.launches import serve, watch
from tests.support.fake_host.process import on_the_host, with_a_process
from tests.support.releases import under_3_6
from tiletune import kernels, runtime
from tiletune.backends import on_device
from tiletune.backends.worker import Device
from tiletune.compiler.compiled import digest
from tiletune.compiler.screen import Screen
from tiletune.core.config import Config
from tiletune.core.workload import Workload
from tiletune.kernels.operator import load_operator

pytestmark = pytest.mark.slow
ROWS, WIDTH = 4096, 64


@pytest.fixture
def host(tmp_path_factory):
    """With a process that has no history."""
    yield from with_a_process(AscendHost(tmp_path_factory))


def binaries(function, *arguments):
    return {digest(one.code()) for _ in range(3) for one in watch(function, *arguments).launches}


def assert_is_what_the_tuner_has(host, workload, config, served):
    with Screen(host.chip, host_compiler=True) as screen:
        [[(request, compiled)]] = screen.build(workload, [config])
    assert request.grid > host.chip.vector_cores
    site = on_device.Site(workload, host.chip, Device("cpu", 0))
    assert served == binaries(on_device.prepare(site, config).run) == {compiled.verdict.code_hash}


@pytest.mark.parametrize("history", [(), (2,)], ids=["first", "after_a_small_call"])
@on_the_host
def test_a_built_in_operator(host, history):
    workload = Workload.create("softmax", "fp16", (ROWS, WIDTH))
    config = load_operator("softmax").default(workload, host.chip).replace(BT=2, grid_multiple=4)
    serve(host, {workload.with_rows(rows): config for rows in (*history, ROWS)})
    for rows in history:
        kernels.softmax(torch.ones(rows, WIDTH).half())
    x = torch.ones(ROWS, WIDTH).half()
    assert_is_what_the_tuner_has(host, workload, config, binaries(kernels.softmax, x))
    assert watch(kernels.softmax, x).through_triton == 0, "only a `CompiledKernel` is launched directly"


@pytest.mark.parametrize("history", [(), (16,)], ids=["first", "after_a_small_call"])
@pytest.mark.parametrize("name", ["by_tunable", "by_autotune"])
@on_the_host
def test_a_decorated_functions_champion(host, name, history):
    from tests.custom.programs import scaled_rows

    function, x, champion = getattr(scaled_rows, name), torch.ones(ROWS, WIDTH), Config({"BT": 2})
    serve(host)
    with runtime.trace() as choices:
        function(x[:2], x[:2].clone())  # It only names the workload: the champion is another kernel.
    workload = choices[0].workload.with_rows(ROWS)
    serve(host, {workload.with_rows(rows): champion for rows in (*history, ROWS)})
    for rows in history:
        function(x[:rows], x[:rows].clone())
    assert [type(function(x, x.clone())).__name__ for _ in range(3)] == ["CompiledKernel"] * 3
    assert_is_what_the_tuner_has(host, workload, champion, binaries(function, x, x.clone()))


@pytest.mark.parametrize("name", ["by_tunable", "by_autotune"])
@on_the_host
def test_a_decorated_functions_default(host, name):
    from tests.custom.programs import scaled_rows

    function, x = getattr(scaled_rows, name), torch.ones(ROWS, WIDTH)
    serve(host)
    with runtime.trace() as choices:
        assert [type(function(x, x.clone())).__name__ for _ in range(3)] == ["CompiledKernel"] * 3
    served = binaries(function, x, x.clone())
    assert_is_what_the_tuner_has(host, choices[0].workload, Config({"BT": 1}), served)


@pytest.mark.skipif(not under_3_6(), reason="only triton-ascend 3.6 merges programs")
@on_the_host
def test_the_same_launch_with_no_decorator_is_tritons_to_merge(host):
    from tests.custom.programs.scaled_rows import by_tunable

    x = torch.ones(ROWS, WIDTH)
    by_tunable(x, x.clone(), BT=2)  # Whatever this turns off must end with the call.
    assert type(by_tunable.__wrapped__(x, x.clone())).__name__ == "BatchKernel"
