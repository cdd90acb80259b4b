"""`tiletune.autotune` beside `triton.autotune`: a call gives the same numbers, hooks and attributes."""
# ruff: noqa: F811 (fixtures)

import contextlib
import copy
import gc
import itertools
import pickle
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import autotuner
from triton.runtime.errors import OutOfResources

import tiletune
from tests.support.records import make_champion
from tests.support.releases import under_3_6
from tests.support.snapshots import own_dispatchers, own_target, serve  # noqa: F401
from tiletune import runtime
from tiletune.core.config import Config
from tiletune.core.errors import InputError

_names = (f"autotuned_{number}" for number in itertools.count())


@triton.jit
def source(X, OUT, n, B: tl.constexpr, WIDE: tl.constexpr = False): ...


class Jitted(triton.runtime.KernelInterface):
    """Adds X's sum to OUT. It refuses a tile as a compiler does, which the interpreter cannot."""

    def __init__(self, largest=1 << 20, refusal=None):
        self.fn, self.arg_names = source.fn, source.arg_names
        self.largest, self.refusal = largest, refusal or OutOfResources(2, 1, "UB")
        self.tried, self.last = [], None

    def run(self, *args, grid, warmup, **kwargs):
        given = dict(zip(self.arg_names, args, strict=False)) | kwargs
        self.tried.append(given.get("B"))
        if given.get("B", 0) * (1 + given.get("WIDE", 0)) > self.largest:
            raise self.refusal
        if not warmup:
            given["OUT"] += given["X"].sum()
            self.last = given
        return given.get("B")

    def warmup(self, *args, **kwargs):
        return self.run(*args, warmup=True, **kwargs)


@pytest.fixture(autouse=True)
def _no_driver(monkeypatch):
    """triton-ascend 3.6 asks the device for this scope."""
    monkeypatch.setattr(autotuner, "_exact_request_scope", contextlib.nullcontext, raising=False)


def theirs(configs, key, **options):
    """All times are equal, so it keeps the first config that runs."""
    return autotuner.autotune(configs, key, do_bench=lambda run, quantiles: run() or [1.0] * 3, **options)


def ours(configs, key, *others, **options):
    return tiletune.autotune(configs, key, *others, name=next(_names), **options)


def tiles(*sizes, **options):
    return [triton.Config({"B": size}, **options) for size in sizes]


def call(kernel, n=16, out=None, dtype=torch.float32, **kwargs):
    """The tile that ran."""
    return kernel[(1,)](torch.ones(n, dtype=dtype), torch.zeros(1) if out is None else out, n, **kwargs)


def alike(story):
    expected = story(theirs)
    assert story(ours) == expected
    return expected


def serve_tile(serve, kernel, size, **arguments):
    serve()
    with runtime.trace() as choices:
        call(kernel, **arguments)
    workload = choices[0].workload
    serve(make_champion(workload, own_target(workload.op), config=Config({"B": size})))


def dividing(configs, named, **_):
    return [one for one in configs if named["n"] % one.kwargs["B"] == 0]


@pytest.mark.parametrize(
    "pruning",
    [
        {"early_config_prune": dividing},
        {"early_config_prune": lambda configs, *_, **__: configs[::-1]},
        {"early_config_prune": lambda *_, **__: tiles(3, 5)},
        {"perf_model": lambda n, B, **_: abs(n - 3 * B), "top_k": 2},
        {"perf_model": lambda B, num_warps, grid, **_: B, "top_k": 0.5},
        {"perf_model": lambda B, **_: B},
        {"early_config_prune": dividing, "perf_model": lambda B, **_: B, "top_k": 1},
    ],
)
def test_pruning(pruning):
    def story(autotune):
        kernel = autotune(tiles(16, 8, 4, 2), ["n"], prune_configs_by=pruning)(Jitted())
        return [call(kernel, n) for n in (16, 12, 6, 16)]

    alike(story)


