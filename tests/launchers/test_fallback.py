"""What the caller sees when a served config fails."""
# ruff: noqa: F811 (fixtures)

import contextlib
import functools
import random
import types

import pytest
import torch
import triton
import triton.language as tl
from torch.utils.checkpoint import checkpoint

import tiletune
from tests.launchers.test_key import champion_for
from tests.support.snapshots import own_dispatchers, serve  # noqa: F401

tuned = functools.partial(tiletune.tunable, {"BT": (1, 2)})


@triton.jit
def increment(X):
    tl.store(X, tl.load(X) + 1)


def in_place(x, state):
    x[0, 0] += 1


def tensor_in_a_dict(x, state):
    state["seen"].add_(1)


def number_in_a_dict(x, state):
    state["calls"] = 1


def launch(x, state):
    increment[(1,)](x)


def torch_random(x, state):
    torch.rand(1)


def python_random(x, state):
    random.random()


def made(before, after=lambda x, state: None):
    @tuned()
    def failing(x, state, *, BT=1):
        before(x, state)
        assert BT == 1 or x[1, 1] == 0, "too long for this tile"
        after(x, state)
        return BT

    return failing


def arguments(fails):
    x = torch.zeros(8, 32)
    x[1, 1] = fails
    return x, {"seen": torch.zeros(1), "calls": 0}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize("earlier_calls", [0, 2])
def test_the_default_runs_where_nothing_has_changed(serve, caplog, mode, earlier_calls):
    function = made(lambda x, state: torch.empty_like(x), launch)
    with mode():
        serve(champion_for(lambda: function(*arguments(False))))
        assert [function(*arguments(False)) for _ in range(earlier_calls)] == [2] * earlier_calls
        x, state = arguments(True)
        assert [function(x, state), function(*arguments(False))] == [1, 1]
    assert x[0, 0] == 1 and caplog.text.count("too long for this tile") == 1


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize("earlier_calls", [0, 2])
@pytest.mark.parametrize(
    "change", [in_place, tensor_in_a_dict, number_in_a_dict, launch, torch_random, python_random]
)
def test_after_a_change_the_error_is_raised_and_the_config_is_dropped(serve, mode, earlier_calls, change):
    function = made(change)
    with mode():
        serve(champion_for(lambda: function(*arguments(False))))
        assert [function(*arguments(False)) for _ in range(earlier_calls)] == [2] * earlier_calls
        x, state = arguments(True)
        with pytest.raises(AssertionError, match="too long"):
            function(x, state)
        assert x[0, 0] <= 1 and state["seen"] <= 1
        assert function(*arguments(True)) == 1


def test_a_call_that_the_default_refuses_too_drops_nothing(serve):
    @tuned()
    def positive(x, *, BT=1):
        assert x.min() >= 0
        return BT

    x = torch.ones(8, 32)
    serve(champion_for(lambda: positive(x)))
    for _ in range(2):
        with pytest.raises(AssertionError):
            positive(-x)
        assert positive(x) == 2


def test_serving_copies_no_argument(serve):
    @tuned()
    def reading(x, cache, *, BT=1):
        return BT

    x, cache = torch.ones(8, 32), torch.ones(1000)
    serve(champion_for(lambda: reading(x, cache)))
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True
    ) as profile:
        assert reading(x, cache) == 2
    assert not [event for event in profile.events() if [1000] in event.input_shapes]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested", "ignore:Sparse")
def test_a_call_that_works_with_no_setting_works_with_any(serve):
    def takes_epsilon(function):
        @functools.wraps(function)
        def wrapper(*args, epsilon=None, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    @tuned()
    @takes_epsilon
    def anything(x, other=None, *, BT=1):
        return BT

    class Hostile:
        def __getattr__(self, name):
            raise RuntimeError(name)

    x, loop = torch.ones(8, 32), []
    loop.append(loop)
    serve(champion_for(lambda: anything(x)))
    odd = [torch.nested.nested_tensor([x, x[:2]], layout=one) for one in (torch.strided, torch.jagged)]
    odd += [x.to_sparse(), x.to_sparse_csr(), x.numpy(), Hostile(), loop, {1, "a"}, float("nan"), "\ud800"]
    for value in odd:
        assert anything(x, value) == anything(x, value) == anything(value) == 1
    assert anything(x, epsilon=1) == 1
    assert torch.vmap(lambda one: one * anything(one, one))(x[None]).mean() == 1
    assert anything(x) == 2


def count_up(state):
    state.step += 1


@pytest.mark.parametrize(
    "change", [lambda one: one.keys.append(1), lambda one: torch.rand(1, generator=one.generator), count_up]
)
def test_a_change_to_an_object_is_not_made_twice(serve, change):
    def state():
        return types.SimpleNamespace(keys=[], generator=torch.Generator(), step=0)

    function = made(lambda x, state: change(state))
    serve(champion_for(lambda: function(arguments(False)[0], state())))
    with pytest.raises(AssertionError, match="too long"):
        function(arguments(True)[0], state())


def test_saved_tensors_are_unpacked_only_by_the_launcher(serve):
    @tuned(rows="dy")
    def square_backward(ctx, dy, *, BT=1):
        return dy * 2 * ctx.saved_tensors[0]

    class Square(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x * x)
        backward = staticmethod(square_backward)

    serve()
    x = torch.ones(8, 32, requires_grad=True)
    checkpoint(lambda x: Square.apply(x + 1), x, use_reentrant=False).sum().backward()
    assert x.grad.eq(4).all()
