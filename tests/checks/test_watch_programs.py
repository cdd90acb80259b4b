"""The watch on whole programs, on the stand-in device."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PEERS = ROOT / ".peer-kernels"


def watched(folder, *words):
    path = os.pathsep.join(filter(None, (str(PEERS), os.environ.get("PYTHONPATH"))))
    command = [sys.executable, HERE / "watched_program.py", folder / "faults.json", *words]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=True)
    faults = json.loads((folder / "faults.json").read_text())
    return {(one["kind"], one["kernel"], one["tensor"], one["element"]) for one in faults}


def test_each_kind_of_fault(tmp_path):
    assert watched(tmp_path, HERE / "faulty_program.py") == {
        ("race", "column_sums", "OUT", 0),
        ("out_of_bounds", "lengths", "ENDS", -1),
        ("uninitialised", "total", "OUT", 0),
    }


@pytest.mark.slow
def test_other_projects_launchers_have_only_their_real_faults(tmp_path):
    if not PEERS.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs their wheels for this")
    program = ROOT / "benchmarks" / "peer_launchers.py"
    faults = watched(tmp_path, program, tmp_path / "results.json", "6x5120,101x100")
    assert {fault[:3] for fault in faults} == {
        # Every program stores its own sums to one place.
        *(("race", "_poly_norm_backward_kernel_npu", name) for name in ("dW_ptr", "dB_ptr")),
        # The last round of its loop does not check that the task exists.
        *(
            ("out_of_bounds", "_group_norm_forward_single_task_kernel", name)
            for name in ("X_ptr", "Y_ptr", "Mean_ptr", "RSTD_ptr")
        ),
        # Each sums a row that it loaded with no `other`.
        ("uninitialised", "layer_norm_bwd_kernel1", "dx"),
        ("uninitialised", "layer_norm_gated_bwd_kernel", "dx"),
        ("uninitialised", "softmax_backward_kernel_inner", "in_grad_ptr"),
        ("uninitialised", "log_softmax_backward_kernel", "in_grad_ptr"),
    }
