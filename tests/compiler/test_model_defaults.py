"""A sample of the `models` suite through the real compiler. `benchmarks/check_defaults.py` takes it all."""

import pytest

from benchmarks.check_defaults import CHIPS, default_verdicts, fault
from tiletune.core.catalogue import BUILTIN_SPECS
from tiletune.tuner.suite import load_suite

MODELS = load_suite("models")
BY_OPERATOR = [[one for one in MODELS if one.op == spec.name] for spec in BUILTIN_SPECS]


def test_the_suite_has_every_operator():
    assert len(BY_OPERATOR) == 19
    assert all(BY_OPERATOR)


@pytest.mark.parametrize("chip", CHIPS)
def test_defaults_compile_without_scalar_loops(chip):
    widest = [max(group, key=lambda one: (one.width, one.rows)) for group in BY_OPERATOR]
    # A 950 compiles ten times as slowly.
    sample = {"Ascend910B3": widest, "Ascend910_9382": [group[0] for group in BY_OPERATOR]}.get(
        chip, widest[::4]
    )
    faults = {str(one): fault(one, verdict) for one, verdict in default_verdicts(sample, chip)}
    assert faults == dict.fromkeys(map(str, sample))
