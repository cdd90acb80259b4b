"""Which config a patch gives to which row counts."""

import math

from tests.support.records import make_champion, make_target, make_workload, store_champion
from tiletune.core.config import Config
from tiletune.core.usage import ClientTarget
from tiletune.tuner.patching.merging import breakpoints_of, merged
from tiletune.tuner.patching.pieces import served_pieces, summary

CONFIGS = [Config(BT=one) for one in range(8)]


def ladder(step):
    """Each config is `step` times slower for each range that it is away from its own."""
    return [{one: abs(at - own) * math.log(step) for at, one in enumerate(CONFIGS)} for own in range(8)]


def test_more_than_four_breakpoints_must_gain_over_two_percent():
    counts = [breakpoints_of(merged(ladder(step), 8)) for step in (1.001, 1.04, 1.1, 1.5)]
    assert counts == [4, 4, 7, 8]


def test_a_gap_has_breakpoints_and_a_small_gain_goes_back_to_the_launchers_rule():
    gap, (first, second, third) = {None: 0.0}, CONFIGS[:3]
    ranges = [{first: 0.0, None: 1.0}, gap, {second: 0.0, None: 0.02}, gap, {third: 0.0, None: 1.0}]
    assert merged(ranges, 3) == [first, None, None, None, third]


def test_the_pieces_are_what_would_be_served(store):
    def add(rows, first, last, tile, source="msprof", **target):
        workload = make_workload(shape=(rows, 1024))
        store_champion(
            store, make_champion(workload, make_target(**target), source, tile, min_rows=first, max_rows=last)
        )

    add(16, 8, 40, 1)
    add(64, 20, 100, 2)
    add(128, 90, 200, 3, "estimate")
    add(300, 250, 400, 4, kernel_hash="f" * 16)
    target = make_target()
    client, index = ClientTarget(target.toolchain, target.kernel_hash), store.served.of(target.chip)
    measured, every = (served_pieces(index, make_workload(), client, one) for one in (False, True))
    assert [(one.rows, one.config["BT"]) for one in every] == [((8, 31), 1), ((32, 100), 2), ((101, 200), 3)]
    assert measured == every[:2]
    assert summary("Chip", measured, False) == "Chip, triton 3.2.0, CANN 8.5.0: 2.00 times as fast. Measured."
    assert "estimate" in summary("Chip", every, False)
    assert "times" not in summary("Chip", every, True)
