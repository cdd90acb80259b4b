"""The inputs and float64 results that every config of a workload is checked against."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tiletune.checks import reference as checks
from tiletune.checks.compare import mismatch
from tiletune.core.chips import find_chip
from tiletune.core.workload import Workload
from tiletune.kernels import built_in
from tiletune.kernels.operator import load_operator

CHIP = replace(find_chip("910B3"), vector_cores=2)
WORKLOAD = Workload.create("rms_norm", "fp32", (8, 16))
INPUT_BYTES, CHUNK_BYTES = (8 + 1) * 16 * 4, 4 * (16 + 2) * 8  # y, rstd and the mean


@pytest.mark.parametrize(
    ("room", "inputs", "chunks"),
    [(1 << 20, 2, 4), (INPUT_BYTES + CHUNK_BYTES, 1 + 3, 1 + 3 * 3), (0, 2 * 3, 4 * 3)],
)
def test_they_are_made_once_as_far_as_there_is_room(monkeypatch, room, inputs, chunks):
    monkeypatch.setattr(checks, "CHUNK_ELEMENTS", 4 * 16)
    operator, made = load_operator("rms_norm"), Counter()
    for name in ("make_inputs", "reference"):
        real = getattr(operator, name)
        monkeypatch.setattr(operator, name, lambda *args, n=name, f=real: made.update([n]) or f(*args))
    reference, default = (
        checks.Reference(load_operator(WORKLOAD.op), WORKLOAD, room),
        operator.default(WORKLOAD, CHIP),
    )
    assert [reference.verify(default.replace(BT=rows), CHIP, "cpu") for rows in (1, 2, 4)] == [None] * 3
    assert made == {"make_inputs": inputs, "reference": chunks}


def test_a_config_that_changes_its_input_does_not_spoil_the_next_check(monkeypatch):
    reference, default = (
        checks.Reference(load_operator(WORKLOAD.op), WORKLOAD, 1 << 20),
        load_operator("rms_norm").default(WORKLOAD, CHIP),
    )
    with monkeypatch.context() as faulty:
        faulty.setattr("tiletune.kernels.operator.Plan.run", lambda _, tensors: tensors["x"].zero_())
        assert reference.verify(default, CHIP, "cpu") == "x: the kernel changed this input"
    assert reference.inputs(0)["x"].abs().sum() > 0
    assert reference.verify(default, CHIP, "cpu") is None


@pytest.mark.parametrize(("host_gib", "room_gib"), [(0.5, 0), (32, 2), (2048, 8)])
def test_the_room_follows_the_hosts_memory(monkeypatch, host_gib, room_gib):
    monkeypatch.setattr(built_in, "host_memory", lambda: int(host_gib * 2**30))
    reference = built_in.kept_reference(Workload.create("rms_norm", "bf16", (4096, 7168)))
    assert reference._room == room_gib * 2**30


@given(st.integers(0, 199_999), st.sampled_from([float("nan"), float("inf"), 1.001, 0.999]))
def test_one_wrong_value_anywhere_is_found(index, factor):
    expected = torch.linspace(1, 2, 200_000, dtype=torch.float64)
    actual = expected.float()
    assert mismatch(actual, expected) is None
    actual[index] *= factor
    assert mismatch(actual, expected).startswith(f"1 of 200000 values differ; at [{index}]")
