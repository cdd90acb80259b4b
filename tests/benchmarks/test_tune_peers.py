import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "tune_peers.py"


@pytest.mark.slow
def test_a_launcher_of_another_package_is_tuned_and_its_patched_copy_matches_pytorch():
    sizes = "--width", "128", "--rows", "8..32", "--at", "7", "20"
    done = subprocess.run([sys.executable, SCRIPT, "fla.l2norm", *sizes], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "does not name" not in done.stderr
    row = next(line for line in done.stdout.splitlines() if line.startswith("| fla "))
    _, name, tuned, _, decode, _, prefill, _ = map(str.strip, row.split("|"))
    assert (name, tuned) == ("fla l2norm._launch_l2norm_fwd_kernel", "yes")
    assert float(decode) > 1.1 and float(prefill) > 1.1
    assert done.stdout.count("Calls that match PyTorch after the patch: 1 of 1.") == 2
