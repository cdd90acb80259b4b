"""What `tiletune prune` removes, and what it must leave."""

from dataclasses import replace

import pytest
from sqlalchemy import func, select, update

from tests.api.conftest import client  # noqa: F401
from tests.cli.conftest import tiletune  # noqa: F401
from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.orders import ENVIRONMENT, make_order
from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.results import SpaceCounts
from tiletune.store import prune
from tiletune.store.champions.regressions import Slowdown
from tiletune.store.db.tables import metadata
from tiletune.store.pool import jobs
from tiletune.store.pool.nightly import Limits
from tiletune.store.pool.nightly_steps import Task
from tiletune.store.pool.tables import jobs as job_table
from tiletune.store.pool.tables import nightly_runs

OLD, NEW = make_target(cann="8.5.0"), make_target(cann="8.5.1")
TRIALS = [make_trial(2), make_trial(4)]


def of_width(width, target=OLD, **fields):
    return make_champion(make_workload(shape=(64, width)), target, **fields)


def sizes(store):
    with store.database.reading() as connection:
        return {
            one.name: connection.scalar(select(func.count()).select_from(one))
            for one in metadata.sorted_tables
        }


def old_widths(store):
    return [one.champion.workload.width for one in store.champions.page().items if one.champion.target == OLD]


@pytest.fixture
def upgraded(store, calendar):  # noqa: F811
    """Three champions of a toolchain that was replaced half a year ago, and today's for each."""
    calendar.day = -200
    for width in (128, 256, 512):
        store_champion(store, of_width(width), TRIALS)
    calendar.day = -180
    for width in (128, 256, 512):
        store_champion(store, of_width(width, NEW), TRIALS)
    calendar.day = 0
    store.timings.confirm(4, of_width(128, NEW))


def test_a_dry_run_counts_what_then_goes(store, upgraded, calendar, tiletune, monkeypatch):  # noqa: F811
    monkeypatch.setattr(prune, "PARENTS_AT_ONCE", 1)
    calendar.day = -200
    store.pins.pin(2)
    nights = [
        store.nightly.begin(ENVIRONMENT, Limits(9, 9, 3), [Task("retime", make_workload())]) for _ in "12"
    ]
    for night in nights:
        store.nightly.end(night.id, "finished", None, {"exit_status": 0})
    store.regressions.accept(
        store.regressions.open(store.champions.get(1).champion, Slowdown(1, OLD, 0.1, 2, NEW)).id
    )
    store.regressions.open(store.champions.get(4).champion, Slowdown(1, NEW, 0.1, 2, NEW), nights[0].id)
    with store.database.writing() as connection:
        jobs.add_or_join(connection, make_order())
        connection.execute(
            update(job_table).filter_by(nightly_id=None).values(status="failed", ended_at=calendar.now())
        )
        connection.execute(update(nightly_runs).values(ended_at=calendar.now()))
    calendar.day = 0
    store.timings.confirm(5, of_width(256, NEW))

    before = sizes(store)
    counted = tiletune("prune", "--expired", "--dry-run", "--json").json
    assert "Expired on Ascend910_9382: triton 3.2.0, CANN 8.5.0" in tiletune("prune", "--dry-run").out
    assert sizes(store) == before
    assert tiletune("prune", "--expired", "--json").json["rows"] == counted["rows"]
    gone = {name: count - sizes(store)[name] for name, count in before.items() if name in counted["rows"]}
    assert gone == counted["rows"]
    assert gone == {"champions": 2, "champion_events": 2, "runs": 2, "trials": 4} | dict.fromkeys(
        ("regressions", "nightly_runs"), 1
    ) | {"jobs": 2}
    assert old_widths(store) == [256]
    assert store.nightly.report(nights[1].id) and store.regressions.page(is_open=True).total == 1
    assert "nothing to remove" in tiletune("prune", "--expired").out


@sqlite_only
def test_champions_go_only_on_request(store, upgraded, tiletune):  # noqa: F811
    assert not any(tiletune("prune", "--json").json["rows"].values())
    assert old_widths(store) == [128, 256, 512]


def test_a_served_champion_keeps_its_past_its_search_and_its_bans(store, calendar):  # noqa: F811
    calendar.day = -200
    champion = make_champion(BT=2)
    subject = champion.workload, champion.target, "msprof"

    def search(trials, fresh=False):
        run_id = store.runs.begin(*subject, {}, 30, "op", fresh=fresh)
        store.runs.add_trials(run_id, trials)
        store.runs.end(run_id, "failed", SpaceCounts())
        return run_id

    superseded = search(TRIALS)
    search([make_rejected_trial(8, "wrong_output")])
    store_champion(store, make_champion(BT=4), TRIALS)
    search([make_trial(16)], fresh=True)
    store_champion(store, champion, TRIALS)
    for _ in range(45):
        store.timings.confirm(1, champion)
    calendar.day = 0

    def known():
        return (
            store.runs.search_trials(*subject, "op"),
            store.timings.recent(*subject, 40, "op"),
            store.bans.of(*subject[:2]),
        )

    before = known()
    removed = {name: count for name, count in store.pruner.prune(90, expired_too=True).rows.items() if count}
    assert removed == {"champion_events": 5, "runs": 1, "trials": 2}
    assert (known(), store.runs.get(superseded)) == (before, None)
    assert store.pins.roll_back(1).champion.config == make_config(4)


def test_an_expired_champion_stays_while_rest_serves_it(store, upgraded, calendar, client):  # noqa: F811
    calendar.day = -200
    store_champion(store, of_width(1024), TRIALS)
    calendar.day = 0
    assert store.pruner.prune(90, expired_too=True).rows["champions"] == 3
    query = {"op": "rms_norm", "chip": CHIP, "dtype": "fp16", "shape": "64x1024"}
    assert client.get("/v1/configs/best", params=query).json()["match"] == "exact"


def test_what_a_run_or_a_job_is_at_work_on_stays(store, upgraded):
    begin_run(store, of_width(256, NEW))
    with store.database.writing() as connection:
        jobs.add_or_join(connection, replace(make_order(), workload=make_workload(shape=(8, 512))))
    assert store.pruner.prune(90, expired_too=True).rows["runs"] == 1
    assert old_widths(store) == [256, 512]


@sqlite_only
def test_a_champion_that_is_pinned_meanwhile_stays(store, upgraded, monkeypatch):
    find = prune._find_old
    monkeypatch.setattr(prune, "_find_old", lambda *given: (find(*given), store.pins.pin(1))[0])
    store.pruner.prune(90, expired_too=True)
    assert 128 in old_widths(store) and store.trials.page(1).total == 2


def test_a_servers_index_notices(store, upgraded):
    assert store.served.of(CHIP).snapshot().count(b"8.5.0") == 3
    store.pruner.prune(90, expired_too=True)
    assert b"8.5.0" not in store.served.of(CHIP).snapshot()


@sqlite_only
@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--older-than", 0], "between 1 and"), (["--older-than", 10**30], "days"), (["--chip", ""], "chip")],
)
def test_bad_input_removes_nothing(store, upgraded, tiletune, flags, cause):  # noqa: F811
    refused = tiletune("prune", "--expired", *flags)
    assert (refused.status, cause in refused.err, len(old_widths(store))) == (2, True, 3)
