"""Operators that a module of the user's brings, by a registration or by a decorator."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.launchers.conftest import python_path
from tests.support.server import TILETUNE
from tiletune.backends.selection import open_backend
from tiletune.core.catalogue import OperatorSpec, register
from tiletune.core.chips import OFFLINE_CHIP, find_chip
from tiletune.core.errors import InputError
from tiletune.core.workload import Workload
from tiletune.kernels.operator import candidates, load_operator
from tiletune.store import open_store
from tiletune.tuner.tune import Budget, tune

EXAMPLE = Path(__file__).parents[2] / "examples" / "l2_norm"
CHIP = find_chip(OFFLINE_CHIP)


@pytest.fixture
def one_variant(monkeypatch):
    """Registered in this process alone, with no setting that a child could follow."""
    monkeypatch.syspath_prepend(EXAMPLE)
    register(OperatorSpec("whole_l2", "tiletune_l2_norm.kernel:L2Norm", "Unit rows", ("whole_row",)))
    return Workload.create("whole_l2", "fp16", (8, 4096))


def test_only_registered_variants_are_searched(one_variant):
    assert "column_loop" in {one.variant for one in load_operator("whole_l2").space(one_variant, CHIP)}
    assert {one.variant for one in candidates(one_variant, CHIP)} == {"whole_row"}


def test_a_plugin_that_python_imported_reaches_the_children(one_variant):
    with open_backend("offline") as backend, open_store() as store:
        assert tune(one_variant, backend, store, Budget(trials=2)).champion.config.variant == "whole_row"


def test_a_misspelt_tensor_is_named_when_a_config_is_planned(one_variant, monkeypatch):
    operator = load_operator("whole_l2")
    monkeypatch.setattr(operator, "outputs", lambda workload: {"out": operator.inputs(workload)["x"]})
    with pytest.raises(InputError, match=r"y_ptr of l2_norm_kernel.*out_ptr"):
        operator.plan(one_variant, operator.default(one_variant, CHIP), CHIP)


@pytest.mark.slow
def test_a_decorated_function_with_inputs_is_tuned_by_name_for_a_range_of_rows():
    arguments = ["tune", "doubled", "--shape", "400..640x64", "--plugin", "with_inputs", "--json"]
    settings = os.environ | {"PYTHONPATH": python_path(Path(__file__).with_name("programs"))}
    done = subprocess.run([*TILETUNE, *arguments], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert [results[0]["shape"], results[-1]["shape"]] == [[400, 64], [640, 64]]
    assert all((one["config"], one["default_config"]) == ({"BT": 8}, {"BT": 1}) for one in results)
