"""The row counts that a program uses are one range."""

import re
import shlex
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from tiletune.launchers.calls import call_cache
from tiletune.launchers.programs.decorated_calls import MAX_ROW_COUNTS

PROGRAM = Path(__file__).with_name("programs") / "many_row_counts.py"


def tune(first, last):
    command = shlex.join([sys.executable, str(PROGRAM), str(first), str(last)])
    return "tune", "--run", command, "--chip", "910B3", "--json"


@pytest.mark.slow
def test_many_row_counts_plan_one_search_from_the_least_to_the_greatest(tiletune):
    done = tiletune(*tune(3, 100), "--dry-run")
    assert done.status == 0, done.err
    assert [one["shape"][0] for one in done.json] == [3, 4, 8, 16, 32, 64, 100]


@pytest.mark.slow
def test_a_kernel_that_compiles_for_each_row_count_is_served_without_holes(tiletune):
    done = tiletune(*tune(9, 48))
    assert done.status == 0, done.err
    assert len(call_cache.of_width("shares", 256)) <= MAX_ROW_COUNTS + 1
    assert [(one["shape"][0], one["config"]["BT"]) for one in done.json] == [
        (9, 2),
        (16, 2),
        (32, 2),
        (48, 2),
    ]
    assert all(low["max_rows"] + 1 == high["min_rows"] for low, high in pairwise(done.json))
    assert f"{done.json[0]['min_rows']}..{done.json[-1]['max_rows']} rows: BT=2" in done.err
    ours, defaults = map(int, re.search(r"compiles in a model: (\d+), and (\d+) by", done.err).groups())
    assert ours > defaults > 1
