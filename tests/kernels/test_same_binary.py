"""A model launches the binary that the screen compiled and the tuner timed, whatever its process did before.

On a 910B3, triton-ascend 3.6 would by itself merge the programs of a grid that is larger than the cores.
"""

import os
from pathlib import Path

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
from tiletune.compiler.screen import Screen, triton_cache_env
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


def screened(host, workload, config):
    """Two compiles may lay buffers out differently, so this process then shares the screen's cache."""
    with Screen(host.chip, host_compiler=True) as screen:
        [[(request, compiled)]] = screen.build(workload, [config])
    assert request.grid > host.chip.vector_cores
    os.environ.update(triton_cache_env(screen.toolchain))
    return {compiled.verdict.code_hash}


def timed(host, workload, config):
    return binaries(on_device.at(on_device.Site(workload, host.chip, Device("cpu", 0))).prepare(config).run)


def binaries_in_the_cache():
    return len(list(Path(os.environ["TRITON_CACHE_DIR"]).rglob("*.npubin")))


@pytest.mark.parametrize("history", [(), (2,)], ids=["first", "after_a_small_call"])
@on_the_host
def test_a_built_in_operator(host, history):
    workload, x = Workload.create("softmax", "fp16", (ROWS, WIDTH)), torch.ones(ROWS, WIDTH).half()
    config = load_operator("softmax").default(workload, host.chip).replace(BT=2, grid_multiple=4)
    expected = screened(host, workload, config)
    serve(host, {workload.with_rows(rows): config for rows in (*history, ROWS)})
    for rows in history:
        kernels.softmax(x[:rows])
    assert binaries(kernels.softmax, x) == timed(host, workload, config) == expected
    assert binaries_in_the_cache() == 1
    assert watch(kernels.softmax, x).through_triton == 0, "only a `CompiledKernel` is launched directly"


@pytest.mark.parametrize(
    ("tile_rows", "history"),
    [(1, ()), (2, ()), (2, (16,))],
    ids=["default", "champion", "after_a_small_call"],
)
@pytest.mark.parametrize("name", ["by_tunable", "by_autotune"])
@on_the_host
def test_a_decorated_function(host, name, tile_rows, history):
    from tests.launchers.programs import scaled_rows

    function, x, config = getattr(scaled_rows, name), torch.ones(ROWS, WIDTH), Config({"BT": tile_rows})
    serve(host)
    with runtime.trace() as choices:
        function(x[:2], x[:2].clone())  # This names the workload. Triton compiles apart for 2 rows.
    workload = choices[0].workload.with_rows(ROWS)
    expected = screened(host, workload, config)
    serve(host, {workload.with_rows(rows): config for rows in (*history, ROWS) if tile_rows > 1})
    for rows in history:
        function(x[:rows], x[:rows].clone())
    assert [type(function(x, x.clone())).__name__ for _ in range(3)] == ["CompiledKernel"] * 3
    assert binaries(function, x, x.clone()) == timed(host, workload, config) == expected
    assert binaries_in_the_cache() == 1


@pytest.mark.skipif(not under_3_6(), reason="only triton-ascend 3.6 merges programs")
@on_the_host
def test_the_same_launch_with_no_decorator_is_tritons_to_merge(host):
    from tests.launchers.programs.scaled_rows import by_tunable

    x = torch.ones(ROWS, WIDTH)
    by_tunable(x, x.clone(), BT=2)  # Whatever this turns off must end with the call.
    assert type(by_tunable.__wrapped__(x, x.clone())).__name__ == "BatchKernel"
