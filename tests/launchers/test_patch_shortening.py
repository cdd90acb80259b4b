"""A patch's ranges, merged and pruned with the real compiler and the real checks."""

import importlib.util
import sys
from dataclasses import replace

import pytest
import torch

from tiletune.backends.selection import open_backend
from tiletune.core.catalogue import register
from tiletune.core.config import Config
from tiletune.core.results import Rejection, Verdict
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key
from tiletune.launchers.found import FoundLauncher
from tiletune.launchers.knobs.knob import Knob
from tiletune.tuner.patching.pieces import Gain, Piece
from tiletune.tuner.patching.shortening import Shortener

pytestmark = pytest.mark.slow

SOURCE = """
import torch
import triton
import triton.language as tl

@triton.jit(do_not_specialize=["M"])
def doubling(X, Y, M, BT: tl.constexpr):
    rows = tl.program_id(0) * BT + tl.arange(0, BT)
    at, mask = rows[:, None] * 64 + tl.arange(0, 64)[None, :], (rows < M)[:, None]
    tl.store(Y + at, 2 * tl.load(X + at, mask, other=0.0), mask)

def double(x):
    y, BT = torch.empty_like(x), 128
    # Only the launcher's own tile is right for any number of rows.
    doubling[(min(triton.cdiv(len(x), BT), 6),)](x, y, len(x), BT)
    return y
"""


class OlderCann:
    """A tile of 8 rows fits only with single buffers, and one of 16 never."""

    def screen(self, workload, configs):
        fits = (one["BT"] != 16 and (one["BT"] != 8 or one["multibuffer"] is False) for one in configs)
        return [Verdict(None if one else Rejection("ub_overflow", "under CANN 8.5")) for one in fits]


@pytest.fixture
def shorten(tmp_path, monkeypatch):
    (path := tmp_path / "doubles.py").write_text(SOURCE)
    spec = importlib.util.spec_from_file_location("doubles", path)
    monkeypatch.setitem(sys.modules, "doubles", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    launcher, arguments = FoundLauncher(module.double, "double", "x"), {"x": torch.empty(48, 64)}
    call_cache.save(workload := Key(launcher, arguments).workload, describe(launcher, arguments).call)
    with open_backend("offline", "910B3") as backend:
        knobs = Knob("BT", "given", "", values=(4,)), Knob("multibuffer", "given", "", values=(True,))
        register(replace(launcher.spec, knobs=knobs, chip=backend.chip))

        def shorten(*champions, notes=None):
            pieces = [
                Piece(rows, Config(config), rows[1], (Gain(gain, True, backend.toolchain),))
                for rows, gain, config in champions
            ]
            made = Shortener(workload, backend, OlderCann(), (), ([] if notes is None else notes).append)
            return [
                (one.rows, {name: value for name, value in one.config.items() if value != "default"})
                for one in made.shortened(pieces)
            ]

        yield shorten


def test_ranges_are_merged_only_where_right_and_what_gains_nothing_or_overflows_goes(shorten):
    tiles = {(1, 4): 2, (5, 8): 3, (9, 12): 2, (13, 18): 3, (19, 24): 4, (25, 30): 5, (31, 36): 6}
    merged = shorten(*((rows, 1.5, {"BT": tile}) for rows, tile in tiles.items()))
    assert len(merged) <= 4 and (merged[0][0][0], merged[-1][0][1]) == (1, 36)
    assert all(6 * config["BT"] >= last for (_, last), config in merged)

    notes = []
    kept = shorten(
        ((1, 8), 1.5, {"BT": 4, "multibuffer": True}),
        ((9, 16), 1.001, {"BT": 6}),
        ((17, 32), 1.5, {"BT": 8}),
        ((33, 64), 1.5, {"BT": 16}),
        notes=notes,
    )
    assert kept == [((1, 8), {"BT": 4}), ((17, 32), {"BT": 8, "multibuffer": False})]
    assert "gets multibuffer=False" in notes[0] and "is left out: under CANN 8.5" in notes[1]
