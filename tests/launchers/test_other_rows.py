"""Calls with indexes, tables and objects are made at other row counts, and no unsound one judges a config."""

import importlib
import json
import sys

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.config import Config
from tiletune.core.errors import InputError
from tiletune.launchers import loading, lookup, planning
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.examples import Example
from tiletune.launchers.calls.key import Key
from tiletune.launchers.calls.roles import rows_parameter
from tiletune.launchers.checking.verdict import INTERPRETER, Checker
from tiletune.launchers.decorated import functions
from tiletune.launchers.programs.decorated_calls import _saved
from tiletune.launchers.running import Runner

CHIP = find_chip(OFFLINE_CHIP)
KERNELS = "tests.launchers.growing_kernels"
X, TABLE = torch.ones(6, 16), torch.ones(100, 16)
RIGHT, FLOOR = Config(BT=8, fault="none"), Config(BT=8, fault="floor")


@pytest.fixture(scope="module", autouse=True)
def growing(_own_operators):
    yield importlib.import_module(KERNELS)
    del sys.modules[KERNELS]


def ran(name, *args):
    """Keeps a call as `tune --run` does, and gives its workload."""
    function = functions[name]
    example = Example.of(function, arguments := function.bind(args, {}))
    call_cache.save(workload := Key(function, arguments).workload, example.call)
    call_cache.save_contents(workload, saved := _saved(example.contents), saved)
    return workload


def made(workload, rows):
    example = loading.example_for(workload.with_rows(rows))
    storages = example.storages(0)
    return example.arguments(lambda place, _: storages[place], "cpu")


def verdict(workload, rows, config):
    return str(Checker(workload.with_rows(rows), CHIP, INTERPRETER).check(config) or "passes")


def test_positions_are_repeated_and_their_table_keeps_its_size():
    workload = ran("rotated", X, torch.arange(94, 100), TABLE)
    assert loading.why_fixed_rows(workload) is None
    arguments = made(workload, 8)
    assert arguments["positions"].tolist() == [94, 95, 96, 97, 98, 99, 94, 95]
    assert arguments["table"].shape == TABLE.shape and made(workload, 1)["positions"].tolist() == [94]
    assert verdict(workload, 21, RIGHT) == "passes"
    assert verdict(workload, 21, FLOOR).startswith("unchecked: on indexes that were grown")
    assert verdict(workload, 6, Config(BT=4, fault="floor")).startswith("wrong_output")


def test_slots_that_are_written_through_stay_distinct_until_the_cache_is_full():
    workload = ran("cached", X, torch.tensor([30, 2, 31, 9, 4, 5]), torch.zeros(40, 16))
    slots = made(workload, 40)["slots"].tolist()
    assert slots[:6] == [30, 2, 31, 9, 4, 5] and sorted(slots) == list(range(40))
    assert verdict(workload, 21, RIGHT) == "passes"
    assert verdict(workload, 41, FLOOR).startswith("unchecked: cache cannot follow the rows: at 41 rows")


@pytest.mark.parametrize("order", [[5, 3, 4, 0, 1, 2], [5, 5, 4, 0, 0, 0]])
def test_indexes_of_rows_stay_within_fewer_rows(order):
    workload = ran("gathered", X, torch.tensor(order))
    assert [made(workload, rows)["order"].max() < rows for rows in (1, 3, 20)] == [True] * 3


def test_offsets_end_at_the_row_count_and_masks_repeat():
    workload = ran("by_sequence", X, torch.tensor([0, 1, 3, 6], dtype=torch.int32), torch.arange(6) % 3 > 0)
    arguments = made(workload, 60)
    assert arguments["offsets"].tolist() == [0, 10, 30, 60]
    assert torch.equal(arguments["mask"], torch.arange(60) % 3 > 0)


def test_a_buffer_that_cannot_follow_the_rows_is_named_and_bans_nothing():
    workload = ran("with_parts", X, torch.ones(3), torch.ones(2))
    assert verdict(workload, 63, RIGHT) == "passes" and verdict(workload, 63, FLOOR).startswith(
        "wrong_output"
    )
    for config in (RIGHT, FLOOR):
        assert verdict(workload, 65, config).startswith("unchecked: parts cannot follow the rows: at 65 rows")
    workload = ran("with_parts", torch.ones(130, 16), torch.ones(3), torch.ones(4))
    assert "parts cannot follow the rows" in loading.why_fixed_rows(workload)
    assert loading.row_counts(workload) == [130]


def test_a_guess_that_the_store_gives_back_is_still_a_guess():
    workload = ran("with_parts", X, torch.ones(3), torch.ones(2))
    call_cache.save(large := workload.with_rows(200), loading.example_for(large).call)
    assert "parts cannot follow" in verdict(large, 200, RIGHT)
    call_cache.forget(workload)
    assert "parts cannot follow" in verdict(large, 200, RIGHT)


def test_one_row_grows_unless_a_number_may_count_it():
    workload = ran("rotated", X[:1], torch.tensor([7]), TABLE)
    assert made(workload, 3)["positions"].tolist() == [7, 7, 7]
    assert made(ran("cached", X[:1], torch.tensor([7]), TABLE), 3)["slots"].tolist() == [7, 0, 1]
    assert made(ran("in_parts", X[:1], 1), 5)["parts"] == 1
    reason = loading.why_fixed_rows(ran("counted", X[:1], 1))
    assert reason.startswith("count may not follow the rows") and "record a call with more" in reason


