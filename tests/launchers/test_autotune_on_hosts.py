"""`tiletune.autotune` on a real `JITFunction`: in graphs, under `libentry`, and with Ascend's generator."""
# ruff: noqa: F811 (a fixture is imported)

import importlib
import itertools
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

import tiletune
from tests.support.fake_host.launches import serve, watch
from tests.support.fake_host.process import host, on_the_host  # noqa: F401
from tests.support.releases import under_3_6
from tiletune import runtime

pytestmark = pytest.mark.slow

_numbers = itertools.count()


@triton.jit
def add_one(X, Y, n, B: tl.constexpr, EVEN: tl.constexpr = False):
    tl.static_assert(B < 1024)
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(Y + at, tl.load(X + at, at < n) + 1, at < n)


@triton.jit
def add_tiles(x_ptr, y_ptr, n, XBLOCK: tl.constexpr, XBLOCK_SUB: tl.constexpr):
    offset = tl.program_id(0) * XBLOCK
    for start in range(0, XBLOCK, XBLOCK_SUB):
        at = offset + start + tl.arange(0, XBLOCK_SUB)
        mask = at < n
        tl.store(y_ptr + at, tl.load(x_ptr + at, mask) + 1, mask)


def tuned(sizes=(16, 32, 64), fn=add_one, **options):
    configs = [triton.Config({"B": size}) for size in sizes]
    return tiletune.autotune(configs, ["n"], name=f"add_one_{next(_numbers)}", **options)(fn)


def launcher(kernel, **keywords):
    def launch(x: torch.Tensor) -> torch.Tensor:
        y, n = torch.empty_like(x), x.numel()
        kernel[lambda meta: (triton.cdiv(n, meta["B"]),)](x, y, n, **keywords)
        return y

    return launch


