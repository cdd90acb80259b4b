import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "tune_peers.py"


@pytest.mark.slow
def test_a_kernel_of_another_package_that_works_in_place_is_tuned_and_hashed():
    command = [sys.executable, SCRIPT, "--only", "gems_add_rms_norm", "--trials", "4"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "does not name" not in done.stderr
    _, name, shape, source, shipped, tuned, *_ = map(str.strip, done.stdout.splitlines()[2].split("|"))
    assert (name, shape, source) == ("gems_add_rms_norm", "400x5120", "estimate")
    assert float(tuned) < float(shipped)
