"""A remembered call gives the values, and obeys the dispatcher, as the first call does."""

import inspect

import pytest
import torch

from tests.compiler.test_fallback import refusal
from tests.support.interpreting import interpret
from tests.support.snapshots import champion, snapshot_of
from tiletune import runtime
from tiletune.core.errors import InputError
from tiletune.kernels import calling, fallback
from tiletune.kernels import remembered as memory
from tiletune.kernels.launch import Launch
from tiletune.kernels.ops import add_rms_norm, layer_norm, rms_norm


class Norm:
    """A remembered `rms_norm`, whose launches pass for compiled ones and run in the interpreter."""

    def __init__(self, monkeypatch):
        self.checked, self.tiles, self.errors = 0, [], {}

        def counted(*arguments, **named):
            self.checked += 1
            return rms_norm.rms_norm(*arguments, **named)

        def run(launch, tensors, scalars):
            self.tiles.append(launch.values["BT"])
            if error := self.errors.get(launch.values["BT"]):
                raise error
            interpret(launch.kernel, launch.grid, launch.bind(tensors, scalars))

        monkeypatch.setattr(Launch, "interpreted", False)
        monkeypatch.setattr(Launch, "run", run)
        self.function = memory.remembered(counted)

    def __call__(self, x=None, eps=1e-6):
        x = torch.randn(7, 1, 96).half() if x is None else x
        gamma = torch.randn(96).half()
        with runtime.trace() as calls:
            y, rstd = self.function(x, gamma, eps=eps)
        torch.testing.assert_close(y, torch.nn.functional.rms_norm(x, [96], gamma, eps), atol=4e-3, rtol=4e-3)
        assert rstd.shape == (*x.shape[:-1], 1) and y._base is None and rstd._base is None
        (choice,) = calls
        assert choice.config["BT"] == self.tiles[-1]
        return choice


@pytest.fixture
def norm(monkeypatch):
    return Norm(monkeypatch)


def test_the_checks_run_once_for_each_layout_and_scalar(norm):
    assert norm() == norm() == norm() and norm.checked == 1
    for _ in range(2):
        norm(eps=4.0)
        norm(torch.randn(7, 200).half()[:, 3:99])
    assert norm.checked == 3
    assert inspect.signature(memory.remembered(rms_norm.rms_norm)) == inspect.signature(rms_norm.rms_norm)


def test_an_input_that_must_be_copied_is_copied_each_time(norm):
    for _ in range(3):
        norm(torch.randn(96, 7).half().T)
    assert norm.checked == 3


def test_a_remembered_call_lets_no_bad_one_through(norm):
    x, gamma = torch.ones(2, 8), torch.ones(8)
    norm.function(x, gamma, 1)
    for arguments in ((x, gamma, True), (x, gamma.double(), 1), (x, [1.0] * 8, 1), (x, gamma.to("meta"), 1)):
        with pytest.raises(InputError):
            norm.function(*arguments)


def test_a_list_is_remembered_by_its_values(norm):
    function, x, shape = memory.remembered(layer_norm.layer_norm), torch.randn(2, 3, 4), [4]
    for _ in range(2):
        for _ in range(2):
            torch.testing.assert_close(function(x, shape)[0], torch.nn.functional.layer_norm(x, shape))
        shape.insert(0, 3)


def test_one_tensor_given_twice_does_not_mix_up_later_arguments(norm):
    function, (a, b), gamma = (
        memory.remembered(add_rms_norm.add_rms_norm),
        torch.randn(2, 3, 8),
        torch.ones(8),
    )
    for x1, x2 in ((a, a), (a, b), (b, a), (b, b)):
        assert torch.equal(function(x1, x2, gamma)[2], x1 + x2)


def test_it_follows_snapshots_and_freezing_and_counts_each_call_once(norm, service, connect):
    dispatcher = runtime.use(connect())
    assert norm().match == norm().match == "default"
    service.body = snapshot_of(champion((7, 96), 3))
    assert dispatcher.refresh() and [norm().config["BT"] for _ in range(2)] == [3, 3]
    runtime.freeze()
    service.body = snapshot_of(champion((7, 96), 5))
    assert dispatcher.refresh() and norm().config["BT"] == 3
    runtime.unfreeze()
    assert norm().config["BT"] == 5
    service.body = snapshot_of(champion((8, 96), 5))
    assert dispatcher.refresh() and norm().match == "nearest" and norm.checked == 4
    assert dispatcher.flush() and service.calls() == {(8, 96): 7}


def test_it_follows_another_dispatcher_and_another_chip(norm, serve, monkeypatch):
    assert norm().match == "default"
    serve(champion((7, 96), 3))
    assert norm().match == norm().match == "exact"
    monkeypatch.setenv("TILETUNE_CHIP", "910B3")
    assert norm().match == "default"


def test_a_remembered_config_that_fails_gives_way_to_the_default(norm, service, connect):
    service.body = snapshot_of(champion((7, 96), 3))
    dispatcher = runtime.use(connect())
    assert norm().match == "exact"
    norm.errors[3] = torch.OutOfMemoryError()
    assert "no memory" in norm().reason
    norm.errors.clear()
    assert norm().match == norm().match == "exact"
    norm.errors[3] = RuntimeError("ub overflow")
    assert all("ub overflow" in norm().reason for _ in range(3))
    assert dispatcher.flush() and service.calls() == {(8, 96): 7}


def test_a_default_that_another_call_replaced_is_forgotten(norm, monkeypatch):
    monkeypatch.setattr(fallback, "_substitutes", {})
    default = norm().config["BT"]
    norm.errors[default] = refusal()
    try:
        smaller = norm(torch.randn(7, 96).half()).config["BT"]
        norm.errors.clear()
        assert norm().config["BT"] == smaller < default
    finally:
        calling._plan.cache_clear()


def test_the_memory_is_bounded(norm, monkeypatch):
    monkeypatch.setattr(memory, "MAX_CALLS", 2)
    for eps in (1.0, 2.0, 3.0, 1.0):
        norm(eps=eps)
    assert norm.checked == 4