def test_a_pruner_gets_the_positional_arguments_apart_from_the_others():
    def story(autotune):
        seen = set()

        def prune(configs, named, **kwargs):
            seen.add((tuple(named), frozenset(kwargs)))
            return configs

        kernel = autotune(tiles(8, 4), ["n"], prune_configs_by={"early_config_prune": prune})(Jitted())
        kernel[(1,)](torch.ones(4), torch.zeros(1), n=4)
        return seen

    alike(story)


@pytest.mark.parametrize("autotune", [theirs, ours])
@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize(
    "pruning", [{"early_config_prune": dividing}, {"perf_model": lambda **_: 1, "top_k": 0}]
)
def test_nothing_runs_if_no_config_is_kept(autotune, pruning, is_served, serve):
    if is_served:
        serve()
    kernel = autotune(tiles(8, 4), ["n"], prune_configs_by=pruning)(jitted := Jitted())
    with pytest.raises((ValueError, triton.TritonError)):
        call(kernel, 6)
    assert not jitted.tried


def test_a_lone_config_is_neither_pruned_nor_reset():
    def story(autotune):
        pruning = {"early_config_prune": dividing}
        kernel = autotune(tiles(8), ["n"], prune_configs_by=pruning, reset_to_zero=["OUT"])(Jitted())
        return call(kernel, 6, out := torch.ones(1)), out.item(), kernel.cache

    assert alike(story) == (8, 7, {})


@pytest.mark.parametrize("is_served", [False, True])
@pytest.mark.parametrize("key", [["n"], [], ["n", "absent"], ["X"]])
@pytest.mark.parametrize("option", ["reset_to_zero", "restore_value"])
def test_the_first_call_of_each_key_zeroes_and_no_other(option, key, is_served, serve):
    def story(autotune):
        kernel, found = autotune(tiles(8, 4), key, **{option: ["OUT"]})(Jitted()), []
        x, other, half = torch.ones(32), torch.ones(32), torch.ones(32).half()
        for given, n in [(x, 16), (x, 16), (x, 17), (other, 16), (half, 16), (x[:8], 16), (x, 17)]:
            kernel[(1,)](given, out := torch.full((1,), 100.0), n)
            found.append(out.item())
        return found

    if is_served:
        serve()
    alike(story)


def test_a_row_count_in_the_key_is_a_new_key_under_a_champion_too(serve):
    kernel = ours(tiles(8, 4), ["n"], rows="n", reset_to_zero=["OUT"])(Jitted())
    x = torch.ones(4, 8)
    serve()
    with runtime.trace() as choices:
        kernel[(1,)](x, torch.zeros(1), 16)
    workload = choices[0].workload
    serve(make_champion(workload, own_target(workload.op), config=Config({"B": 4})))
    for n, expected in [(16, 132), (15, 32), (14, 32), (15, 132)]:
        kernel[(1,)](x, out := torch.full((1,), 100.0), n)
        assert out.item() == expected


def test_a_tensor_in_the_key_is_not_kept_alive():
    kernel, x = ours(tiles(8, 4), ["X"], reset_to_zero=["OUT"])(Jitted()), torch.ones(4)
    kernel[(1,)](x, torch.zeros(1), 4)
    kernel.fn.last, x = None, weakref.ref(x)
    gc.collect()
    assert x() is None and not kernel.cache


def test_the_hooks_of_a_launch_that_is_not_timed():
    def story(autotune):
        seen = []

        def before(given, reset_only=False):
            if reset_only:
                seen.append(("reset", given["B"], given["n"], given["num_warps"], given["grid"]))
                given["OUT"].fill_(5)

        def own(given):
            given["OUT"].mul_(2)

        options = {"pre_hook": before, "post_hook": lambda given, exception: 0, "reset_to_zero": ["X"]}
        kernel = autotune(tiles(8, 4, pre_hook=own), ["n"], **options)(Jitted())
        for n in (16, 16, 3):
            call(kernel, n, out := torch.ones(1))
            seen.append(out.item())
        return seen

    assert alike(story)[1:3] == [26, 18]


