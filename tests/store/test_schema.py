import importlib
import pkgutil
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import event, inspect

import tiletune.store
from tests.support.records import CHIP, make_target, make_trial, make_workload, store_champion
from tiletune.core.errors import HostError
from tiletune.store import open_store
from tiletune.store.db import schema
from tiletune.store.db.tables import metadata


def test_the_migrations_form_one_line():
    assert len(schema.scripts().get_heads()) == 1


def test_the_migrations_make_exactly_the_declared_tables(store):
    for module in pkgutil.walk_packages(tiletune.store.__path__, "tiletune.store."):
        importlib.import_module(module.name)
    with store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_from_a_newer_release_is_refused_untouched(database_url):
    with open_store() as store:
        store_champion(store)
        with store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(HostError, match="newer release"):
            store.database.check()

    def contents():
        with store.database.reading() as connection:
            tables = inspect(connection).get_table_names()
            rows = {name: connection.exec_driver_sql(f"SELECT * FROM {name}").all() for name in tables}
        store.close()
        return rows, store.database.is_sqlite and Path(store.database.name).read_bytes()

    before = contents()
    with pytest.raises(HostError, match=r"'9999', from a newer release"):
        open_store()
    assert contents() == before


def test_a_migration_that_fails_changes_nothing(store):
    with store.database.writing() as connection:
        for name in [table.name for table in reversed(metadata.sorted_tables)] + ["alembic_version"]:
            connection.exec_driver_sql(f"DROP TABLE {name}")
        connection.exec_driver_sql("CREATE TABLE champions (of_another_program INTEGER)")
    with pytest.raises(HostError, match="already exists"):
        open_store()
    with store.database.reading() as connection:
        assert inspect(connection).get_table_names() == ["champions"]


def test_lookups_scan_no_table(sqlite_url):
    subject = (make_workload(), make_target(), "msprof")
    with open_store(sqlite_url) as store:
        run_id = store_champion(store, trials=[make_trial()])
        queries = []
        with store.database.reading() as connection:
            event.listen(connection.engine, "before_cursor_execute", lambda *call: queries.append(call[2:4]))
        store.champions.best(subject[0], CHIP, False, cann="8.5.0")
        store.champions.current(*subject)
        store.history.page(1)
        store.runs.search_trials(*subject, "op")
        store.runs.last_status(*subject)
        store.trials.page(run_id, cause="crash")
        selects = [query for query in queries if query[0].startswith("SELECT")]
        with store.database.reading() as connection:
            plans = [
                connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all()
                for sql, values in selects
            ]
    assert len(plans) >= 6
    assert [step.detail for plan in plans for step in plan if step.detail.startswith("SCAN")] == []
    assert "family_key=?" in plans[0][0].detail