def as_operator(kernel):
    @torch.library.triton_op(f"autotune_tests::add_one_{next(_numbers)}", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        y, n = torch.empty_like(x), x.numel()
        torch.library.wrap_triton(kernel)[lambda meta: (triton.cdiv(n, meta["B"]),)](x, y, n)
        return y

    return lambda x: operator(x)


def programs(function, n=128):
    """Of the call's one launch, which tells its tile."""
    (launch,) = watch(function, torch.ones(n)).launches
    return launch.blocks


def serve_tile(host, function, size):
    serve(host)
    with runtime.trace() as choices:
        function(torch.ones(128))
    serve(host, {choices[0].workload: {"B": size}})


@contextmanager
def compiling():
    """PyTorch's CPU build then takes Triton's kernels for what they are."""
    torch._dynamo.reset()
    triton.runtime.driver.active.get_current_target()  # While the fake GPU is still there.
    with (
        mock.patch("torch.utils._triton.has_triton", lambda: True),
        mock.patch("torch.accelerator.is_available", lambda: False),
        mock.patch("torch.accelerator.current_accelerator", lambda *_, **__: None),
        mock.patch("torch.cuda.is_available", lambda: False),
    ):
        yield


def compiled(function, graphs=None, **options):
    """Its graph is the one that Inductor would get."""
    from torch._dynamo.backends.common import aot_autograd

    def keep(graph, _):
        (graphs if graphs is not None else []).append(graph)
        return graph

    return torch.compile(function, backend=aot_autograd(fw_compiler=keep), **{"fullgraph": True, **options})


def configs_in(graph):
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    (index,) = [node.kwargs["kernel_idx"] for node in graph.graph.nodes if "kernel_idx" in node.kwargs]
    return [one.kwargs["B"] for one in kernel_side_table.get_kernel(index).configs]


def dividing(configs, named, **_):
    return [one for one in configs if named["n"] % one.kwargs["B"] == 0]


even = triton.heuristics({"EVEN": lambda given: given["n"] % 2 == 0})
FORMS = {
    "plain": lambda: launcher(tuned()),
    "heuristics above": lambda: launcher(even(tuned())),
    "heuristics below": lambda: launcher(tuned(fn=even(add_one))),
    "the caller's warps": lambda: launcher(tuned(), num_warps=2),
    "triton_op": lambda: as_operator(tuned()),
    "triton_op with heuristics": lambda: as_operator(tuned(fn=even(add_one))),
}


@pytest.mark.parametrize("form", FORMS)
@on_the_host
def test_a_graph_holds_only_the_default_or_the_champion(host, form):
    function = FORMS[form]()
    serve(host)
    for size in (16, 64):
        with compiling():
            assert programs(function) == programs(compiled(function, graphs := [])) == 128 // size
            assert configs_in(*graphs) == [size]
        serve_tile(host, function, 64)


@pytest.mark.parametrize("wrap", [launcher, as_operator])
@on_the_host
def test_a_graph_with_dynamic_shapes_obeys_the_pruner_at_each_size(host, wrap):
    serve(host)
    with compiling():
        kernel = tuned((64, 16), prune_configs_by={"early_config_prune": dividing})
        function = compiled(wrap(kernel), dynamic=True)
        assert [programs(function, n) for n in (128, 80, 192)] == [2, 5, 3]


@pytest.mark.parametrize("wrap", [launcher, as_operator])
@on_the_host
def test_a_call_and_a_graph_skip_a_config_that_does_not_compile(host, wrap):
    serve(host)
    with compiling():
        assert programs(compiled(wrap(tuned((1024, 32))))) == programs(wrap(tuned((1024, 32)))) == 4


@on_the_host
def test_a_graph_takes_a_tile_that_the_caller_fixes(host):
    with compiling():
        assert programs(compiled(launcher(tuned(), B=32))) == 4


@on_the_host
def test_a_hook_breaks_the_graph_as_under_triton_and_still_runs(host):
    def hook(given, reset_only):
        seen.append(given["B"])

    seen, kernel = [], tuned((64, 16), pre_hook=hook, prune_configs_by={"early_config_prune": dividing})
    with compiling():
        function = compiled(launcher(kernel), fullgraph=False, dynamic=True)
        assert [programs(function, n) for n in (128, 80, 128)] == [2, 5, 2] and seen == [64, 16]


@on_the_host
def test_a_wrapped_kernel_that_nothing_traces_is_called_as_ever(host):
    y, kernel = torch.ones(128), tuned(reset_to_zero=["Y"])
    assert programs(lambda x: torch.library.wrap_triton(kernel)[(8,)](x, y, 128)) == 8 and not y.any()


@on_the_host
def test_a_warm_up_gives_a_binary_for_each_config(host):
    call = watch(tuned().warmup, torch.float32, torch.float32, 128, grid=(1,))
    assert len({one.hash for one in call.result}) == 3 and not call.launches


@pytest.mark.parametrize("is_above", [True, False])
@on_the_host
def test_libentry_on_either_side(host, is_above):
    if host.kind != "npu":  # It comes with triton-ascend.
        return
    libentry = importlib.import_module("triton.runtime.libentry").libentry()
    serve(host)
    function = launcher(libentry(tuned()) if is_above else tuned(fn=libentry(add_one)))
    assert [programs(function), programs(function)] == [8, 8]


@on_the_host
def test_ascends_generator_gives_the_configs_and_none_is_timed(host):
    if host.kind != "npu":
        return
    hints = {"auto_gen_config": True} if under_3_6() else {"enable_ascend_autotune": True}
    kernel = tiletune.autotune([], ["n"], hints=hints)(add_tiles)

    def function(x):
        kernel[lambda meta: (triton.cdiv(len(x), meta["XBLOCK"]),)](x, torch.empty_like(x), len(x))

    serve(host)
    assert programs(function, 4096) and set(kernel.best_config.kwargs) >= {"XBLOCK", "XBLOCK_SUB"}


@on_the_host
def test_hints_give_the_configs_that_ascends_autotuner_makes_of_them(host):
    if host.kind != "npu" or not under_3_6():
        return
    theirs = importlib.import_module("triton.backends.ascend.runtime.autotuner").autotune
    for hints in (
        {"EVEN": [True, False]},
        {"multibuffer": [True]},
        {"num_stages": [2], "unit_flag": [False]},
    ):
        expected = theirs([triton.Config({"B": size}) for size in (16, 32, 64)], ["n"], hints=hints)(add_one)
        expected.generate_key_and_configs(torch.ones(8), torch.ones(8), 8)
        assert tuned(hints=hints).configs == expected.configs
