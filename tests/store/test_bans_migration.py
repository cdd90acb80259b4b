"""Migrating bans what earlier trials proved wrong, as storing those trials today would."""

from importlib import import_module

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from tests.support.records import (
    CHIP,
    begin_run,
    make_champion,
    make_config,
    make_rejected_trial,
    make_target,
    make_workload,
    store_champion,
)
from tiletune.core.results import Rejection


def test_bans_are_derived_from_stored_trials_and_retire_what_they_cover(store, monkeypatch):
    workload = make_workload(param_dtype="fp32")
    covered = make_champion(workload, vendor_time_us=9.0)
    spared = [
        make_champion(workload.with_rows(8), BT=2),
        make_champion(workload, make_target(cann="9.0.0")),
        make_champion(),
    ]
    for champion in (covered, *spared):
        store_champion(store, champion)
    store.pins.pin(1)
    monkeypatch.setattr("tiletune.store.runs.runs.retire_wrong", lambda *_: None)
    trials = [make_rejected_trial(4, "wrong_output", "y is off"), make_rejected_trial(2, "crash")]
    store.runs.add_trials(begin_run(store, make_champion(workload.with_rows(1001))), trials * 2)
    before = store.served.of(CHIP).revision.number

    with store.database.writing() as connection, Operations.context(MigrationContext.configure(connection)):
        connection.exec_driver_sql("DROP TABLE bans")
        for added in ("latest_config", "unjudged"):
            connection.exec_driver_sql(f"ALTER TABLE regressions DROP COLUMN {added}")
        import_module("tiletune.migrations.versions.v0008_bans").upgrade()
        for added in ("lifted_at", "note"):
            connection.exec_driver_sql(f"ALTER TABLE bans ADD COLUMN {added} TEXT")

    ban = Rejection("wrong_output", "y is off (on 1001x1024)")
    assert store.bans.of(workload, make_target()) == {make_config(4): ban}
    assert [stored.champion for stored in store.champions.page().items] == spared
    retired, event = store.champions.get(1), store.history.page(1).items[0]
    assert (retired.retired, retired.pinned) == (True, False)
    # One revision retires it, and one tells dispatchers where its twin on CANN 9.0.0 is banned.
    assert (retired.revision, store.served.of(CHIP).revision.number) == (before + 1, before + 2)
    assert (event.kind, event.champion, event.created_at) == ("retired", covered, retired.updated_at)
    assert event.note == "run 5, on 1001x1024: wrong_output: y is off"