def test_attributes_follow_each_call():
    def story(autotune):
        configs, found = tiles(8, 4), []
        kernel = autotune(configs, ["n"], prune_configs_by={"early_config_prune": dividing})(Jitted())
        assert not hasattr(kernel, "best_config") and isinstance(kernel, triton.runtime.Autotuner)
        assert kernel.configs == configs and kernel.base_fn is source.fn
        for n in (16, 12, 16, 12):
            call(kernel, n)
            found.append(configs.index(kernel.best_config))
        cache = {key: configs.index(config) for key, config in kernel.cache.items()}
        return found, cache, kernel.keys, kernel.arg_names, kernel.early_config_prune, kernel.nargs

    assert alike(story)[0] == [0, 1, 0, 1]


def test_a_program_may_change_the_configs_and_clear_the_cache():
    def story(autotune):
        kernel, out = autotune(tiles(8, 4), ["n"], reset_to_zero=["OUT"])(Jitted()), torch.zeros(1)
        found = [call(kernel, out=out), call(kernel, out=out)]
        kernel.configs.reverse()
        kernel.cache.clear()
        found += [call(kernel, out=out), out.item()]
        kernel.configs = tiles(2)
        return [*found, call(kernel)]

    assert alike(story) == [8, 8, 4, 16, 2]


@pytest.mark.parametrize("autotune", [theirs, ours])
def test_a_warm_up_compiles_each_config_that_is_kept_and_changes_nothing(autotune):
    options = {"prune_configs_by": {"early_config_prune": dividing}, "reset_to_zero": ["OUT"]}
    kernel, out = autotune(tiles(8, 4, 2), ["n"], **options)(Jitted()), torch.ones(1)
    assert kernel.warmup(torch.float32, out, 12, grid=(1,)) == [4, 2] and out.item() == 1
    call(kernel, 12, out)
    assert out.item() == 12


@pytest.mark.parametrize("is_above", [True, False])
def test_heuristics_on_either_side(is_above):
    def story(autotune):
        wide, tuned = triton.heuristics({"WIDE": lambda given: given["n"] > 8}), autotune(tiles(8, 4), ["n"])
        kernel = wide(tuned(Jitted(8))) if is_above else tuned(wide(Jitted(8)))
        return [call(kernel, n) for n in (16, 4, 32)]

    assert alike(story) == [4, 8, 4]


REFUSALS = [OutOfResources(2, 1, "UB"), CompileTimeAssertionFailure(None, None, "too large")]
if refused := getattr(triton.compiler.errors, "MLIRCompilationError", None):
    REFUSALS.append(refused("ConvertLinalgRToBinary", "ub overflow"))


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda one: type(one).__name__)
def test_a_refused_config_is_skipped_and_not_compiled_again(refusal):
    kernel = ours(tiles(64, 32, 8, 4), ["n"], reset_to_zero=["OUT"])(jitted := Jitted(8, refusal))
    assert [call(kernel, n) for n in (16, 16, 17)] == [8, 8, 8] and kernel.best_config.kwargs == {"B": 8}
    assert jitted.tried == [64, 32, 8, 8, 8]
    assert call(kernel, dtype=torch.float16) == 8 and jitted.tried[5:] == [64, 32, 8]


@pytest.mark.parametrize("autotune", [theirs, ours])
@pytest.mark.parametrize(("largest", "error"), [(1, OutOfResources(2, 1, "UB")), (4, KeyError("a bug"))])
def test_other_errors_reach_the_caller_and_so_does_the_refusal_of_all(autotune, largest, error):
    kernel = autotune(tiles(8, 4), ["n"])(Jitted(largest, error))
    for _ in range(2):
        with pytest.raises(type(error)):
            call(kernel)


