"""A small fleet against a real server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "fleet.py"


@pytest.mark.slow
def test_counts_are_exact_though_replies_are_lost():
    flags = "--clients 8 --workloads 4 --period 0.5 --seconds 1.5 --idle 0.3 --lost 0.3 --json"
    done = subprocess.run(
        [sys.executable, SCRIPT, *flags.split()], capture_output=True, text=True, timeout=200
    )
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    assert result["calls"]["made"] == result["calls"]["stored"] > 0
    assert result["snapshot_bytes_as_sent"]["filtered"] < result["snapshot_bytes_as_sent"]["whole"]