def test_a_number_that_equals_the_rows_by_chance_is_named_and_another_recording_speaks_for_it():
    by_chance = ran("in_parts", X[:2], 2)
    assert "If parts equals the rows by chance" in loading.why_fixed_rows(by_chance)
    assert loading.spoken_for(by_chance) is None
    other = ran("in_parts", X, 2)
    assert (loading.spoken_for(by_chance), loading.spoken_for(other)) == (other, None)


def test_other_arguments_tell_the_axis_of_the_rows():
    def group_norm(x, weight, num_groups, *, BT=4, fault="none"): ...

    importlib.import_module(KERNELS).tuned(group_norm)
    arguments = made(ran("group_norm", torch.ones(2, 4, 16), torch.ones(4), 2), 40)
    assert (arguments["x"].shape, arguments["weight"].shape, arguments["num_groups"]) == (
        (10, 4, 16),
        (4,),
        2,
    )
    arguments = made(ran("rotated", torch.ones(3, 8, 16), torch.arange(3), TABLE), 80)
    assert (arguments["x"].shape, arguments["positions"].shape) == ((10, 8, 16), (10,))


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"weight": TABLE, "positions": X.long(), "x": X}, "x"),
        ({"x": X, "phi": TABLE}, "x"),
        ({"q": X[0], "residuals": [X, X], "w": X[0]}, "residuals"),
        ({"stack": torch.ones(3, 6, 16), "out": X}, "out"),
        ({"count": 6}, None),
    ],
)
def test_the_argument_with_the_rows_is_found(arguments, name):
    assert rows_parameter(arguments) == name


def test_other_integers_are_tried_once_at_few_rows(growing):
    workload = ran("rotated", X, torch.arange(6), TABLE)
    assert verdict(workload, 200, RIGHT) == "passes"
    growing.runs.clear()
    assert verdict(workload, 300, RIGHT) == "passes"
    # The default and the config, and as many runs that launch nothing.
    assert growing.runs.count(300) <= 4


@pytest.fixture
def stopped(growing, monkeypatch):
    function, layer = functions["layer_forward"], growing.Layer()
    arguments = function.bind((layer, X, torch.relu), {})
    monkeypatch.setitem(
        loading.live_calls, workload := Key(function, arguments).workload, (function, arguments)
    )
    return workload, layer


def test_a_method_runs_on_the_programs_own_object_and_leaves_it_unchanged(stopped):
    workload, layer = stopped
    assert loading.row_counts(workload) is None
    assert verdict(workload, 6, RIGHT) == verdict(workload, 21, RIGHT) == "passes"
    assert verdict(workload, 21, RIGHT.replace(fault="kept")).startswith("wrong_output: self.kept: ")
    assert len(planning.record(workload.with_rows(50), [RIGHT], "cpu")[0]) == 2
    runner = Runner(workload, "cpu")
    runner.compile(RIGHT)
    runner.run(RIGHT)
    del runner
    assert (layer.calls, layer.log, hasattr(layer, "kept")) == (0, [], False)
    assert not layer.seen.any() and not layer.last.any()


def test_without_the_program_an_object_is_named(stopped):
    workload, _ = stopped
    call_cache.save(workload, describe(*loading.live_calls[workload]).call)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match=r"self is of type 'Layer'"):
        patch.setattr(loading, "live_calls", {})
        loading.example_for(workload)


@pytest.fixture(scope="module")
def described(growing):
    """A forward and a backward pass under checkpointing."""
    found = {}

    def observe(function, arguments, workload):
        found[workload] = json.loads(json.dumps(describe(function, arguments).call))

    x = torch.ones(6, 16, requires_grad=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lookup, "observers", [observe])
        for _ in range(2):
            checkpoint(lambda x: growing.Square.apply(x + 1), x, use_reentrant=False).sum().backward()
    assert x.grad.eq(8).all()
    return found


@pytest.fixture
def passes(described):
    """Their workloads, of which this host has only the descriptions."""
    for workload, call in described.items():
        call_cache.save(workload, call)
    return list(described)


def test_what_a_forward_pass_saves_is_compared(passes):
    forward, _ = passes
    assert verdict(forward, 21, RIGHT) == "passes"
    assert verdict(forward, 21, FLOOR).startswith("wrong_output: ctx.saved_tensors: ")
    assert verdict(forward, 21, RIGHT.replace(fault="number")).startswith("wrong_output: ctx.total: ")


def test_a_backward_pass_has_a_key_and_its_saved_tensors_follow_the_rows(passes):
    _, backward = passes
    ctx = made(backward, 21)["ctx"]
    assert (ctx.rows, ctx.saved_tensors[0].shape, dict(backward.attrs)["ctx.rows"]) == (21, (21, 16), "m")
    assert verdict(backward, 21, RIGHT) == "passes" and verdict(backward, 21, FLOOR).startswith(
        "wrong_output"
    )


def test_a_setting_that_nobody_declared_may_not_escape(passes, user, recorded, monkeypatch):
    forward, returning = passes[0], recorded("bias_grad", X)
    assert verdict(returning, 6, Config(BT=2, atomic=False)) == "passes"
    monkeypatch.setattr(type(functions["bias_grad"]), "settings_may_escape", lambda *_: False)
    assert (
        verdict(returning, 6, Config(BT=2, atomic=False)) == "wrong_output: returned value 2: it is 2, not 4"
    )
    assert verdict(returning, 6, Config(BT=4, atomic=True)) == "passes"
    assert verdict(forward, 6, RIGHT) == "wrong_output: ctx.tile: it is 8, not 4"
