import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "ranges.py"


@pytest.mark.slow
def test_a_small_range_meets_the_aims():
    command = [sys.executable, SCRIPT, "rms_norm:2..4x64", "--samples", "2", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [row] = json.loads(done.stdout)["ranges"].values()
    assert row["mean_over_best"] == pytest.approx(1, abs=0.02) and row["mean_over_default"] <= 1
    assert row["champions"] >= 2 and row["compiles"] >= 1
