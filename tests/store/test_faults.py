import shutil
from pathlib import Path

import pytest

from tests.support.records import begin_run, make_rejected_trial, make_trial, store_champion
from tiletune.core.errors import HostError, InputError
from tiletune.settings import Settings
from tiletune.store import open_store


def test_the_default_is_a_file_in_the_working_directory(tmp_path, monkeypatch):
    folder = tmp_path / "100% odd? #folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TILETUNE_DATABASE_URL", "")
    with open_store() as store, store.database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    assert [path.name for path in folder.iterdir()] == ["tiletune.db"]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("tiletune.db", "cannot be read"),
        ("sqlite://", "names no file"),
        ("sqlite://tiletune.db", "names no file"),
        ("mysql://me:secret@127.0.0.1/db", "'mysql', which is not supported"),
        ("postgresql://me:secret@127.0.0.1:port/db", "cannot be read"),
        ("postgresql://me:my@secret@127.0.0.1/db", "%40"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(InputError, match=cause) as caught:
        open_store(url)
    assert "secret" not in str(caught.value)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("TILETUNE_DATABASE_LOCK_SECONDS", "soon")
    with pytest.raises(InputError, match=r"TILETUNE_DATABASE_LOCK_SECONDS: .* number"):
        open_store()


def test_an_unusable_file_is_explained_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 100)
    causes = {notes: "not a database", tmp_path: "Is a directory", tmp_path / "no/t.db": "No such file"}
    for path, cause in causes.items():
        with pytest.raises(HostError, match=cause):
            open_store(f"sqlite:///{path}")
    assert notes.read_text() == "not a database\n" * 100
    assert list(tmp_path.iterdir()) == [notes]


def test_a_missing_postgres_database_is_explained_without_the_password(postgres):
    url = postgres.url("absent").replace("tiletune@", "tiletune:secret@") + "?password=secret"
    with pytest.raises(HostError, match='"absent" does not exist') as caught:
        open_store(url)
    assert "secret" not in str(caught.value)


def test_a_lock_stops_writers_for_a_bounded_time_and_readers_not_at_all(store):
    run_id = store_champion(store)
    with open_store(settings=Settings(database_lock_seconds=0.05)) as impatient:
        with store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE runs SET budget = 1")
            assert impatient.runs.get(run_id).budget == 30
            with pytest.raises(HostError, match=r"is locked|lock timeout"):
                impatient.runs.add_trials(run_id, [make_trial()])
        impatient.runs.add_trials(run_id, [make_trial()])
    assert store.runs.get(run_id).trial_count == 1


def test_a_full_database_loses_nothing(sqlite_url):
    with open_store(sqlite_url) as store:
        run_id = store_champion(store, trials=[make_trial()])
        with store.database.reading() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
        with pytest.raises(HostError, match="full"):
            store.runs.add_trials(run_id, [make_rejected_trial(detail="x" * 100_000)])
        assert store.runs.get(run_id).trial_count == store.trials.page(run_id).total == 1


def test_a_file_that_is_taken_away_is_missed_and_then_found_again(sqlite_url, tmp_path):
    with open_store(sqlite_url) as store:
        store_champion(store)
    path = Path(store.database.name)
    shutil.copy(path, tmp_path / "backup")
    with open_store(sqlite_url) as store:
        for file in tmp_path.glob(f"{path.name}*"):
            file.unlink()
        with pytest.raises(HostError, match="No such file"):
            begin_run(store)
        assert not path.exists()
        shutil.copy(tmp_path / "backup", path)
        assert store.champions.page().total == 1


def test_a_store_outlives_a_postgres_restart(postgres, postgres_url):
    with open_store(postgres_url) as store:
        run_id = store_champion(store)
        postgres.restart()
        store.runs.add_trials(run_id, [make_trial()])
        postgres.stop()
        try:
            with pytest.raises(HostError, match="refused"):
                store.database.check()
        finally:
            postgres.start()
        assert store.trials.page(run_id).total == 1
