"""`tune --run` on a package that nobody edited."""

import shlex
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "calls_theirs.py"


def tune(*names):
    return "tune", "--run", shlex.join([sys.executable, str(PROGRAM), *names]), "--chip", "910B3", "--json"


@pytest.mark.slow
def test_each_tile_size_is_followed_to_where_it_is_set(tiletune):
    done = tiletune(*tune(), "--rows", "1..256", "--dry-run")
    assert done.status == 0, done.err
    knobs = {one["launcher"].removeprefix("theirs.norms:"): set(one["knobs"]) for one in done.json}
    usual = {"BT", "multibuffer"}
    assert knobs == {
        **dict.fromkeys(["ladder", "keyword", "heuristic", "wrapped", "custom"], usual),
        **dict.fromkeys(["Norm.forward", "Function.forward", "Function.backward"], usual),
        "unpacked": {"height", "programs", "multibuffer"},
        "literal": {"BT", "programs", "multibuffer"},
        "constant": {"ROWS", "multibuffer"},
        "through_a_helper": {"tile"},
        "own_configs": {"BT"},
    }
    own = next(one for one in done.json if one["op"] == "own_configs")
    assert own["knobs"]["BT"] == [2, 32]
    assert "it must cover the row" in done.json[0]["dropped"]["BLOCK"]
    for name in knobs:
        assert {1, 256} < {one["shape"][0] for one in done.json if one["launcher"].endswith(f":{name}")}


@pytest.mark.slow
def test_a_false_knob_leaves_no_trial_and_no_ban(tiletune):
    done = tiletune(*tune("ladder", "autograd", "own_configs", "few_rows"), "--trials", "6")
    assert done.status == 0, done.err
    assert [one["op"] for one in done.json] == [
        "ladder",
        "function_forward",
        "function_backward",
        "own_configs",
        "few_rows",
    ]
    for one in done.json[:3]:
        assert one["config"]["BT"] < 32 and one["time_us"] < one["default_time_us"]
    assert done.json[3]["config"]["BT"] in (2, 32) and done.json[3]["counts"]["measured"] == 2
    # The last one's own config overruns its tensors above 64 rows, and so can judge nothing there.
    for one in done.json:
        assert "BLOCK" not in one["config"] and not one["counts"]["failed"]
    assert tiletune("bans", "--json").json == []


@pytest.mark.slow
def test_a_user_names_the_launchers_and_the_knobs(tiletune):
    named = "--launcher", "theirs.*:unpa*", "--launcher", "theirs.norms:literal"
    done = tiletune(*tune("ladder", "unpacked", "literal"), *named, "--knob", "BT=1..2,6", "--dry-run")
    assert done.status == 0, done.err
    values = ["default", 1, 2, 6]
    assert [one["knobs"] for one in done.json] == [{"height": values}, {"BT": values}]
    assert "no launcher has NT" in tiletune(*tune("ladder"), "--knob", "NT=1", "--dry-run").err
    assert "launched no kernel from other:*" in tiletune(*tune("ladder"), "--launcher", "other:*").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "8..1"], "the smaller number comes first"),
        (["--rows", "many"], "not a whole number or a range"),
        (["--knob", "BT"], "not KEY=VALUE"),
        (["--knob", "BT=1..99999999999"], "the limit is 20,000"),
        (["--knob", "B T=1"], "not the name of a variable"),
        (["--launcher", "norm"], "not MODULE:FUNCTION"),
    ],
)
def test_a_bad_flag_is_refused_before_the_program_runs(tiletune, flags, message):
    done = tiletune("tune", "--run", "false", *flags)
    assert done.status == 2 and message in " ".join(done.err.split())


def test_the_flags_need_a_program(tiletune):
    assert "go with --run" in tiletune("tune", "rms_norm", "--shape", "8x8", "--rows", "1..8").err
