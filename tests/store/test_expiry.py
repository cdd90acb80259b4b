"""When a toolchain or a kernel source has gone out of use."""

import pytest
from alembic import command

from tests.support.calendar import calendar  # noqa: F401
from tests.support.databases import sqlite_only
from tests.support.records import CHIP, make_champion, make_target, make_workload, store_champion
from tiletune.core.target import Toolchain
from tiletune.core.usage import Usage
from tiletune.store import open_store
from tiletune.store.db import schema
from tiletune.store.pool.workers import Environment

OLD, NEW = make_target(cann="8.5.0"), make_target(cann="8.5.1")


@pytest.fixture
def tuned(store, calendar):  # noqa: F811
    def on(target, *days, source="msprof"):
        for calendar.day in days:
            store_champion(store, make_champion(target=target, source=source))

    return on


@pytest.fixture
def called(store, calendar):  # noqa: F811
    def by(target, *days, ran="measured"):
        for calendar.day in days:
            usage = Usage(make_workload(), 5, kernel_hash=target and target.kernel_hash, ran=target and ran)
            store.demand.add(CHIP, [usage], toolchain=target and target.toolchain)

    return by


def is_expired(store, target=OLD, source="msprof", pinned=False):
    return store.expiry.of(CHIP).covers("rms_norm", source, target, pinned)


@pytest.mark.parametrize("successor", [NEW, make_target(kernel_hash="fedcba9876543210")])
def test_it_expires_after_a_month_of_another_and_comes_back_with_a_client(store, tuned, called, successor):
    tuned(OLD, -100)
    tuned(successor, -60, -31)
    assert not is_expired(store)
    tuned(successor, -29)
    assert is_expired(store)
    assert not is_expired(store, successor) and not is_expired(store, pinned=True)
    called(OLD, -1)
    assert not is_expired(store)


def test_a_worker_keeps_its_toolchain(store, tuned):
    tuned(OLD, -100)
    tuned(NEW, -60, 0)
    store.workers.register(Environment(CHIP, "offline", "estimate", OLD.toolchain), None, None, 60)
    assert is_expired(store)
    store.workers.register(Environment(CHIP, "msprof", "msprof", OLD.toolchain), 0, None, 60)
    assert not is_expired(store)


@sqlite_only
def test_a_quiet_installation_loses_nothing_and_an_upgrade_starts_the_month(store, tuned):
    tuned(OLD, -400)
    assert not is_expired(store)
    tuned(NEW, 0)
    assert not is_expired(store)


@sqlite_only
def test_estimates_do_not_displace_measurements(store, tuned):
    tuned(OLD, -100)
    tuned(make_target(cann=None, compiler="ascendnpu-ir 1.2.0"), -90, 0, source="estimate")
    assert not is_expired(store)


@sqlite_only
@pytest.mark.parametrize(
    ("client", "ran", "expired"),
    [
        (NEW, "default", True),
        (NEW, "stale", False),
        (None, None, False),
        (make_target(cann=None), "measured", False),
    ],
)
def test_a_client_that_may_be_running_it_keeps_it(store, tuned, called, client, ran, expired):
    tuned(OLD, -100)
    called(NEW, -60, 0)
    called(client, -5, ran=ran)
    assert is_expired(store) == expired


@sqlite_only
def test_the_period_is_a_setting(store, tuned, monkeypatch):
    tuned(OLD, -100)
    tuned(NEW, -10, 0)
    for days, expired in (("7", True), ("14", False), ("0", False)):
        monkeypatch.setenv("TILETUNE_EXPIRY_DAYS", days)
        with open_store() as other:
            assert is_expired(other) == expired


def test_an_upgraded_database_counts_from_its_upgrade(store, tuned):
    tuned(OLD, -300)
    tuned(NEW, -200, 0)
    with store.database.writing() as connection:
        for dropped in ("TABLE expiry_starts", "TABLE champion_removals", "INDEX ix_champions_run"):
            connection.exec_driver_sql(f"DROP {dropped}")
        connection.exec_driver_sql("DROP INDEX ix_champion_events_run")
        steps = "id BIGINT, nightly_id BIGINT, job_id BIGINT, status TEXT, seconds FLOAT, result JSON"
        connection.exec_driver_sql(f"CREATE TABLE nightly_steps ({steps})")
        command.stamp(schema.alembic_config(connection), "0012")
        command.upgrade(schema.alembic_config(connection), "0014")
    tuned(NEW, 29)
    assert not is_expired(store)
    tuned(NEW, 31)
    assert is_expired(store)
    assert store.expiry.of(CHIP).toolchains == {("msprof", Toolchain("3.2.0", "8.5.0"))}
