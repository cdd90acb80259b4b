import subprocess
import sys

import pytest

PLUGIN = """
from tiletune.core.catalogue import OperatorSpec, register
register(OperatorSpec("{0}", "{0}:Missing", "[red]Mine[/red]", ("only",)))
"""
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["torch", "triton", "optuna", "ascendnpuir"]))
from tiletune.cli.main import main
for line in ["--help", "ops --json", *(f"{name} --suite quick" for name in ("tune", "check", "bench"))]:
    try:
        main(line.split())
    except SystemExit as exit:
        print("status", exit.code, file=sys.stderr)
"""
SHAPE = ("rms_norm", "--shape", "8x64")


def test_version(tiletune):
    assert tiletune("--version").out.startswith("tiletune 0.")


def test_no_commands_summary_is_cut_short(tiletune):
    assert [line for line in tiletune("--help").out.splitlines()[1:] if line.endswith("...")] == []


def test_ops_lists_attributes(tiletune):
    listed = {one["name"]: one for one in tiletune("ops", "--json").json}
    assert listed["softmax"]["attributes"][0]["name"] == "inner"
    assert "is_rms_norm=false" in tiletune("ops").out


@pytest.mark.parametrize("line", ["--plugin {} ops", "ops --plugin {}"])
def test_a_plugin_in_the_working_directory(tiletune, tmp_path, monkeypatch, line):
    from tiletune.core import catalogue

    name = f"mine_{line.index('ops')}"
    (tmp_path / f"{name}.py").write_text(PLUGIN.format(name))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "_SPECS", dict(catalogue._SPECS))
    assert f"{name}\n  [red]Mine[/red]" in tiletune(*line.format(name).split()).out


def test_an_unexpected_error_has_no_traceback_unless_asked(tiletune, monkeypatch):
    monkeypatch.setattr("tiletune.cli.ops.specs", lambda: 1 / 0)
    result = tiletune("ops")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert result.err.startswith("error: ZeroDivisionError")
    monkeypatch.setenv("TILETUNE_DEBUG", "1")
    assert "Traceback" in tiletune("ops").err


def test_without_the_extras_only_kernel_commands_fail_and_say_what_to_install():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True
    )
    statuses = [line for line in result.stderr.splitlines() if line.startswith("status")]
    assert statuses == ["status 0"] * 2 + ["status 1"] * 3
    assert result.stderr.count("pip install 'tiletune[offline]'") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tune"], "give an operator"),
        (["tune", "rms_norm"], "--shape is missing"),
        (["tune", "rmsnorm", "--shape", "8x64"], "Did you mean rms_norm"),
        (["tune", "rms_norm", "--shape", "[bold]8"], "'[bold]8' is not MxN"),
        (["tune", *SHAPE, "--dtype", "fp64"], "unknown dtype"),
        (["tune", *SHAPE, "--attr", "gate"], "not KEY=VALUE"),
        (["tune", *SHAPE, "--suite", "quick"], "leave out OP"),
        (["tune", "--suite", "nowhere.toml"], "No such file"),
        (["tune", *SHAPE, "--trials", "0"], "trials must be"),
        (["tune", *SHAPE, "--trials", "many"], "--trials"),
        (["tune", *SHAPE, "--time-budget", "nan"], "--time-budget"),
        (["tune", *SHAPE, "--chip", "910B"], "names a family"),
        (["tune", *SHAPE, "--backend", "npu"], "unknown backend"),
        (["tune", *SHAPE, "--device", "-1"], "device number"),
        (["tune", *SHAPE, "--url", "localhost:http"], "must look like HOST:PORT"),
        (["tune", *SHAPE, "--plugin", "no_such_module"], "cannot be imported"),
        (["check", *SHAPE, "--config", "BT"], "not KEY=VALUE"),
        (["check", *SHAPE, "--config", "BT=0"], "BT must be between"),
        (["check", *SHAPE, "--config", "BLOCK=4"], "Did you mean BLOCK_N"),
        (["check", *SHAPE, "--config", "variant=diagonal"], "unknown rms_norm variant"),
        (["check", *SHAPE, "--save-ir", __file__], "cannot be a folder"),
        (["bench", *SHAPE, "--repeats", "0"], "--repeats"),
    ],
)
def test_bad_input_is_status_2_and_leaves_nothing(tiletune, tmp_path, arguments, message):
    result = tiletune(*arguments, "--json")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert list(tmp_path.iterdir()) == []
