"""The findings of `check --run`, and its gate, through the real command."""

import json
import subprocess
import sys

import pytest

from tests.launchers.test_check_run import PROGRAMS, PYTHON, WITH_ONE_WORKER, place
from tiletune.launchers.programs.baseline import read_baseline

FIRST = PROGRAMS / "two_commits.py"


def check(program, *flags):
    words = ["check", "--run", f"{PYTHON} {program}", "--chip", "910B3", *flags]
    return subprocess.run([sys.executable, "-c", WITH_ONE_WORKER, *words], capture_output=True, text=True)


def later_commit(folder, *edits):
    text = "\n" * 7 + FIRST.read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (program := folder / "[bold]moved.py").write_text(text)
    return f"'{program}'"


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    done = check(FIRST, "--json")
    assert done.stdout and "Traceback" not in done.stderr, done.stderr
    done.rows, done.file = json.loads(done.stdout), tmp_path_factory.mktemp("gate") / "base.json"
    # As PowerShell redirects it.
    done.file.write_text(done.stdout, encoding="utf-16", newline="\r\n")
    return done


def test_each_finding_has_its_severity_and_its_line(first):
    findings = [one for row in first.rows for one in row["findings"]]
    assert first.returncode == 1
    assert all(list(one) == ["kind", "severity", "location", "message"] for one in findings)
    assert {(one["kind"], one["severity"], one["location"]) for one in findings} == {
        ("out_of_bounds", "error", place("the old fault", FIRST)),
        ("uninitialised", "warning", place("uninitialised", FIRST)),
        ("recompiles", "warning", place("recompiles", FIRST)),
        ("ub_overflow", "warning", place("tuned", FIRST)),
    }
    messages = {one["kind"]: one["message"] for one in findings}
    assert "writes outside X, at element 5" in messages["out_of_bounds"]
    assert "compiled 3 times" in messages["recompiles"] and "`rows`" in messages["recompiles"]


def test_each_shape_of_a_line_has_its_estimate(first):
    [row] = [row for row in first.rows if row["location"] == place("two shapes", FIRST)]
    [smaller] = row["other_shapes"]
    assert (row["shapes"]["X"], smaller["shapes"]["X"]) == ([32768], [1024])
    assert row["estimate_us"] > smaller["estimate_us"] > 0 and smaller["bound"] == "launch"


@pytest.mark.slow
def test_old_findings_pass_though_their_files_and_lines_have_moved(first, tmp_path):
    done = check(later_commit(tmp_path, ("clear", "wipe")), "--baseline", first.file)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "In the baseline too: 1 out_of_bounds" in done.stdout and "[bold]moved.py" in done.stdout
    assert "0 new errors, and 0 launches slower by over 5%. It has 8 of the 8" in done.stdout


@pytest.mark.slow
def test_a_new_fault_and_a_slower_tile_fail(first, tmp_path):
    program = later_commit(tmp_path, ("B=1024", "B=256"), ("at < n - 1", "at < n"))
    done = check(program, "--baseline", first.file, "--max-slowdown", "60%", "--json")
    changes = {row["kernel"]: row["baseline"] for row in reversed(json.loads(done.stdout))}
    assert done.returncode == 1
    assert [one["kind"] for row in changes.values() for one in row["new_findings"]] == ["out_of_bounds"]
    assert [one["shapes"]["X"] for one in changes["double"]["slower"]] == [[32768]]
    assert "shift reads outside X, at element 16" in done.stderr and "B 1024 -> 256" in done.stderr


@pytest.mark.slow
def test_only_a_loop_that_lost_its_second_buffers_is_reported(tmp_path):
    launches = """
x = torch.ones(1 << 17, device="npu")
double[1,](x, torch.empty_like(x), 1 << 17, 1 << 15)
double[1,](x, torch.empty_like(x), 1 << 17, 1 << 15, multibuffer=False)
double[1,](x, torch.empty_like(x), 1 << 15, 1 << 15)
"""
    (program := tmp_path / "wide.py").write_text(FIRST.read_text().partition("for n in (")[0] + launches)
    done = check(program, "--cann", "9.1", "--json")
    kinds = [[one["kind"] for one in row["findings"]] for row in json.loads(done.stdout)]
    assert (done.returncode, kinds) == (0, [["single_buffered"], [], []])


@pytest.mark.slow
def test_an_autotuner_picks_among_the_configs_that_fit_under_the_named_cann(tmp_path):
    launch = """
tuned = triton.autotune([triton.Config({"B": 1 << 15}), triton.Config({"B": 64})], ["n"])(double)
x = torch.ones(1 << 17, device="npu")
tuned[1,](x, torch.empty_like(x), 1 << 17)
"""
    (program := tmp_path / "tuned.py").write_text(FIRST.read_text().partition("for n in (")[0] + launch)
    rows = json.loads(check(program, "--cann", "9.1", "--skip-kernels", "--json").stdout)
    assert [row["config"]["B"] for row in rows if not row["autotune_trial"]] == [1 << 15]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_may_start_with_a_byte_order_mark(first, tmp_path, encoding):
    (file := tmp_path / "base.json").write_text(first.stdout, encoding=encoding)
    assert len(read_baseline(file, "Ascend910B3")) == len(first.rows)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[:200], "it is not JSON"),
        (lambda text: "[" * 100_000, "it is not JSON"),
        (lambda text: '{"op": "rms_norm"}', "no report of this release"),
        (lambda text: text.replace('"findings"', '"other"'), "'0.findings': Field required"),
        (lambda text: text.replace("Ascend910B3", "Ascend910B4"), "made for the chip 'Ascend910B4'"),
        (lambda text: text + " " * (64 << 20), "larger than the limit"),
    ],
)
def test_a_bad_baseline_is_refused_before_the_program_runs(first, tiletune, tmp_path, edit, message):
    (file := tmp_path / "base.json").write_text(edit(first.stdout))
    done = tiletune("check", "--run", f"touch {tmp_path}/ran", "--chip", "910B3", "--baseline", file)
    assert done.status == 2 and message in done.err and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--baseline", "missing.json"], "No such file"),
        (["--max-slowdown", "5"], "needs --baseline"),
        (["--baseline", "missing.json", "--max-slowdown", "nan"], "not a percentage"),
    ],
)
def test_bad_flags_of_the_gate(tiletune, flags, message):
    done = tiletune("check", "--run", "true", *flags)
    assert done.status == 2 and message in done.err
