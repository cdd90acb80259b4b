import pytest
from sqlalchemy import select

from tests.support.records import (
    CHIP,
    make_champion,
    make_rejected_trial,
    make_target,
    make_trial,
    make_workload,
    store_champion,
)
from tiletune.core.usage import Usage
from tiletune.store import open_store
from tiletune.store.db.tables import metadata
from tiletune.store.pool.workers import Environment


def _contents(url):
    with open_store(url) as store, store.database.reading() as connection:
        return {
            table.name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for table in metadata.sorted_tables
        }


@pytest.fixture
def filled(sqlite_url):
    with open_store(sqlite_url) as store:
        awkward = make_rejected_trial(detail="tab\t \\N back\\slash\r\n\\.\n \u5185\u5b58 \0")
        store_champion(store, trials=[make_trial(time_us=1 / 3), awkward, *[make_trial()] * 2500])
        store_champion(store, make_champion(make_workload(param_dtype="fp32"), make_target(cann=None)))
        store.pins.pin(1, note="")
        store.demand.add(CHIP, [Usage(make_workload(), 2**40)], [])
        store.workers.register(Environment(CHIP, "msprof", "msprof", make_target().toolchain), 0, None, 60)
        return store.database.name


def test_everything_arrives_and_new_rows_get_new_ids(tiletune, filled, sqlite_url, postgres_url, monkeypatch):
    before = _contents(sqlite_url)
    monkeypatch.setenv("TILETUNE_DATABASE_URL", postgres_url)
    assert tiletune("move-db", filled, "--json").json == {name: len(rows) for name, rows in before.items()}
    assert _contents(postgres_url) == _contents(sqlite_url) == before

    again = tiletune("move-db", sqlite_url)
    assert (again.status, "already holds data" in again.err) == (2, True)
    assert _contents(postgres_url) == before
    with open_store(postgres_url) as store:
        assert store_champion(store, make_champion(make_workload("softmax")), [make_trial()]) == 3
        assert [one.id for one in store.champions.page().items] == [1, 2, 3]


def test_a_row_that_cannot_be_copied_leaves_the_target_empty(tiletune, filled, sqlite_url, postgres_url):
    with open_store(sqlite_url) as store, store.database.writing() as connection:
        connection.exec_driver_sql("UPDATE trials SET config = '{' WHERE id = 2400")
    failed = tiletune("move-db", filled, "--to", postgres_url)
    assert (failed.status, "table trials could not be copied, so nothing was moved" in failed.err) == (
        1,
        True,
    )
    assert not any(_contents(postgres_url).values())


def test_wrong_arguments_name_the_cause_and_create_nothing(tiletune, filled, tmp_path, postgres_url):
    for arguments, cause in [
        ([tmp_path / "typo.db", "--to", postgres_url], "no SQLite database at"),
        ([filled], "name the PostgreSQL database"),
        ([postgres_url], "FILE is the SQLite database"),
    ]:
        refused = tiletune("move-db", *arguments)
        assert (refused.status, cause in refused.err) == (2, True), refused.err
    assert not (tmp_path / "typo.db").exists()
