"""What a client's description of a call can do on a tuning host, and what `tune --run` leaves there."""

import importlib
import os
import shlex
import stat
import sys
from pathlib import Path

import pytest
import torch

from tests.support.databases import sqlite_only
from tests.support.records import CHIP
from tiletune.core.calls import KnownCall, as_posted
from tiletune.core.chips import find_chip
from tiletune.core.errors import CannotCall, InputError
from tiletune.core.usage import Post, Usage
from tiletune.launchers import decorated, loading, planning
from tiletune.launchers.calls import call_cache
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key
from tiletune.launchers.calls.known_calls import take_up
from tiletune.operators import processes
from tiletune.tuner.calls import ready

pytestmark = sqlite_only
PROGRAM = Path(__file__).with_name("programs") / "posted_calls.py"
RUN = "tune", "--run", shlex.join([sys.executable, str(PROGRAM)]), "--chip", CHIP


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, database_url):
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TILETUNE_DATABASE_URL", database_url)
    yield tmp_path / "cache" / "calls"
    processes.release(find_chip(CHIP))


def described(rows=8, **scalars):
    importlib.import_module("tests.launchers.programs.posted_calls")
    function = decorated.functions["doubled"]
    arguments = function.bind((torch.ones(rows, 32),), scalars)
    return Key(function, arguments).workload, describe(function, arguments).call


def post(store, **scalars):
    workload, call = described(**scalars)
    store.demand.add_posts([Post(CHIP, [Usage(workload, 1)], calls={workload: call})])
    return workload


def offered(rows=8, **scalars):
    workload, call = described(rows, **scalars)
    return KnownCall(workload, as_posted(call), False)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_recorded_call_stands_at_its_own_row_count_and_at_others():
    workload, call = described()
    call_cache.save(workload, call)
    for rows in (8, 64):
        _, taken = take_up(workload.with_rows(rows), [offered(8, odd=True), offered(64, odd=True)])
        assert "posted" not in taken and not taken["arguments"].get("odd")


def test_a_checked_call_gives_way_once_the_function_no_longer_takes_it():
    workload, call = described()
    outdated = KnownCall(workload, {**call, "arguments": call["arguments"] | {"gone": 1}}, True)
    with pytest.raises(InputError, match="parameters have changed"):
        take_up(workload, [outdated])
    assert take_up(workload, [outdated, offered()]) == offered()[:2]


def test_a_call_that_demand_has_rounded_is_made_at_the_rounded_rows():
    rounded = offered(100)._replace(workload=described(128)[0])
    assert take_up(rounded.workload, [rounded])[1]["arguments"]["x"]["shape"] == [128, 32]


def test_a_description_of_another_call_hides_no_good_one():
    good, bad = offered(8), offered(16)._replace(workload=described(64)[0])
    with pytest.raises(InputError, match="its arguments make a call of"):
        take_up(bad.workload, [bad])
    assert take_up(bad.workload, [bad, good])[0] == bad.workload
    assert list(call_cache.of_width("doubled", 32)) == [good.workload]


@pytest.mark.parametrize(
    ("scalars", "error"),
    [({"scratch": 6 << 30}, "needs more memory than the 4.0 GiB"), ({"spins": 10**15}, "no result within")],
)
def test_a_greedy_call_ends_in_an_error_and_a_later_post_is_taken(store, monkeypatch, scalars, error):
    chip = find_chip(CHIP)
    with monkeypatch.context() as patch, pytest.raises(CannotCall, match=error):
        patch.setattr(planning, "REHEARSAL_SECONDS", 1 if "spins" in scalars else 60)
        ready(post(store, **scalars), chip, store)
    workload = post(store)
    assert ready(workload, chip, store) == workload


def test_a_post_under_which_the_champion_differs_bans_nothing(store, tiletune):
    night = "nightly", "--backend", "offline", "--chip", CHIP, "--json"
    workload = post(store, rows=64, odd=True)
    named = "doubled", "--shape", "64x32", "--dtype", "fp32", "--chip", CHIP, "--json"
    assert tiletune("tune", *named).json[0]["config"] == {"BT": 1}
    post(store, rows=64, spins=10**15)
    assert tiletune(*night).json["problems"] == []
    assert store.bans.page().total == 0 and store.champions.best(workload, CHIP, True)


def test_a_dry_run_keeps_nothing_and_removes_what_an_earlier_release_left(tiletune, store, cache):
    (cache / "old" / "32").mkdir(parents=True)
    (cache / "old" / "32" / "a.pt").write_bytes(b"PRIVATE")
    done = tiletune(*RUN, "--dry-run")
    assert done.status == 0 and "doubled" in done.out, done.err
    assert (files(cache), store.calls.operators()) == ([], [])


def test_only_the_indexes_stay_and_in_private(tiletune, cache):
    mask = os.umask(0o022)
    try:
        done = tiletune(*RUN)
    finally:
        os.umask(mask)
    assert done.status == 0, done.err
    kept = b"".join(path.read_bytes() for path in files(cache))
    assert b"PROMPT" not in kept and b"FLOATING" not in kept
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.rglob("*"))} == {0o600, 0o700}
    [workload] = call_cache.of_width("doubled", 32)
    example = loading.example_for(workload)
    storages = example.storages(0, "recorded")
    assert bytes(example.arguments(lambda place, _: storages[place], "cpu")["ids"].tolist()) == b"01234567"


def test_floats_last_as_long_as_their_command_even_one_that_is_killed(cache):
    workload, call = described()
    (killed := cache / "2" / ".scratch" / "killed").mkdir(parents=True)
    (killed / "a.pt").write_bytes(b"FLOATING")
    with call_cache.scratch():
        call_cache.save(workload, call)
        call_cache.save_contents(workload, b"whole", b"lasting")
        path = call_cache.contents_path(workload)
        with pytest.MonkeyPatch.context() as other_command:
            other_command.delenv("TILETUNE_CALLS_SCRATCH")
            with call_cache.scratch():
                assert (path.read_bytes(), killed.exists()) == (b"whole", False)
    assert (path.exists(), call_cache.contents_path(workload).read_bytes()) == (False, b"lasting")


def test_the_oldest_go_first(monkeypatch):
    monkeypatch.setattr(call_cache, "MAX_CONTENTS_BYTES", 25)
    monkeypatch.setattr(call_cache, "MAX_DESCRIPTIONS", 3)
    workloads = []
    for age, size in enumerate((10, 10, 10, 26)):
        workload, call = described(8 << age)
        call_cache.save(workload, call)
        call_cache.save_contents(workload, b"", bytes(size))
        for path in files(call_cache.contents_path(workload).parent):
            if path.stem == call_cache.contents_path(workload).stem:
                os.utime(path, (age, age))
        workloads.append(workload)
    call_cache.trim()
    assert set(call_cache.of_width("doubled", 32)) == set(workloads[1:])
    assert [call_cache.contents_path(one).exists() for one in workloads] == [False, True, True, False]
