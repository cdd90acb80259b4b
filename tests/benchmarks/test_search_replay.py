"""The replay benchmark, which runs the product's search on tables of times."""

import json
from itertools import product

import pytest

from benchmarks import search_replay


@pytest.fixture
def spaces(tmp_path):
    """Two siblings with a bowl each, a failing corner and absent combinations."""
    (tmp_path / "bowls").mkdir()
    for name, unit in (("a", 1), ("b", 50)):
        lines = ["x,y,mode,time_us,time_std_us"]
        for x, y, mode in product(range(1, 13), range(1, 13), ("up", "down")):
            time = unit * (10 + (x - 9) ** 2 + (y - 3) ** 2 + 5 * (mode == "up"))
            lines += [f"{x},{y},{mode},{time if x * y < 100 else ''},0.1"] * (x != y)
        (tmp_path / "bowls" / f"{name}.csv").write_text("\n".join(lines))
    return tmp_path


@pytest.fixture
def replay(capsys):
    def run(*arguments):
        search_replay.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


def test_each_family_has_a_figure_for_each_method(replay, spaces):
    figures = replay(spaces, "--seeds", 3, "--budget", 20, "--batch", 2)["bowls"]
    assert list(figures) == ["tiletune", "random", "tpe"]
    assert 1 <= figures["tiletune"] < figures["random"]


def test_siblings_help(replay, spaces):
    options = (spaces, "--seeds", 1, "--budget", 3, "--only", "tiletune")
    assert replay(*options, "--warm") == {"bowls": {"tiletune": 1}} != replay(*options)


def test_a_budget_beyond_the_space_finds_the_optimum(replay, tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny" / "a.csv").write_text("x,y,time_us\n1,1,3\n1,2,\n2,2,2\n")
    assert replay(tmp_path, "--seeds", 1, "--batch", 2) == {"tiny": {"tiletune": 1, "random": 1, "tpe": 1}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("x\n1\n", "no time_us"), ("x,time_us\n1,\n", "no config"), ("x,time_us\n1,a\n", "'a'")],
)
def test_a_bad_table_is_named(replay, spaces, capsys, content, cause):
    (spaces / "bowls" / "a.csv").write_text(content)
    with pytest.raises(SystemExit, match="2"):
        replay(spaces)
    assert cause in capsys.readouterr().err


def test_the_search_beats_random_draws_on_a_measured_space(replay, public_data):
    options = ("--family", "pnpoly", "--seeds", 3, "--budget", 60, "--only", "tiletune", "--only", "random")
    figures = replay(public_data / "spaces", *options)["pnpoly"]
    assert figures["tiletune"] <= 1.01 < figures["random"]
