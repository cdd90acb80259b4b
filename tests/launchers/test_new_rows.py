"""A decorated call at a row count that the process has not had is served as its `Key` says."""
# ruff: noqa: F811 (fixtures)

import itertools
import random
from dataclasses import replace
from unittest import mock

import pytest
import torch
import triton
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tiletune
from tests.support.records import make_champion
from tests.support.snapshots import own_dispatchers, own_target, serve  # noqa: F401
from tiletune import runtime
from tiletune.core.config import Config
from tiletune.launchers import decorated, lookup
from tiletune.launchers.calls.key import Key

MEMORY = torch.empty(1 << 22)
_names = (f"grown_{number}" for number in itertools.count())


def view(*shape, strides=None):
    return torch.empty(shape) if strides is None else MEMORY.as_strided(shape, strides)


MAINS = [
    lambda t: view(t, 24),
    lambda t: view(1, t, 24),
    lambda t: view(t, 30, 4),
    lambda t: view(3, t, 4),
    lambda t: view(3, t, 4, strides=(160, 4, 1)),
    lambda t: view(t, 24, strides=(1, t)),
    lambda t: view(t, 24, strides=(72, 1)),
]
OTHERS = [
    lambda t: None,
    lambda t: view(24),
    lambda t: view(t),
    lambda t: view(35, 24),
    lambda t: view(t, t),
    lambda t: view(t + 1),
    lambda t: [view(t, 2), t],
    lambda t: view(t, 24, strides=(72, 1)),
]
COUNTS = [lambda t: t, lambda t: 33, lambda t: 3 * t, lambda t: 24 * t, lambda t: t // 2, lambda t: 37]


def tuned(choices=None):
    def launcher(x, weight, count=37, *, BT=1):
        return BT

    name = next(_names)
    return tiletune.tunable(choices or {"BT": range(1, 9)}, name=name)(launcher), decorated.functions[name]


def champion(workload, BT, first, last):
    made = make_champion(workload, own_target(workload.op), config=Config(BT=BT))
    return replace(made, min_rows=first, max_rows=last)


def keying():
    return mock.patch.object(lookup, "Key", side_effect=Key)


@settings(max_examples=30, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*map(st.sampled_from, (MAINS, OTHERS, COUNTS)), st.lists(st.integers(1, 60), max_size=3), st.randoms())
def test_a_call_is_served_and_named_as_its_own_key_says(serve, main, other, count, tuned_at, draw):
    call, function = tuned()

    def key_of(args):
        return Key(function, function.bind(args, {}))

    calls = {t: (main(t), other(t), count(t)) for t in range(1, 61)}
    workloads = [key_of(calls[t]).workload for t in tuned_at]
    dispatcher = serve(
        *(champion(one, 2 + at, one.rows // 2 + 1, one.rows * 2) for at, one in enumerate(workloads))
    )
    for args in random.Random(draw.random()).sample(list(calls.values()), len(calls)):
        with runtime.trace() as traced:
            ran = call(*args)
        expected = dispatcher.answer((key := key_of(args)).workload, key).choice
        assert (ran, traced[0].workload) == ((expected.config or {"BT": 1})["BT"], expected.workload)


@pytest.mark.parametrize("choices", [None, lambda x: {"BT": range(1, 9 if len(x) % 10 else 3)}])
def test_few_row_counts_need_a_key_and_all_follow_a_new_snapshot(serve, choices, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_SHAPES", 100)
    call, function = tuned(choices)
    workload = Key(function, function.bind((view(512, 24), None), {})).workload
    counts = random.Random(0).sample(range(300, 700), 400)
    for BT, last in ((4, 600), (5, 555)):
        serve(champion(workload, BT, 400, last))
        with keying() as keyed:
            ran = [call(view(rows, 24), None) for rows in counts]
        assert ran == [BT if 400 <= rows <= last and (rows % 10 or not choices) else 1 for rows in counts]
        assert keyed.call_count < (80 if choices else 30)


def test_a_champion_that_fails_at_a_new_row_count_gives_way_to_the_default(serve):
    @tiletune.tunable({"BT": (1, 2)})
    def brittle(x, *, BT=1):
        assert BT == 1 or len(x) != 505
        return BT

    function = decorated.functions["brittle"]
    serve(champion(Key(function, function.bind((view(512, 24),), {})).workload, 2, 400, 600))
    assert [brittle(view(rows, 24)) for rows in (*range(501, 507), 503)] == [2, 2, 2, 2, 1, 1, 1]


@pytest.mark.parametrize("resets", [False, True])
def test_an_autotuned_kernel_files_and_resets_each_key_of_tritons(serve, resets):
    def summed(x, out, M, N, BT):
        return BT

    class Jitted:
        fn, arg_names = staticmethod(summed), ("x", "out", "M", "N", "BT")

        def run(self, x, out, *args, **kwargs):
            out += kwargs["BT"]

    configs, options = [triton.Config({"BT": rows}) for rows in (1, 2)], {"reset_to_zero": ["out"] * resets}
    kernel = tiletune.autotune(configs, ["M", "N"], rows="M", name=next(_names), **options)(Jitted())
    serve(champion(runtime.Workload.create(kernel.kernel.name, "fp32", (512, 24)), 2, 400, 600))
    with keying() as keyed:
        for rows in range(490, 510):
            kernel[(1,)](view(rows, 24), out := torch.ones(1), rows, N=24)
            assert (
                out == 3 - resets and kernel.cache[rows, 24, "torch.float32", "torch.float32"] is configs[1]
            )
    assert resets or keyed.call_count < 5
