"""Users' decorated functions in the night, known only from what a client has posted."""

import shutil

import pytest
import torch

from tests.launchers.conftest import _own_operators, _own_records, user  # noqa: F401
from tests.nightly.test_nightly import device, done, night  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_workload, store_champion
from tiletune.core.usage import Post, Usage
from tiletune.core.workload import Workload
from tiletune.launchers import decorated
from tiletune.launchers.calls.describing import describe
from tiletune.launchers.calls.key import Key
from tiletune.nightly.step import environment_of, run_step
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import Task

pytestmark = sqlite_only


def post(store, name, *args):
    function = decorated.functions[name]
    arguments = function.bind(args, {})
    workload = Key(function, arguments).workload
    calls = {workload: describe(function, arguments).call}
    store.demand.add_posts([Post(CHIP, [Usage(workload, 100)], calls=calls)])


def test_demand_is_tuned_in_one_search_and_timed_on_another_host(
    store,
    user,  # noqa: F811
    tiletune,
    database_url,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setenv("TILETUNE_CACHE_DIR", str(tmp_path / "cache"))
    for rows in (200, 800):
        post(store, "in_place_norm", torch.ones(rows, 32), torch.ones(32))
    post(store, "pick", torch.ones(8, 32), torch.zeros(8, dtype=torch.int64))
    command = "nightly", "--backend", "offline", "--chip", CHIP, "--trials", 2, "--json"

    first = tiletune(*command)
    assert (first.status, done(first.json)) == (0, {"demand": 1}), first.json["problems"]
    assert sorted(one["shape"] for one in first.json["tuned"]) == [[n, 32] for n in (200, 256, 512, 800)]
    ((status, cause),) = [(one["status"], one["error"]) for one in first.json["problems"]]
    assert status == "skipped" and "may hold indexes" in cause

    shutil.rmtree(tmp_path / "cache" / "calls")
    assert done(tiletune(*command).json) == {"retime": 2}


@pytest.fixture
def theirs(store):
    """Of modules that this host has not loaded."""
    demanded, served = (Workload.named(name, "fp16", "64x128") for name in ("their_norm", "their_sum"))
    store.demand.add(CHIP, [Usage(demanded, 1), Usage(make_workload(), 1)])
    store_champion(store, make_champion(served))
    return demanded


def test_a_host_that_lacks_the_module_says_so_and_does_the_rest(theirs, night):  # noqa: F811
    assert "| their_norm | this host has not loaded the operator" in night(device(), "--dry-run").out
    report = night(device(), "--json")
    assert (report.status, done(report.json)) == (0, {"demand": 1})
    assert [one["op"] for one in report.json["left_out"]] == ["their_norm", "their_sum"]
    assert "| their_sum | this host has not loaded" in night(device(), "--last").out


def test_a_worker_skips_such_a_step_of_anothers_plan(store, theirs):
    begun = store.nightly.begin(environment_of(device()), Limits(60, 60, 3), [Task("demand", theirs)])
    outcome = run_step(store.nightly_steps.start_next(begun.id), device(), store)
    assert outcome.status == "skipped" and "--plugin" in outcome.error
