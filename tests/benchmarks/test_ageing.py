"""A short run of the simulation of many nights, with room for little more than the live workloads."""

import json

import pytest

from benchmarks import ageing


@pytest.mark.slow
def test_live_workloads_are_tuned_in_one_night_and_the_old_toolchain_expires(capsys, monkeypatch):
    monkeypatch.setenv("TILETUNE_EXPIRY_DAYS", "1.5")
    flags = (
        "--nights 14 --change 2 --upgrade 12 --families 1 --row-counts 2 --trials 3 --time-budget 150 --json"
    )
    assert ageing.main(flags.split()) == 0
    nights = json.loads(capsys.readouterr().out)["nights"]

    def when(name):
        return {night["number"]: night[name] for night in nights if night[name]}

    assert when("untuned_before") == when("tuned_live") == {1: 4, 2: 2, 12: 4}
    assert when("tuned_retired") == when("failed") == {}
    assert list(when("timed_retired")) == list(range(2, 11))
    assert when("expired") == {14: 1}
