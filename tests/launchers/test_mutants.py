"""Faults that depend on the tile, through the real tuner and the real dispatcher."""
# ruff: noqa: F811 (fixtures)

import random

import pytest
import torch

from tests.launchers.mutant_tuning import ROWS, WIDTH, mutants, offline, store  # noqa: F401
from tests.support.records import CHIP
from tests.support.snapshots import snapshot_of
from tiletune import runtime
from tiletune.core.config import Config
from tiletune.tuner.tune import tune

FAULTS = {
    "add": ("floor", "capped", "unmasked", "aligned", "raises", "dense"),
    "norm": ("floor", "capped", "unmasked"),
    "row_softmax": ("floor", "capped", "unmasked"),
    "gate": ("straddles", "floor"),
    "column_sum": ("no_atomic", "floor", "capped", "unmasked"),
    "prefix_sum": ("one_tile", "floor"),
}
CASES = [(name, fault) for name, faults in FAULTS.items() for fault in ("none", *faults)]
QUICK = random.Random(0).sample(CASES, 3)
RIGHT = Config(BT=4, fault="none")


def calls(name, rows):
    """The layout that is tuned, and then others with as many rows."""
    x = torch.randn(rows, WIDTH)
    if name == "add":
        return [(x, torch.randn_like(x)), (torch.randn(rows, 3 * WIDTH)[:, :WIDTH], x)]
    if name == "norm":
        return [(x.half(), torch.randn(WIDTH).half())]
    if name == "gate":
        sizes = [batches for batches in (2, 1, 3, rows) if rows % batches == 0]
        return [(x.view(batches, -1, WIDTH), torch.randn(batches, WIDTH)) for batches in sizes]
    if name == "prefix_sum":
        lengths = torch.full((rows,), 8), torch.randint(WIDTH + 1, (rows,))
        return [(x, one.int()) for one in lengths]
    return [(x.bfloat16() if name == "row_softmax" else x,)]


@pytest.mark.parametrize(
    ("name", "fault"), [pytest.param(*one, marks=() if one in QUICK else pytest.mark.slow) for one in CASES]
)
def test_no_mutant_is_served_where_it_is_wrong_and_no_right_config_is_refused(
    name, fault, mutants, offline, store, recorded, tmp_path
):
    torch.manual_seed(0)
    function, fastest = getattr(mutants, name), Config(BT=8, fault=fault)
    tuned = calls(name, ROWS)[0]
    # Each mutant gives the right values on the call that is tuned.
    torch.testing.assert_close(function(*tuned, **fastest), function(*tuned), rtol=0.01, atol=1e-4)
    workload = recorded(name, *tuned)
    champion = tune(workload, offline, store, configs=[fastest, RIGHT]).champion

    # `dense` is right for every call with the strides that were tuned.
    assert champion.config == (fastest if fault in ("none", "dense") else RIGHT)
    assert champion.suits == (ROWS // 2, 2 * ROWS)
    assert not {RIGHT, champion.config} & store.bans.of(workload, champion.target).keys()

    (snapshot := tmp_path / "served.json").write_bytes(snapshot_of(champion))
    runtime.use(runtime.Dispatcher(CHIP, snapshot=snapshot, allow_estimates=True))
    counts = {*random.Random(name).sample(range(1, 3 * ROWS), 8), ROWS // 2, ROWS, ROWS + 2, 2 * ROWS}
    for rows in sorted(counts):
        for layout, arguments in enumerate(calls(name, rows)):
            with runtime.trace() as traced:
                served = function(*arguments)
            torch.testing.assert_close(served, function.__wrapped__(*arguments), rtol=0.01, atol=1e-4)
            is_like_the_tuned = layout == 0 and rows % (2 if name == "gate" else 1) == 0
            if is_like_the_tuned and ROWS // 2 <= rows <= 2 * ROWS:
                assert traced[0].config == champion.config, traced[0]
