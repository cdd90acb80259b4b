"""A user's own function over a range of rows, by the real compiler and the interpreter."""

import torch

from tests.launchers.conftest import _own_operators, _own_records, recorded, user  # noqa: F401
from tests.support.records import CHIP
from tiletune.backends.offline import OfflineBackend
from tiletune.core.chips import find_chip
from tiletune.core.config import Config
from tiletune.tuner.groups import spanning
from tiletune.tuner.ranges import tune_rows


def test_its_champions_serve_no_row_count_at_which_they_are_wrong(store, recorded):  # noqa: F811
    """Two programs and no loop, so a tile of BT rows is right up to twice as many."""
    workload = recorded("capped_norm", torch.randn(6, 1024).half(), torch.randn(1024).half())
    with OfflineBackend(find_chip(CHIP)) as backend:
        champions = [one.champion for one in tune_rows(spanning(5, workload), backend, store)]
    assert [(one.workload.rows, one.config["BT"]) for one in champions] == [(5, 8), (6, 8)]
    assert (champions[0].min_rows, champions[1].max_rows) == (3, 12)
    assert Config(BT=4) in store.bans.of(workload, champions[0].target)


def test_no_row_count_is_left_to_a_default_that_overflows(store, recorded):  # noqa: F811
    workload = recorded("too_tall", torch.randn(8, 4096).half(), torch.randn(4096).half())
    with OfflineBackend(find_chip(CHIP)) as backend:
        low, high = [one.champion for one in tune_rows(spanning(4, workload), backend, store)]
    assert (low.default_time_us, low.min_rows, low.max_rows + 1, high.max_rows) == (
        None,
        2,
        high.min_rows,
        16,
    )