@pytest.mark.parametrize("options", [{}, {"reset_to_zero": ["OUT"]}])
def test_a_champion_that_is_refused_gives_way(options, serve):
    kernel = ours(tiles(64, 8, 32), ["n"], **options)(jitted := Jitted(8))
    serve_tile(serve, kernel, 32)
    kernel.cache.clear()
    assert [call(kernel, out=(out := torch.zeros(1))), call(kernel)] == [8, 8] and out.item() == 16
    assert jitted.tried.count(32) == jitted.tried.count(64) == 1


def test_the_best_config_is_the_champion_and_a_pruned_champion_never_runs(serve):
    kernel = ours(tiles(2, 8), [], prune_configs_by={"early_config_prune": dividing})(Jitted())
    serve_tile(serve, kernel, 8)
    assert call(kernel) == 8 and kernel.best_config is kernel.configs[1]
    assert call(kernel, 12) == 2


def test_the_tuner_runs_exactly_the_config_that_it_asks_for():
    function = ours(tiles(64, 8), ["n"])(Jitted(8)).kernel
    arguments = {"X": torch.ones(4), "OUT": torch.zeros(1), "n": 4, "grid": (1,)}
    with pytest.raises(OutOfResources):
        function.invoke(arguments, function.default(arguments))
    assert function.default(arguments) == Config({"B": 64})


def test_a_copy_and_a_pickle_are_the_kernel(user):
    module = torch.nn.Module()
    module.kernel = user.summed_rows
    assert copy.deepcopy(module).kernel is pickle.loads(pickle.dumps(module)).kernel is user.summed_rows


@pytest.mark.parametrize(
    "option",
    [
        {"warmup": 5, "rep": 20, "use_cuda_graph": True, "cache_results": True},
        {"do_bench": lambda *_, **__: pytest.fail("it timed")},
        {"auto_profile_dir": "profile", "auto_prof_dir": "profile"},
        {"hints": None},
        {"hints": {"split_params": {"x": "B"}, "enable_ascend_autotune": False}},
    ],
)
def test_arguments_that_steer_timing_change_nothing(option):
    assert call(ours(tiles(8, 4), ["n"], **option)(Jitted())) == 8


def test_positional_arguments_are_in_the_installed_tritons_order():
    given = {"hints": None, "prune_configs_by": {"early_config_prune": dividing}, "reset_to_zero": ["OUT"]}
    names = autotuner.autotune.__code__.co_varnames[2:5]
    kernel = ours(tiles(8, 4), ["n"], *map(given.get, names))(Jitted())
    assert call(kernel, 12, out := torch.ones(1)) == 4 and out.item() == 12


def test_hints_give_each_config_each_value():
    hints = {"WIDE": [False, True], "multibuffer": [True, False]}
    found = [one.all_kwargs() for one in ours(tiles(8, 4), ["n"], hints=hints)(Jitted()).configs]
    expected = list(itertools.product((8, 4), (False, True), (2, 1)))
    assert [(one["B"], one["WIDE"], one["num_stages"]) for one in found] == expected


@pytest.mark.skipif(under_3_6(), reason="triton-ascend 3.6 then makes configs up")
def test_no_configs_are_one_that_sets_nothing():
    assert alike(lambda autotune: call(autotune([], ["n"])(Jitted()), B=2)) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hints": {"WIDTH": [1]}}, "unknown hint 'WIDTH'. Did you mean WIDE"),
        ({"hints": {"B": 4}}, "must list the values"),
        ({"reset_to_zeros": ["OUT"]}, "Did you mean reset_to_zero"),
        ({"reset_to_zero": ["Y"]}, "unknown parameter 'Y'"),
    ],
)
def test_a_wrong_argument_says_why(options, message):
    with pytest.raises(InputError, match=message):
        ours(tiles(8, 4), ["n"], **options)(Jitted())
