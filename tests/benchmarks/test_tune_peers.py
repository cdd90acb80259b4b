from importlib import import_module
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
# The script's own 400 rows take half a minute in the interpreter.
FEW_ROWS = f"""
import sys, torch
sys.path.append({str(BENCHMARKS)!r})
from peer_kernels import gems_add_rms_norm

x, residual = (torch.randn(4, 5120, dtype=torch.bfloat16) for _ in range(2))
gems_add_rms_norm(x, residual, x[0].clone())
"""


def test_a_kernel_of_another_package_that_works_in_place_is_tuned_and_hashed(tmp_path, monkeypatch, capfd):
    monkeypatch.syspath_prepend(BENCHMARKS)
    script = import_module("tune_peers")
    monkeypatch.setattr(script, "PROGRAM", tmp_path / "few_rows.py")
    script.PROGRAM.write_text(FEW_ROWS)
    script.report(script.tune([], ["--trials", "4"]))
    printed = capfd.readouterr()
    assert "does not name" not in printed.err
    _, name, shape, source, shipped, tuned, *_ = map(str.strip, printed.out.splitlines()[2].split("|"))
    assert (name, shape, source) == ("gems_add_rms_norm", "4x5120", "estimate")
    assert float(tuned) < float(shipped)
