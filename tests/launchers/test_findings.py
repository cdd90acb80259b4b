"""The rules of `check --run` that need no compiler: recompiles, the gate, and the length of the report."""

import pytest
import torch
import triton
import triton.language as tl

from tiletune.cli.check_report import print_report
from tiletune.compiler.compiled import Compiled
from tiletune.core.chips import find_chip
from tiletune.core.diagnosis import Diagnosis
from tiletune.core.results import Verdict
from tiletune.launchers.programs import launches
from tiletune.launchers.programs.baseline import compare
from tiletune.launchers.programs.findings import CheckedLaunch, Finding
from tiletune.launchers.programs.recompiles import recompiles
from tiletune.launchers.programs.report import Item
from tiletune.launchers.recording import recording


@triton.jit
def kernel(X, n, C: tl.constexpr):
    tl.store(X, 0.0)


def distinct(calls):
    found, recorded = {}, []
    with recording(recorded.append, run=False):
        for shape, n, constant in calls:
            kernel[1,](torch.empty(shape), n, constant)
    for one in recorded:
        this = launches.DistinctLaunch((launches.LaunchShape(one.request, one.shapes),), "a.py:1", False, 0)
        key = one.request.specialisation()
        found[key] = launches._merged(found.get(key), this)
    return list(found.values())


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ([((rows, 64), 2, rows) for rows in (2, 4, 8)], "3 times from this line, because the constexpr `C`"),
        ([((512, 64), 2, tasks) for tasks in (3, 5, 6, 7)], "`C` takes 4 values (3, 5, 6, 7)"),
        ([((3 << n, 64), 2, 4 << n) for n in range(5)], "`C` takes 5 values"),
        ([((4, length), 2, length) for length in range(20, 31)], "`C` takes 11 values"),
        ([((rows, 64), rows, 8) for rows in (1, 3, 16)], 'do_not_specialize=["n"]'),
        ([((rows, 64), rows, 8) for rows in (3, 5, 16, 32)], None),
        ([((4, width), width, width) for width in (1, 48, 100, 768, 1000, 5120)], None),
        ([((n,), n, triton.next_power_of_2(n)) for n in (1, 16, 100, 1000, 5000)], None),
        ([((512, 64), 2, 1 << n) for n in range(8)], None),
    ],
)
def test_recompiles_follow_the_batch_and_not_widths_or_tiles(calls, cause):
    messages = {one for found in recompiles(distinct(calls)).values() for one in found}
    assert [cause in one for one in messages] == ([True] if cause else [])


def item(rows, us, tile=8, line=1, findings=(), scratch=None, flag=False, **fields):
    grid = -(-rows // tile)
    shapes = {"X": (rows, 64), "W": (64,), **({"PARTS": (grid, 64)} if scratch else {})}
    location = f"/a/b.py:{line}"
    given = {
        **{"kernel": "norm", "location": location, "definition": None, "source_hash": "1", "chip": ""},
        **{"checked_with": "", "config": {"BT": tile, "BIAS": flag}, "options": {}, "dtypes": {}},
        **{"grid": (grid, 1, 1), "shapes": shapes, "scalars": {"M": rows}, "estimate_us": us},
        **{"autotune_trial": False, "overflows_by_cann": {}, "other_shapes": []},
        "findings": [Finding(kind, "error", at or location, text) for kind, at, text in findings],
    }
    return Item(**given | fields)


@pytest.mark.parametrize(
    ("old", "new", "slower"),
    [
        ([item(64, 10)], [item(64, 10.5, line=9)], []),
        ([item(64, 10), item(640, 50)], [item(640, 50, 4), item(64, 20, 4)], [(10, 20)]),
        ([item(64, 10)], [item(640, 50, 16)], []),
        ([item(64, 10)], [item(64, 30, flag=True), item(64, 10, line=2)], []),
        (
            [item(64, 10, 8), item(64, 30, 4, flag=True)],
            [item(64, 12, 4), item(64, 30, 2, flag=True)],
            [(10, 12)],
        ),
        ([item(64, 10, scratch=True)], [item(64, 20, 2, scratch=True)], [(10, 20)]),
        ([item(64, 10)], [item(64, 20, 2, kernel="renamed")], [(10, 20)]),
        ([item(64, 10)], [item(64, 20, kernel="another", source_hash="2")], []),
        ([item(64, 10)], [item(64, 20, source_hash="2")], [(10, 20)]),
        ([item(64, 10, other_shapes=[item(16, 4)])], [item(64, 10), item(16, 6, 1)], [(4, 6)]),
        (
            [item(64, 10), item(64, 15, 2, autotune_trial=True)],
            [item(64, 20, 1), item(64, 10, autotune_trial=True)],
            [],
        ),
    ],
)
def test_a_launch_is_compared_with_the_one_that_did_its_work(old, new, slower):
    assert [(one.old_us, one.new_us) for one in compare(old, new, 5).slowdowns] == slower


OVERFLOW = [("ub_overflow", None, "needs 300000 bytes")]
READ = ("out_of_bounds", "k.py:5", "norm reads outside X, at element 9\nx = tl.load(X + at)")
MOVED = ("out_of_bounds", "k.py:8", "norm reads outside X, at element 70\nx = tl.load(X + offsets)")
ANOTHER = ("out_of_bounds", "k.py:3", "norm reads outside X, at element -1\ny = tl.load(X - 1)")


@pytest.mark.parametrize(
    ("old", "new", "locations"),
    [
        ([item(64, None, findings=OVERFLOW)], [item(64, None, 16, 7, OVERFLOW)], []),
        ([item(64, None, findings=OVERFLOW)], [item(128, None, findings=OVERFLOW)], []),
        (
            [item(64, None, findings=OVERFLOW), item(32, 5, 4, 2)],
            [item(64, None, findings=OVERFLOW), item(32, None, 8, 2, OVERFLOW)],
            ["/a/b.py:2"],
        ),
        (
            [item(64, None, findings=OVERFLOW, overflows_by_cann={"8.5": 1})],
            [item(64, None, findings=OVERFLOW, overflows_by_cann={"8.5": 1, "9.1": 1})],
            ["/a/b.py:1"],
        ),
        ([item(64, 5, findings=[READ])], [item(64, 5, findings=[MOVED]), item(9, 5, findings=[MOVED])], []),
        ([item(64, 5, findings=[READ])], [item(64, 5, findings=[ANOTHER, READ])], ["k.py:3"]),
    ],
)
def test_which_errors_are_new(old, new, locations):
    assert [one.location for found in compare(old, new, 5).new_findings for one in found] == locations


def test_the_report_on_500_launches_fits_on_a_screen(capsys):
    checked = []
    for n, seen in enumerate(distinct([((4, width), 2, width) for width in range(1, 501)])):
        findings = [Finding("race", "error", "k.py:5", f"a race at element {n}")] if n % 2 else []
        diagnosis = Diagnosis(n + 1.0, "memory", 0.5, 0, 0, None, "Move fewer bytes.")
        checked.append(CheckedLaunch(seen, Compiled(Verdict()), findings, [diagnosis], None))
    print_report(checked, find_chip("910B3"), None, 5, everything=False)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 15 and lines[1] == "  k.py:5: kernel: race: a race at element 1"
    assert lines[2].endswith("and 249 more.") and any("Estimated at 500.0 us" in one for one in lines)
